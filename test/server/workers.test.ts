import { expect, test } from 'vitest';
import { failure, useServer, value } from './rig.js';

const rig = useServer((config) => ({ ...config, server: { workers: 1 } }));

const point = "SELECT status FROM orders WHERE orderId = 'o000100'";
const crash = 'SET LOCAL exit_on_error = on; SELECT 1 / 0';
/** Postgres's own sleep, which looks for no cancellation. */
const stuck = 'SET LOCAL statement_timeout = 300; SELECT pg_nap(60)';

test.each([
  ['dies', crash, 'XX000'],
  ['ignores a cancellation', stuck, '57014'],
])('a worker that %s fails one statement, and every connection keeps its state', async (_, sql, code) => {
  const [client, other] = [await rig.connect(), await rig.connect()];
  await other.query("BEGIN; SET LOCAL app.n = 'other'");
  await client.query("SET app.n = 'mine'");
  expect((await failure(client, sql)).code).toBe(code);
  expect(await value(client, `SELECT current_setting('app.n'), (${point})`)).toBe('mine|disputed');
  expect(await value(other, 'SHOW app.n')).toBe('other');
});

test.each([
  ['dies', crash],
  ['ignores a cancellation', stuck],
])('a connection is closed if the worker with its temporary table %s', async (_, sql) => {
  const client = await rig.connect();
  await client.query('CREATE TEMP TABLE orders AS SELECT 1');
  expect((await failure(client, sql)).severity).toBe('FATAL');
  expect(await value(await rig.connect(), point)).toBe('disputed');
});
