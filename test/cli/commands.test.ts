import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CreateTableCommand, PutItemCommand } from '@aws-sdk/client-dynamodb';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startDynalite } from '../../sandbox/dynamodb/dynalite.js';
import { builtCli } from '../../sandbox/pgspan.js';

const longName = `orders.${'x'.repeat(70)}`;
const item = { id: { S: 'o1' }, total: { N: '9007199254740993.01' }, 'placed.at': { S: '2031-01-05T10:00:00Z' } };
const endless = 'SELECT generate_series(1, 2000000000)';
const root = mkdtempSync(join(tmpdir(), 'pgspan-cli-'));
let dynalite: Awaited<ReturnType<typeof startDynalite>>;

beforeAll(async () => {
  dynalite = await startDynalite();
  for (const TableName of ['orders', longName]) {
    await dynalite.client.send(
      new CreateTableCommand({
        TableName,
        BillingMode: 'PAY_PER_REQUEST',
        KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }],
        AttributeDefinitions: [{ AttributeName: 'id', AttributeType: 'S' }],
      }),
    );
    await vi.waitFor(() => dynalite.client.send(new PutItemCommand({ TableName, Item: item })));
  }
});

afterAll(async () => {
  await dynalite.close();
  rmSync(root, { recursive: true });
});

function pgspan(args, { env = {}, cwd = root } = {}) {
  const child = spawn(process.execPath, [builtCli, ...args], {
    cwd,
    env: { ...process.env, AWS_ENDPOINT_URL_DYNAMODB: dynalite.endpoint, ...env },
  });
  onTestFinished(() => void child.kill());
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      printed[name] += text;
    });
  }
  const done = once(child, 'close').then(([status]) => ({ status, ...printed }));
  const failed = async () => Promise.reject(new Error((await done).stderr));
  const firstOutput = () => Promise.race([once(child.stdout, 'data').then(([text]) => text), failed()]);
  return { child, done, firstOutput };
}

describe('serve', () => {
  test('prints a working login once, reports a taken port, and closes cleanly', async () => {
    const server = pgspan(['serve', '--port', '0']);
    const url = new URL(/psql "(.*)"/.exec(await server.firstOutput())[1]);
    const client = new pg.Client(url.href);
    const errors = [];
    client.on('error', (error) => errors.push(error.code));
    await client.connect();
    expect((await client.query('SELECT total FROM orders WHERE id = $1', ['o1'])).rows).toEqual([
      { total: item.total.N },
    ]);

    const second = await pgspan(['serve', '--port', url.port]).done;
    expect(second).toMatchObject({ status: 1, stderr: expect.stringMatching(/in use.*--port/) });

    server.child.kill('SIGTERM');
    const { status, stdout, stderr } = await server.done;
    expect(status).toBe(0);
    expect(errors[0]).toBe('57P01');
    expect((stdout + stderr).split(url.password)).toHaveLength(2);
  });

  test('never prints a chosen password', async () => {
    const server = pgspan(['serve', '--port', '0'], { env: { PGSPAN_PASSWORD: 'hunter2' } });
    await server.firstOutput();
    server.child.kill('SIGINT');
    expect(await server.done).toMatchObject({ status: 0, stdout: expect.stringContaining('listening on 127.0.0.1:') });
    expect(JSON.stringify(await server.done)).not.toContain('hunter2');
  });

  test.each([
    [['--host', '0.0.0.0', '--port', '0'], {}, '--allow-plaintext'],
    [['--host', ''], {}, '--host: cannot be empty'],
    [['--port', '5432x'], {}, '--port: expected a whole number'],
    [['--config', 'missing.yaml'], {}, 'cannot read missing.yaml'],
    [[], { AWS_ENDPOINT_URL_DYNAMODB: '' }, 'OPENSEARCH_URL'],
  ])('refuses %j %j', async (args, env, message) => {
    const outcome = await pgspan(['serve', ...args], { env }).done;
    expect(outcome).toEqual({ status: 1, stdout: '', stderr: expect.stringContaining(message) });
  });
});

