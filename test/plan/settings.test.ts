import type pg from 'pg';
import Cursor from 'pg-cursor';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { shop } from '../../sandbox/datasets/shop.js';
import { loadStores } from '../../sandbox/load-stores.js';
import { configFor, startPgspan } from '../../sandbox/pgspan.js';
import { type Relay, startRelay, tally } from '../../sandbox/relay.js';
import { openSearchUrl } from '../support/opensearch.js';

/** Conditions that read a setting, where that setting changes before Postgres has applied them to every row. */

const cleanup = new Cleanup();
let client: pg.Client;
let relays: Relay[];

beforeAll(async () => {
  const fixture = shop({ customers: 200, orders: 300 });
  const { prefix, dynamodb } = await loadStores(fixture, openSearchUrl(), cleanup);
  relays = [cleanup.use(await startRelay(dynamodb)), cleanup.use(await startRelay(openSearchUrl()))];
  const endpoints = { dynamodb: relays[0].url, opensearch: relays[1].url, prefix };
  client = await cleanup.use(await startPgspan(configFor(fixture, endpoints))).connect();
  cleanup.defer(() => client.end());
});
afterAll(() => cleanup.run());
beforeEach(() => client.query("BEGIN; SET LOCAL app.tier = 'silver'; SET LOCAL TimeZone = 'UTC'"));
afterEach(() => client.query('ROLLBACK'));

const rows = async (text: string) => (await client.query({ text, rowMode: 'array' })).rows.map(String).sort();
const byTier = "tier = current_setting('app.tier')";
const ofTier = (tier: string) => rows(`SELECT customerId FROM customers WHERE tier = '${tier}'`);

async function records(work: () => Promise<unknown>) {
  for (const relay of relays) relay.reset();
  await work();
  return tally(relays.flatMap(({ log }) => log)).records;
}

describe('within one statement', () => {
  test.each([
    ['set_config', "set_config('app.tier', 'basic', true)"],
    ['a function that calls it', 'pg_temp.switch()'],
  ])('a subquery sees what %s has set', async (_, setter) => {
    await client.query(`CREATE FUNCTION pg_temp.switch() RETURNS text LANGUAGE plpgsql
      AS $$BEGIN SET LOCAL app.tier = 'basic'; RETURN 'basic'; END$$`);
    const { length } = await ofTier('basic');
    expect(length).toBeGreaterThan(0);
    expect(await rows(`SELECT ${setter}, (SELECT count(*) FROM customers WHERE ${byTier})`)).toEqual([
      `basic,${length}`,
    ]);
  });

  describe('that fills a temporary table', () => {
    beforeEach(() => client.query('CREATE TEMP TABLE kept (value text)'));
    const counting = `INSERT INTO kept SELECT count(*) FROM customers WHERE ${byTier}`;

    test.each([
      [`INSERT INTO kept SELECT customerId FROM customers WHERE ${byTier}`, (ids) => ids],
      [counting, (ids) => [String(ids.length)]],
      [`INSERT INTO kept SELECT (SELECT count(*) FROM customers WHERE ${byTier})`, (ids) => [String(ids.length)]],
    ])('a condition sees what a trigger has set: %s', async (sql, expected) => {
      await client.query(`CREATE FUNCTION pg_temp.switch() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN PERFORM set_config('app.tier', 'basic', true); RETURN NULL; END$$;
        CREATE TRIGGER switch BEFORE INSERT ON kept EXECUTE FUNCTION pg_temp.switch()`);
      await client.query(sql);
      expect(await rows('TABLE kept')).toEqual(expected(await ofTier('basic')));
    });

    test('without a trigger the store still counts', async () => {
      expect(await records(() => client.query(counting))).toBeLessThanOrEqual(1);
      expect(await rows('TABLE kept')).toEqual([String((await ofTier('silver')).length)]);
    });
  });

  test('a scan beside a function reads the rest of its table only if that changes the setting', async () => {
    await client.query(`CREATE FUNCTION pg_temp.switch(tier text) RETURNS text LANGUAGE plpgsql
      AS $$BEGIN RETURN set_config('app.tier', tier, true); END$$`);
    const sql = (tier: string) =>
      `SELECT tier FROM (SELECT tier, pg_temp.switch('${tier}') FROM customers WHERE ${byTier}) s`;
    expect(await records(() => rows(sql('silver')))).toBe((await ofTier('silver')).length);
    expect(await rows(sql('basic'))).toEqual([...(await ofTier('basic')).map(() => 'basic'), 'silver']);
  });
});

