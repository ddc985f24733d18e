import { expect, onTestFinished, test, vi } from 'vitest';
import { configFor, startPgspan } from '../../sandbox/pgspan.js';
import { Usage } from '../../sandbox/usage.js';
import { failure, useServer, value } from './rig.js';

const fixture = { dynamodb: { items: { key: { id: 'S' }, items: [{ id: 'a', n: 1 }] } } };
const limitMb = 640;

const rig = useServer((config) => ({ ...config, server: { workers: 2, max_memory_mb: limitMb } }), fixture);

const lookup = "SELECT n FROM items WHERE id = 'a'";
const aggregate = (megabytes) =>
  `SELECT length(string_agg(repeat('x', 1000), '')) FROM generate_series(1, ${megabytes * 1000})`;

test.each([
  ['an aggregate', aggregate(300), []],
  [
    'a hash table',
    'SET LOCAL work_mem = 2000000; SELECT count(*) FROM (SELECT DISTINCT generate_series(1, 3e7)) n',
    [],
  ],
  ['a row', "SELECT repeat('x', 60000000)", []],
  ['a parameter', 'SELECT length($1::text)', ['x'.repeat(63e6)]],
  ['a text', `SELECT 1 IN (${'1,'.repeat(3e6)}1)`, []],
])('%s too large for the memory fails alone with 53200, and the limit holds', async (_, sql, values) => {
  const [client, other] = [await rig.connect(), await rig.connect()];
  let error: unknown;
  const failed = failure(client, sql, values).then((reason) => {
    error = reason;
  });
  do expect(await value(other, lookup)).toBe('1');
  while (!error);
  await failed;
  expect(error).toMatchObject({ code: '53200', hint: expect.stringContaining('server.max_memory_mb') });
  expect(await value(client, lookup)).toBe('1');
  expect(Usage.of(rig.pgspan).peakMegabytes()).toBeLessThan(limitMb);
});

test('memory is given back, so a large statement can run again and again', async () => {
  const client = await rig.connect();
  for (let round = 0; round < 6; round++) expect(await value(client, aggregate(30))).toBe('30000000');
  expect(await value(client, "SELECT repeat('x', 5000000)")).toHaveLength(5e6);
  await vi.waitFor(() => expect(Usage.of(rig.pgspan).megabytes()).toBeLessThan(480), 10_000);
});

test('a connection keeps its temporary table through a statement that runs out of memory', async () => {
  const client = await rig.connect();
  await client.query('CREATE TEMP TABLE kept AS SELECT 7');
  expect((await failure(client, aggregate(300))).code).toBe('53200');
  expect(await value(client, 'TABLE kept')).toBe('7');
});

test('long statements leave a worker for lookups when memory allows fewer than server.workers', async () => {
  const config = configFor(fixture, { dynamodb: rig.dynamodb.url, opensearch: undefined, prefix: '' });
  const pgspan = await startPgspan({ ...config, server: { workers: 32, max_memory_mb: 576 } });
  const [other, ...clients] = await Promise.all(Array.from({ length: 13 }, () => pgspan.connect()));
  onTestFinished(async () => {
    for (const client of [other, ...clients]) client.connection.stream.destroy();
    await pgspan.close();
  });
  const busy = 'SELECT count(*) FROM (SELECT generate_series(1, 1e12::bigint)) numbers';
  for (const [n, client] of clients.entries()) {
    client.query(n % 4 === 0 ? `${busy} /* ${n} */` : 'SELECT pg_sleep(600)').catch(() => {});
    for (let round = 0; round < 5; round++) expect(await value(other, lookup)).toBe('1');
  }
});

test('a limit on memory that is too small to run in is refused at the start', async () => {
  await expect(startPgspan({ version: 1, server: { max_memory_mb: 100 } })).rejects.toThrow(/max_memory_mb.*512/);
});