describe('query', () => {
  test.each([
    ['csv', 'total,a,b\n9007199254740993.01,,""\n'],
    ['json', '[\n{"total":9007199254740993.01,"a":null,"b":""}\n]\n'],
  ])('prints exact %s', async (format, stdout) => {
    const outcome = await pgspan(['query', "SELECT total, NULL AS a, '' AS b FROM orders", '--format', format]).done;
    expect(outcome).toEqual({ status: 0, stdout, stderr: '' });
  });

  test('shows where an error is', async () => {
    const { status, stderr } = await pgspan(['query', 'SELECT totl FROM orders']).done;
    expect(status).toBe(1);
    expect(stderr).toMatch(/^ERROR: {2}42703.*\nLINE 1: SELECT totl FROM orders\n {15}\^\nHINT:/);
  });

  test('Ctrl-C cancels, also while the reader is stalled', async () => {
    const { child, firstOutput } = pgspan(['query', endless, '--format', 'csv']);
    await firstOutput();
    child.stdout.pause();
    child.kill('SIGINT');
    expect(await once(child, 'exit')).toEqual([130, null]);
  });

  test('a closed pipe ends quietly', async () => {
    const { child, done, firstOutput } = pgspan(['query', endless]);
    await firstOutput();
    child.stdout.destroy();
    expect(await done).toMatchObject({ status: 0, stderr: '' });
  });
});

test('init overwrites only by force, and its file is picked up', async () => {
  const cwd = mkdtempSync(join(root, 'init-'));
  const file = join(cwd, 'pgspan.yaml');
  writeFileSync(file, 'mine');
  expect(await pgspan(['init'], { cwd }).done).toMatchObject({ status: 1, stderr: expect.stringContaining('--force') });
  expect(readFileSync(file, 'utf8')).toBe('mine');

  expect(await pgspan(['init', '--force'], { cwd }).done).toMatchObject({ status: 0, stderr: '' });
  expect(readFileSync(file, 'utf8')).not.toContain(dynalite.endpoint);
  const sql = "SELECT udt_name FROM information_schema.columns WHERE column_name = 'placed.at'";
  const outcome = await pgspan(['query', sql, '--format', 'csv'], { cwd }).done;
  expect(outcome).toEqual({ status: 0, stdout: 'udt_name\ntimestamptz\ntimestamptz\n', stderr: '' });
});

test('query prints UTF-8, so it refuses another encoding', async () => {
  const outcome = await pgspan(['query', "SET client_encoding = 'LATIN1'; SELECT 'é'"]).done;
  expect(outcome).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('client_encoding') });
});

test('pgspan.yml is read and overwritten like pgspan.yaml, and a file that would be ignored is refused', async () => {
  const cwd = mkdtempSync(join(root, 'names-'));
  const run = (...args) => pgspan(args, { cwd }).done;
  const refusal = (words) => ({ status: 1, stderr: expect.stringContaining(words) });
  writeFileSync(join(cwd, '.pgspan.yaml'), 'version: 1');
  expect(await run('query', 'SELECT 1')).toMatchObject(refusal('.pgspan.yaml would be ignored'));

  writeFileSync(join(cwd, 'pgspan.yml'), "version: 1\nviews: { mine: SELECT '=1+1' AS a }");
  const printed = await run('query', 'TABLE mine; TABLE mine', '--format', 'excel');
  expect(printed.stdout).toBe(`\uFEFF${'a\r\n"=""=1+1"""\r\n'.repeat(2)}`);
  expect(await run('init')).toMatchObject(refusal('pgspan.yml exists'));

  writeFileSync(join(cwd, 'pgspan.yaml'), 'version: 1');
  expect(await run('doctor')).toMatchObject(refusal('both pgspan.yaml and pgspan.yml exist'));
});