describe('a cursor', () => {
  test.each([
    `SELECT customerId FROM customers WHERE ${byTier}`,
    `SELECT count(*) FROM customers WHERE ${byTier}`,
    "SELECT customerId FROM customers WHERE tier = (SELECT current_setting('app.tier'))",
    "SELECT count(*) FROM customers WHERE tier IN (SELECT unnest(string_to_array(current_setting('app.tier'), ',')))",
    "WITH s AS MATERIALIZED (SELECT current_setting('app.tier') AS tier) SELECT customerId FROM customers JOIN s USING (tier)",
    `SELECT customerId FROM customers WHERE ${byTier} ORDER BY customerId LIMIT 3`,
    `SELECT orderId, name FROM customers LEFT JOIN orders USING (customerId) WHERE ${byTier}`,
    `SELECT (SELECT count(*) FROM orders WHERE customerId = c.customerId) FROM customers c WHERE ${byTier}`,
    'SELECT customerId FROM customers WHERE joinedAt::date = (SELECT min(joinedAt)::date FROM customers)',
    'SELECT joinedAt::date::text, count(*) FROM customers GROUP BY joinedAt::date',
    "SELECT customerId FROM customers WHERE joinedAt < date 'DAY'",
  ])('follows a SET before its first FETCH: %s', async (written) => {
    const [day] = await rows('SELECT max(joinedAt)::date::text FROM customers WHERE extract(hour FROM joinedAt) < 10');
    const sql = written.replace('DAY', day);
    await client.query(`DECLARE c CURSOR FOR ${sql}; SET LOCAL app.tier = 'basic'; SET LOCAL TimeZone = 'Etc/GMT+12'`);
    const fetched = await rows('FETCH ALL c');
    expect(fetched.length).toBeGreaterThan(0);
    expect(fetched).toEqual(await rows(sql));
  });

  test('judges the rows after a SET by the new value, and gives none twice', async () => {
    await client.query(`DECLARE c CURSOR FOR SELECT customerId FROM customers WHERE ${byTier}`);
    const first = await rows('FETCH 2 c');
    expect(await ofTier('silver')).toEqual(expect.arrayContaining(first));
    await client.query("SET LOCAL app.tier = 'basic'");
    const second = await rows('FETCH 2 c');
    await client.query("SET LOCAL app.tier = 'silver'");
    expect(await ofTier('basic')).toEqual(expect.arrayContaining(second));
    expect(second).toHaveLength(2);
    // All silver rows came before the basic ones, and were judged while the setting was basic.
    expect(await rows('FETCH ALL c')).toEqual([]);
  });

  test('finishes a join on the rows that it had hashed before a SET, and reads no more', async () => {
    const sql = `SELECT orderId FROM customers JOIN orders USING (customerId) WHERE ${byTier} AND customerId < 'c000040'`;
    const before = await rows(sql);
    await client.query(`DECLARE c CURSOR FOR ${sql}`);
    const fetched = await rows('FETCH 1 c');
    await client.query("SET LOCAL app.tier = 'basic'");
    expect(await records(async () => fetched.push(...(await rows('FETCH ALL c'))))).toBe(0);
    expect(fetched.sort()).toEqual(before);
  });

  test('fails rather than miss the partners of new keys in a side that it has hashed', async () => {
    await client.query(`SET LOCAL enable_nestloop = off; SET LOCAL enable_mergejoin = off; DECLARE c CURSOR FOR
      SELECT customerId, EXISTS (SELECT FROM orders WHERE customerId = c.customerId) FROM customers c
      WHERE ${byTier} AND customerId < 'c000040'`);
    await rows('FETCH 1 c');
    await client.query("SET LOCAL app.tier = 'basic'");
    await expect(rows('FETCH ALL c')).rejects.toMatchObject({ code: '55000', hint: 'Open the cursor after the SET.' });
  });

  test('reads only the matching rows while its settings stay, whatever else is set', async () => {
    const silver = await ofTier('silver');
    const read = await records(async () => {
      await client.query(`DECLARE c CURSOR FOR SELECT customerId FROM customers
        WHERE ${byTier} AND joinedAt > now() - interval '100 years'; SET LOCAL app.other = 'x'`);
      expect(await rows('FETCH ALL c')).toEqual(silver);
    });
    expect(read).toBe(silver.length);
  });
});

test('a suspended portal judges its later rows by a value that was set in between', async () => {
  const basic = await ofTier('basic');
  const cursor = client.query(new Cursor(`SELECT customerId FROM customers WHERE ${byTier}`, [], { rowMode: 'array' }));
  await cursor.read(2);
  // pg sends nothing else while a cursor is open, so the SET goes straight to its connection.
  const { connection } = client as never as { connection: pg.Connection };
  const set = new Promise((resolve) => {
    const original = cursor.handleCommandComplete;
    cursor.handleCommandComplete = () => {
      cursor.handleCommandComplete = original;
      resolve(undefined);
    };
  });
  connection.parse({ name: '', text: "SET LOCAL app.tier = 'basic'", types: [] }, true);
  connection.bind({}, true);
  connection.execute({}, true);
  connection.flush();
  await set;
  expect((await cursor.read(1000)).map(String).sort()).toEqual(basic);
  await cursor.close();
});

test('a cursor fills its LIMIT although a setting changed and changed back between fetches', async () => {
  await client.query(`SET LOCAL app.least = 0;
    DECLARE c CURSOR FOR SELECT number FROM customers WHERE number >= current_setting('app.least')::int LIMIT 20`);
  const fetched = await rows('FETCH 1 c');
  await client.query('SET LOCAL app.least = 10');
  fetched.push(...(await rows('FETCH 1 c')));
  await client.query('SET LOCAL app.least = 0');
  fetched.push(...(await rows('FETCH ALL c')));
  expect(new Set(fetched).size).toBe(20);
});
