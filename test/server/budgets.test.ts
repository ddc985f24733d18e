import { expect, test } from 'vitest';
import { HourlyUse } from '../../federation/fetch/hourly-use.js';
import { failure, join, lines, size, useServer, value } from './rig.js';
import { as, usersOf } from './users.js';

const grants = ['dynamodb', 'opensearch'];
const rig = useServer((config) => ({
  ...config,
  ...usersOf({
    capped: { grants, limits: { max_records: 100 }, ceilings: { max_records: 5000 } },
    hourly: { grants, per_hour: { records: 250 } },
    crowded: { grants, per_hour: { records: 1000 } },
    keyed: { grants, scans: false },
  }),
}));

const sum = 'SELECT sum(amount) FROM orders';

test.each([
  [sum, /would read about [\d,]+ records of dynamodb.orders/],
  ['SELECT count(*) FROM orders', /would read about/],
  ['SELECT * FROM orders', /would read about/],
  ['SELECT name FROM customers', /would read 500 records of opensearch.customers/],
])('a read that is known to exceed the budget does not start: %s', async (sql, message) => {
  const error = await failure(await rig.connect(as('capped')), sql);
  expect(error.code).toBe('53400');
  expect(error.message).toMatch(message);
  expect(error.hint).toContain('SET pgspan.max_records, up to 5000');
  expect(rig.reads().records).toBe(0);
});

test.each([
  "SELECT 1 FROM orders WHERE upper(status) = 'NONE' LIMIT 1",
  "SELECT 1 FROM customers WHERE upper(tier) = 'NONE' LIMIT 1",
  `SELECT count(amount) FROM ${join} WHERE c.number < 90`,
  "SELECT count(amount) FROM orders WHERE orderId IN (SELECT 'o' || lpad(n::text, 6, '0') FROM generate_series(1, 400) n)",
  "SELECT query_to_xml('TABLE orders', true, true, '')",
  "SELECT set_config('pgspan.max_records', '5000', true), (SELECT 1 FROM orders WHERE upper(status) = 'NONE' LIMIT 1)",
  'BEGIN; DECLARE c CURSOR FOR TABLE orders; FETCH 90 FROM c; FETCH 90 FROM c',
])('any other is stopped before it has read twice the budget: %s', async (sql) => {
  const error = await failure(await rig.connect(as('capped')), sql);
  expect(error.code).toBe('53400');
  expect(error.detail).toMatch(/It had read \d+ records/);
  await Promise.all([rig.dynamodb.idle(), rig.opensearch.idle()]);
  expect(rig.reads().records).toBeLessThan(200);
});

test('what fits the budget is answered', async () => {
  const client = await rig.connect(as('capped'));
  expect(await lines(client, `SELECT 1 FROM ${join} LIMIT 20`)).toHaveLength(20);
  expect(await value(client, 'SELECT count(*) FROM customers')).toBe(String(size.customers));
});

test('a connection may lower its limits, and raise them up to the ceiling', async () => {
  const client = await rig.connect(as('capped'));
  for (const raise of [
    'SET pgspan.max_records = 5001',
    "SELECT set_config('pgspan.max_records', 'unlimited', false)",
    'SET pgspan.max_seconds = 901',
  ]) {
    expect((await failure(client, raise)).code).toBe('42501');
  }
  expect(await value(client, 'SHOW pgspan.max_records')).toBe('100');
  await client.query('SET pgspan.max_records = 5000');
  expect(await value(client, 'SELECT count(amount) FROM orders')).toBe(String(size.orders));
  await client.query('RESET ALL');
  expect((await failure(client, sum)).code).toBe('53400');
  await expect(rig.connect({ ...as('capped'), options: '-c pgspan.max_records=9999' })).rejects.toMatchObject({
    code: '42501',
  });
});

