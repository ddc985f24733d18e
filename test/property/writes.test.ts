import assert from 'node:assert/strict';
import type pg from 'pg';
import { afterAll, test } from 'vitest';
import { z } from 'zod';
import { withCleanup } from '../../sandbox/cleanup.js';
import { startWritable } from '../../sandbox/pgspan.js';
import { Random, times } from '../../sandbox/random.js';
import { assertAnswer, type Expectation, expectationFor } from '../../sandbox/reference/compare.js';
import { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { type Protocol, type Result, runOnWire } from '../../sandbox/reference/result.js';
import { type TableShape, tableShapes } from '../../sandbox/reference/shapes.js';
import { printSuite } from '../../sandbox/reference/suite.js';
import { modesFor } from '../differential/check.js';
import { loadTransactionalStores, stoppedBy } from '../support/writable.js';
import { randomEpisode, type Step, wholeTable } from './episodes.js';
import { randomWorld } from './world.js';

const firstSeed = z.coerce.number().int().default(1).parse(process.env.PGSPAN_TEST_SEED);
const episodes = z.coerce.number().int().positive().default(80).parse(process.env.PGSPAN_TEST_EPISODES);
// Few enough that no table empties for good or outgrows one atomic commit.
const episodesPerSeed = 40;

const plain = new PlainPostgres();
afterAll(() => plain.close());

interface Outcome<T> {
  /** The command tag, or the SQLSTATE of a failure. */
  readonly status: string;
  readonly answer?: T;
  readonly error?: Error;
}

const failed = (error: pg.DatabaseError): Outcome<never> => ({ status: stoppedBy(error) ?? error.code, error });

/** A tag counts the rows that RETURNING gives, so the reference always has one. */
async function onReference({ sql, params, returns = true }: Step, aborted: boolean): Promise<Outcome<Expectation>> {
  const answer = await expectationFor(returns ? sql : `${sql} RETURNING 1`, (text) => plain.run(text, params));
  const command = /\w+/.exec(sql)[0];
  if (answer.columns.length === 0) return { status: command === 'COMMIT' && aborted ? 'ROLLBACK' : command, answer };
  const status = `${command.replace('INSERT', 'INSERT 0')} ${answer.rows.length}`;
  return { status, answer: returns ? answer : { columns: [], rows: [], ordered: false } };
}

async function onPgspan(client: pg.Client, protocol: Protocol, { sql, params }: Step): Promise<Outcome<Result>> {
  const tags = [];
  const onTag = ({ text }): number => tags.push(text);
  client.connection.on('commandComplete', onTag);
  const answer = await runOnWire(client, protocol, sql, params).finally(() =>
    client.connection.off('commandComplete', onTag),
  );
  return { status: tags.join(), answer };
}

/** Deletes the rows that a failed INSERT has left, which must be as many as its error says. */
async function takeBack(client: pg.Client, { schema, name, primaryKey }: TableShape, error: Error): Promise<void> {
  const applied = Number(/\((\d+)(?: of \d+)? changes were applied\)/.exec(error.message)?.[1] ?? 0);
  if (applied === 0) return;
  const key = `concat_ws('|', ${primaryKey})`;
  const { rows } = await plain.run(`SELECT ${key} FROM ${schema}.${name}`);
  const { rowCount } = await client.query(`DELETE FROM ${schema}.${name} WHERE ${key} <> ALL ($1)`, [rows.flat()]);
  assert.equal(rowCount, applied, error.message);
}

test.each(times(Math.ceil(episodes / episodesPerSeed), (at) => firstSeed + at))(
  'random sequences of writes do what they do in plain Postgres, seed %i',
  { timeout: episodesPerSeed * 10_000 },
  (seed) =>
    withCleanup(async (cleanup) => {
      const random = new Random(seed);
      const world = randomWorld(random);
      const stores = await loadTransactionalStores(world, cleanup);
      const pgspan = cleanup.use(await startWritable(world, stores, world.config));
      const tables = await tableShapes(pgspan);
      // A seed that failed may have left a transaction open.
      await plain.reset();
      await plain.load(world, stores.prefix, tables);
      const [writer, observer] = [await pgspan.connect(), await pgspan.connect()];
      for (const client of [writer, observer]) {
        cleanup.defer(() => client.end());
        await client.query("SET TimeZone = 'UTC'");
      }

      const history: string[] = [];
      async function check(
        client: pg.Client,
        protocol: Protocol,
        steps: readonly Step[],
        target?: TableShape,
      ): Promise<void> {
        let aborted = false;
        for (const step of steps) {
          history.push(`${step.sql};${step.params?.length ? ` -- ${JSON.stringify(step.params)}` : ''}`);
          const expected = await onReference(step, aborted).catch(failed);
          assert(!expected.status.startsWith('42'), `The statement is not valid: ${expected.error?.message}`);
          const actual = await onPgspan(client, protocol, step).catch(failed);
          const report = `${actual.status} instead of ${expected.status}. ${actual.error ?? expected.error ?? ''}`;
          assert.equal(actual.status, expected.status, report);
          if (expected.answer) assertAnswer(actual.answer, expected.answer);
          if (actual.error && target) await takeBack(client, target, actual.error);
          aborted = Boolean(expected.error);
        }
      }

      try {
        for (let at = 0; at < episodesPerSeed; at++) {
          const { atomic, targets, steps } = randomEpisode(random, tables);
          const { protocol, settings } = random.pick(modesFor(world));
          const resets = ['pushdown', 'page_size', 'batch_size'].map((name) => `RESET pgspan.${name}`);
          const setup = [...resets, ...settings, `SET pgspan.atomic_writes = ${atomic}`].join('; ');
          history.push('', `${setup}; -- ${protocol} protocol`);
          await writer.query(setup);
          await check(
            writer,
            protocol,
            [...steps, ...[...new Set(targets)].map(wholeTable)],
            atomic ? undefined : targets[0],
          );
        }
        await check(observer, 'simple', tables.map(wholeTable));
      } catch (error) {
        const data = `The data at first:\n\n${printSuite(world)}`;
        throw new Error(
          `${history.at(-1)}\n${error.message}\n\nThe statements so far:\n${history.join('\n')}\n\n${data}`,
        );
      }
    }),
);
