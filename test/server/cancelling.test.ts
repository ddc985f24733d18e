import { connect } from 'node:net';
import { serialize } from 'pg-protocol';
import { expect, test } from 'vitest';
import { failure, join, stall, until, useServer, value } from './rig.js';

const rig = useServer();
const endless = 'SELECT count(*) FROM generate_series(1, 1e5) a, generate_series(1, 1e5) b';

function cancel(client) {
  connect(client.port, client.host).end(serialize.cancel(client.processID, client.secretKey)).resume();
}

async function isActive(client, watcher) {
  return (await value(watcher, 'SELECT state FROM pgspan.activity WHERE pid = $1', [client.processID])) === 'active';
}

test.each([
  ['computes', endless],
  ['sleeps', 'SELECT pg_sleep(600)'],
  ['loops in PL/pgSQL', 'DO $$ BEGIN LOOP END LOOP; END $$'],
])('a statement that %s is cancelled, and the temporary tables stay', async (_, sql) => {
  const [client, watcher] = [await rig.connect(), await rig.connect()];
  await client.query('CREATE TEMP TABLE kept AS SELECT 7');
  const failed = failure(client, sql);
  await until(() => isActive(client, watcher));
  cancel(client);
  expect(await failed).toMatchObject({ code: '57014', message: 'canceling statement due to user request' });
  await client.query('SET statement_timeout = 200');
  expect((await failure(client, sql)).message).toBe('canceling statement due to statement timeout');
  await client.query('RESET statement_timeout');
  expect(await value(client, 'TABLE kept')).toBe('7');
});

test.each([
  ['a planned read', `SELECT count(*) FROM ${join}`],
  ['a read inside a function', "SELECT query_to_xml('TABLE orders', true, true, '')"],
])('%s is cancelled while it waits for the store, and asks for no more', async (_, sql) => {
  const client = await rig.connect();
  await client.query('SET pgspan.page_size = 10');
  const resume = stall(rig.dynamodb);
  const failed = failure(client, sql);
  await until(() => rig.dynamodb.log.length > 0);
  cancel(client);
  expect((await failed).code).toBe('57014');
  resume();
  expect(await value(client, 'SELECT 1')).toBe('1');
  await rig.dynamodb.idle();
  expect(rig.dynamodb.log.filter(({ body }) => body.includes('ExclusiveStartKey'))).toEqual([]);
});

test('a client that disconnects stops its reads and leaves no point in time', async () => {
  const [client, watcher] = [await rig.connect(), await rig.connect()];
  await client.query('SET pgspan.page_size = 1');
  rig.opensearch.delayMs = 20;
  const failed = failure(client, 'SELECT max(name || tier) FROM customers');
  await until(() => rig.opensearch.openPits.size > 0 && rig.reads().records > 3);
  client.connection.stream.destroy();
  await failed;
  await until(async () => !(await isActive(client, watcher)) && rig.opensearch.openPits.size === 0);
  expect(rig.reads().records).toBeLessThan(400);
});

test('a statement whose client does not read is cancelled too', async () => {
  const [client, watcher] = [await rig.connect(), await rig.connect()];
  client.connection.stream.pause();
  const failed = failure(client, "SELECT repeat('x', 1000), generate_series(1, 1e9)");
  await until(() => isActive(client, watcher));
  cancel(client);
  client.connection.stream.resume();
  expect((await failed).code).toBe('57014');
});