test.each([
  ['max_read_units = 5', sum, /read units/],
  ['max_seconds = 0.2', 'SELECT pg_sleep(600)', /limit of 0.2 seconds/],
  [
    'max_disk_mb = 1',
    'SELECT count(*) FROM (SELECT n FROM generate_series(1, 2000000) n ORDER BY -n) sorted',
    /more than 1 MB of temporary disk/,
  ],
])('pgspan.%s is a limit too', async (setting, sql, message) => {
  const client = await rig.connect();
  await client.query(`SET pgspan.${setting}`);
  expect(await failure(client, sql)).toMatchObject({ code: '53400', message: expect.stringMatching(message) });
});

test('the budget of an hour is shared by all connections of a role', async () => {
  const preview = 'SELECT 1 FROM orders LIMIT 100';
  for (let run = 0; run < 2; run++) expect(await lines(await rig.connect(as('hourly')), preview)).toHaveLength(100);
  expect((await failure(await rig.connect(as('hourly')), preview)).message).toMatch(/of its 250 records an hour/);
  await rig.resetRelays();
  expect((await failure(await rig.connect(as('hourly')), preview)).code).toBe('53400');
  expect(rig.reads().requests).toBe(0);
});

test('statements that run at once stay within the hour together', async () => {
  const clients = await Promise.all(Array.from({ length: 30 }, () => rig.connect(as('crowded'))));
  rig.dynamodb.delayMs = rig.opensearch.delayMs = 50;
  const outcomes = await Promise.allSettled(
    clients.map((client, at) => lines(client, `SELECT 1 FROM ${at % 2 ? 'orders' : 'customers'} LIMIT 80`)),
  );
  const ends = outcomes.map(({ value, reason }) => value?.length ?? reason.code);
  expect(new Set(ends)).toEqual(new Set([80, '53400']));
  await Promise.all([rig.dynamodb.idle(), rig.opensearch.idle()]);
  expect(rig.reads().records).toBeLessThanOrEqual(1000);
});

test('what was read stops counting after an hour', () => {
  let now = 0;
  const hour = new HourlyUse(() => now);
  hour.add({ records: 5, readUnits: 1 });
  now = 30 * 60_000;
  hour.add({ records: 7, readUnits: 1 });
  expect(hour.total('records')).toBe(12);
  now = 61 * 60_000;
  expect(hour.total('records')).toBe(7);
});

test('a role that may not scan reads by key, and previews', async () => {
  const client = await rig.connect(as('keyed'));
  for (const sql of [
    sum,
    'SELECT name FROM customers',
    'SELECT name FROM customers WHERE number IS NOT NULL',
    'SELECT name FROM customers WHERE number > -1',
    'SELECT name FROM customers WHERE number > -1 LIMIT 1000000',
    "SELECT name FROM customers WHERE tier <> 'none'",
    'SELECT name FROM customers WHERE number > -1 AND number > -2 AND number > -3 AND number < 9000 AND number < 9001',
    "SELECT name FROM customers WHERE number > -1 AND upper(name) = 'NONE' LIMIT 1",
    "SELECT name FROM customers WHERE tier IN ('basic', 'silver', 'gold')",
    'SELECT name FROM customers WHERE number BETWEEN -1 AND 9000',
    'SELECT name FROM customers WHERE number < 250 OR number >= 250',
    "SELECT 1 FROM orders WHERE status = 'none' LIMIT 1",
    "SELECT query_to_xml('TABLE orders', true, true, '')",
  ]) {
    expect((await failure(client, sql)).message).toMatch(/the role "keyed" may not scan/);
  }
  expect(rig.reads().records).toBe(0);
  expect(await lines(client, `SELECT 1 FROM ${join} WHERE o.orderId = 'o000001'`)).toHaveLength(1);
  expect(await lines(client, 'TABLE orders LIMIT 3')).toHaveLength(3);
  expect(rig.reads().records).toBe(5);
  expect(await lines(client, 'SELECT name FROM customers WHERE number IS NOT NULL LIMIT 3')).toHaveLength(3);
  expect(await lines(client, 'SELECT name FROM customers WHERE number BETWEEN 1 AND 200')).toHaveLength(200);
});
