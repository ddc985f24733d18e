import { expect, test } from 'vitest';
import { times } from '../../sandbox/random.js';
import { failure, lines, size, useServer, value } from './rig.js';

const rig = useServer((config) => ({ ...config, server: { workers: 2 } }));

/** Has a connection with other settings use the idle worker, so that the next visit replays all. */
async function displace() {
  await value(await rig.connect({ application_name: 'another' }), 'SELECT 1');
}

test('the arguments of EXECUTE take one value, for the reads and for the answer', async () => {
  const client = await rig.connect();
  await client.query('PREPARE byKey(text) AS SELECT count(*) FROM orders WHERE orderId = $1');
  const execute = "EXECUTE byKey('o' || lpad(floor(random() * 3000)::text, 6, '0'))";
  expect(await value(client, execute)).toBe('1');
  expect(await value(client, `CREATE TEMP TABLE found AS ${execute}; TABLE found`)).toBe('1');
  expect(rig.reads().records).toBe(2);
});

test('a plan that was edited for one EXECUTE does not serve the next', async () => {
  const client = await rig.connect();
  await client.query('CREATE TEMP TABLE pin (); PREPARE tiers AS SELECT tier, count(*) FROM customers GROUP BY 1');
  const expected = (await lines(client, 'EXECUTE tiers')).sort();
  await client.query("DO $$ BEGIN EXECUTE 'CREATE TEMP TABLE copied AS EXECUTE tiers'; END $$");
  expect(await lines(client, 'TABLE copied ORDER BY 1')).toEqual(expected);
});

test('a prepared statement whose table is out of sight fails alone, and only for so long', async () => {
  const client = await rig.connect();
  await client.query('PREPARE total AS SELECT count(*) FROM customers');
  await client.query('SET search_path = public');
  await displace();
  expect(await value(client, 'SELECT 1')).toBe('1');
  expect((await failure(client, 'EXECUTE total')).code).toBe('42P01');
  await client.query('RESET search_path');
  await displace();
  expect(await value(client, 'EXECUTE total')).toBe(String(size.customers));
});

test.each(['SELECT setseed(0.5)', 'SET seed = 0.5'])('%s governs its own connection and no other', async (seed) => {
  const [one, other] = [await rig.connect(), await rig.connect()];
  const expected = await lines(one, `${seed}; SELECT random() FROM generate_series(1, 3)`);
  await one.query(seed);
  expect(expected).not.toContain(await value(other, 'SELECT random()'));
  expect(await value(one, 'SELECT random()')).toBe(expected[0]);
  expect(await value(one, 'SELECT random()')).toBe(expected[1]);
  await one.query('DISCARD ALL');
  expect(expected).not.toContain(await value(other, 'SELECT random()'));
});

test('a setting lasts, however many dotted words the connection has sent', async () => {
  const client = await rig.connect();
  await client.query(`SELECT set_config('work_mem', '8MB', false), '${times(1500, (at) => `host${at}.example`)}'`);
  await client.query("SET pgspan.max_records = 7; SELECT set_config('app.tenant', 'north', false)");
  await displace();
  expect(await value(client, "SELECT current_setting('pgspan.max_records'), current_setting('app.tenant')")).toBe(
    '7|north',
  );
});

test('RESET goes back to a start-up setting at once, and an empty value is no RESET', async () => {
  const client = await rig.connect({ options: '-c TimeZone=Europe/Oslo', application_name: 'first' });
  for (const reset of ['RESET ALL', 'RESET TimeZone', 'SET LOCAL TIME ZONE DEFAULT']) {
    expect(await value(client, `SET TimeZone = 'Asia/Tokyo'; ${reset}; SHOW TimeZone`)).toBe('Europe/Oslo');
  }
  expect(await value(client, 'SHOW TimeZone')).toBe('Asia/Tokyo');
  await client.query("SET application_name = ''");
  expect(await value(client, 'SHOW application_name')).toBe('');
});

test('what a cursor reads counts for the statements that fetch', async () => {
  const client = await rig.connect();
  const total = async () => Number(await value(client, 'SELECT coalesce(sum(records), 0) FROM pgspan.statements'));
  const before = await total();
  await client.query('BEGIN; DECLARE c CURSOR FOR SELECT orderId FROM orders; FETCH ALL FROM c; COMMIT');
  await client.query({ text: 'SELECT orderId FROM orders', rows: 1000 });
  expect((await total()) - before).toBe(2 * size.orders);
});

test('a long text takes no longer than its length, and one past the limit is refused', async () => {
  const client = await rig.connect();
  const word = 'a'.repeat(1_000_000);
  expect(await value(client, `SELECT length(set_config('app.long', '${word}', true))`)).toBe('1000000');
  expect((await failure(client, `SELECT '${word.repeat(5)}'`)).code).toBe('54000');
  expect(await value(client, 'SELECT length($1)', [word.repeat(5)])).toBe('5000000');
});
