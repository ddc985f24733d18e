import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Client } from '@modelcontextprotocol/sdk/client/index.js';
import type pg from 'pg';
import type { Fixture } from '../sandbox/fixture.js';
import { builtCli } from '../sandbox/pgspan.js';
import type { PlainPostgres } from '../sandbox/reference/plain-postgres.js';
import { type Protocol, runOnWire, type TextRow } from '../sandbox/reference/result.js';
import type { TableShape } from '../sandbox/reference/shapes.js';
import { ask } from './agent.js';
import { type Program, published, type Query, wholeRead } from './baselines.js';
import { type Clients, namedBy, Reader } from './reader.js';

export interface Arena {
  readonly fixture: Fixture;
  readonly tables: readonly TableShape[];
  readonly clients: Clients;
  readonly connection: pg.Client;
  readonly peer: pg.Client | undefined;
  readonly agent: Client | undefined;
  readonly configFile: string;
  readonly plain: PlainPostgres;
}

/** Does the work that is timed, and returns a way to get the answer, which is not. */
type Contender = (arena: Arena, query: Query) => Promise<() => readonly TextRow[] | Promise<readonly TextRow[]>>;

function overWire(protocol: Protocol, server: 'connection' | 'peer' = 'connection'): Contender {
  return async (arena, { sql }) => {
    const connection = arena[server] ?? assert.fail('There is no peer.');
    const { rows } = await runOnWire(connection, protocol, sql);
    return () => rows;
  };
}

const copy: Contender = async ({ connection }, { sql }) => {
  const { rows } = await runOnWire(connection, 'simple', `COPY (${sql}) TO STDOUT (FORMAT csv)`);
  return () => rows.map(([line]) => csvValues(String(line)));
};

const command: Contender = async ({ configFile }, { sql }) => {
  const args = [builtCli, 'query', '--config', configFile, '--format', 'csv', sql];
  const { stdout } = await promisify(execFile)(process.execPath, args, { maxBuffer: Infinity });
  return () => stdout.split('\n').slice(1, -1).map(csvValues);
};

const mcp: Contender = ({ agent }, { sql }) => ask(agent ?? assert.fail('There is no agent.'), sql);

/** No value of the benchmark's data sets needs quotes. */
function csvValues(line: string): TextRow {
  return line.split(',').map((value) => value || null);
}

function baseline(programFor: (query: Query) => Program): Contender {
  return async ({ fixture, tables, clients, plain }, query) => {
    const reader = new Reader(clients, fixture, namedBy(query.sql, tables));
    await programFor(query)(reader);
    return async () => {
      if (reader.answer) return reader.answer;
      await plain.load({ copies: reader.copies(), cases: [] }, '', reader.tables);
      return (await plain.run(query.sql)).rows;
    };
  };
}

export const contenders = {
  simple: overWire('simple'),
  extended: overWire('extended'),
  copy,
  mcp,
  command,
  peer: overWire('simple', 'peer'),
  whole: baseline(() => wholeRead),
  published: baseline((query) => published(query.published)),
  hand: baseline((query) => query.handWritten),
};

export type ContenderName = keyof typeof contenders;
