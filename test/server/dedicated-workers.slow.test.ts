import pg from 'pg';
import Cursor from 'pg-cursor';
import { serialize } from 'pg-protocol';
import { afterEach, expect, test } from 'vitest';
import { RawClient } from '../protocol/harness.js';
import { cancel, failure, stall, until, useServer, value } from './rig.js';
import { as, usersOf } from './users.js';

const rig = useServer((config) => ({
  ...config,
  server: { workers: 1, max_dedicated_workers: 3 },
  ...usersOf({
    ida: { grants: ['*'] },
    max: { grants: ['*'] },
    plain: { grants: ['*'], max_dedicated_workers: 0 },
  }),
}));

const lookup = "SELECT status FROM orders WHERE orderId = 'o000100'";
const endless = 'SELECT count(*) FROM (SELECT generate_series(1, 1e12::bigint)) numbers';
const connectAll = (count, user) => Promise.all(Array.from({ length: count }, () => rig.connect(as(user))));
const outcome = (promise) =>
  promise.then(
    () => 'ok',
    (error) => error.code,
  );
const count = (outcomes, code) => outcomes.filter((other) => other === code).length;

async function expectServed(...users) {
  for (const user of users) {
    const client = await rig.connect(user && as(user));
    expect(await value(client, lookup)).toBe('disputed');
  }
}

/** The permits of a test's connections come back once the server has seen them go. */
afterEach(async () => {
  const owner = await rig.connect();
  const others = "FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'";
  await until(async () => (await value(owner, `SELECT count(pg_terminate_backend(pid)) ${others}`)) === '0');
});

test.each([
  ['a temporary table', (client) => client.query('CREATE TEMP TABLE kept AS SELECT 1')],
  ['a cursor', (client) => client.query('BEGIN; DECLARE c CURSOR FOR TABLE orders; FETCH c')],
  ['a temporary table made by a DO block', (client) => client.query('DO $$ BEGIN CREATE TEMP TABLE kept (); END $$')],
  ['a portal with rows left', (client) => client.query(new Cursor('SELECT generate_series(1, 9)')).read(1)],
])('of many connections that each want %s, a role gets its share and the rest 53300', async (_, hold) => {
  const attempts = (await connectAll(30, 'ida')).map((client) => outcome(hold(client)));
  await expectServed('ida');
  const outcomes = await Promise.all(attempts);
  expect([count(outcomes, 'ok'), count(outcomes, '53300')]).toEqual([2, 28]);
  await expectServed('ida', 'max', undefined);
});

test('a refusal names the limit, leaves nothing behind, and ends when a worker is given back', async () => {
  const [first, second, third] = await connectAll(3, 'ida');
  const [other, last] = await connectAll(2, 'max');
  const create = 'CREATE TEMP TABLE kept ()';
  for (const client of [first, second]) await client.query(create);
  expect(await failure(third, create)).toMatchObject({
    code: '53300',
    hint: expect.stringContaining('roles.ida.max_dedicated_workers'),
  });
  await other.query(create);
  expect((await failure(last, create)).hint).toContain('server.max_dedicated_workers');
  expect((await failure(third, 'TABLE kept')).code).toBe('42P01');
  await first.query('DROP TABLE kept');
  await third.query(create);
});

test('a role may be allowed no dedicated worker', async () => {
  expect((await failure(await rig.connect(as('plain')), 'CREATE TEMP TABLE kept ()')).code).toBe('53300');
  await expectServed('plain');
});

test.each([
  ['sleep', 'SELECT pg_sleep(600)'],
  ['sleep until a time', "SELECT pg_sleep_until(now() + '1 hour')"],
  ['compute', endless],
])('connections that %s keep nobody from a lookup', async (_, sql) => {
  const clients = await connectAll(8, 'ida');
  const running = clients.map((client) => outcome(client.query(sql)));
  for (let round = 0; round < 3; round++) await expectServed('ida', 'max', undefined);
  expect(await value(await rig.connect(as('max')), 'SELECT count(o) FROM orders o')).toBe('3000');
  await Promise.all(clients.map(cancel));
  expect((await Promise.all(running)).filter((code) => code !== '57014' && code !== '53300')).toEqual([]);
});

test('statements that turn out long take turns, and all succeed', async () => {
  const busy = `DO $$ DECLARE until timestamptz := clock_timestamp() + '0.4 s';
    BEGIN WHILE clock_timestamp() < until LOOP END LOOP; END $$`;
  const outcomes = await Promise.all((await connectAll(6, 'plain')).map((client) => outcome(client.query(busy))));
  expect(count(outcomes, 'ok')).toBe(6);
});

test('large results that were taken for short take turns, and all arrive whole', async () => {
  const busy = (n) =>
    `SELECT repeat('x', 1000), ${n}, CASE WHEN n % 500 = 0 THEN (SELECT count(*) FROM generate_series(1, 4e5 + n)) END
    FROM generate_series(1, 2000) n`;
  const results = (await connectAll(4, 'plain')).map((client, n) => client.query(busy(n)));
  expect((await Promise.all(results)).map(({ rows }) => rows.length)).toEqual(Array(4).fill(2000));
});

test('sleepers take turns, and all succeed', async () => {
  const sleeps = (await connectAll(3, 'plain')).map((client, n) => outcome(client.query(`SELECT pg_sleep(1.5${n})`)));
  expect(await Promise.all(sleeps)).toEqual(['ok', 'ok', 'ok']);
});

test('a statement that only names pg_sleep is not queued behind long ones', async () => {
  const clients = await connectAll(2, 'ida');
  const running = clients.map((client) => outcome(client.query(endless)));
  const other = await rig.connect(as('ida'));
  const waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgspanWorker'";
  await until(async () => (await value(other, waiting)) === '1');
  expect(await value(other, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT pg_sleep%'")).toBe('0');
  await Promise.all(clients.map(cancel));
  expect(await Promise.all(running)).toEqual(['57014', '57014']);
});

test.each([lookup, 'TABLE orders', 'SELECT * FROM orders JOIN customers USING (customerId)', 'VALUES (1), (2)'])(
  'asking for the first row alone, as asyncpg does, needs no dedicated worker: %s',
  async (text) => {
    const first = [serialize.parse({ text }), serialize.bind(), serialize.execute({ rows: 1 }), serialize.sync()];
    const holder = await rig.connect(as('ida'));
    await holder.query('CREATE TEMP TABLE kept ()');
    for (const { connection } of [await rig.connect(as('plain')), holder]) {
      const client = new RawClient(connection.stream.removeAllListeners('data'));
      for (let round = 0; round < 2; round++) expect(await client.send(...first).until()).toBe('1 2 D s Z:I');
      expect(await client.send(serialize.execute({ rows: 1 }), serialize.sync()).until()).toBe('E:34000 Z:I');
      expect(await client.send(serialize.query(lookup)).until()).toBe('T D C Z:I');
      connection.stream.destroy();
    }
    await expectServed('plain');
  },
);

test('a statement that makes way cannot take that for a cancellation and answer otherwise', async () => {
  const busy = `DO $$ DECLARE until timestamptz := clock_timestamp() + '0.4 s';
    BEGIN WHILE clock_timestamp() < until LOOP END LOOP; PERFORM set_config('app.end', 'reached', false);
    EXCEPTION WHEN query_canceled THEN PERFORM set_config('app.end', 'cut short', false); END $$`;
  const ends = (await connectAll(6, 'plain')).map((client, n) =>
    value(client, `/* ${n} */ ${busy}; SELECT current_setting('app.end')`),
  );
  expect(await Promise.all(ends)).toEqual(Array(6).fill('reached'));
});

test('clients that do not read keep nobody from a lookup or a scan, and those past the limit get 53300', async () => {
  const clients = await connectAll(6, 'ida');
  const results = clients.map((client) => {
    const query = new pg.Query("SELECT repeat('x', 10000) FROM generate_series(1, 3000)");
    const result = new Promise((resolve) => {
      query.on('row', () => {}).on('end', ({ rowCount }) => resolve(rowCount));
      query.on('error', ({ code }) => resolve(code));
    });
    client.query(query);
    client.connection.stream.pause();
    return result;
  });
  const owner = await rig.connect();
  const writing = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'";
  await until(async () => (await value(owner, writing)) === '6');
  await expectServed('ida', 'max');
  expect(await value(await rig.connect(as('ida')), 'SELECT count(o) FROM orders o')).toBe('3000');
  for (const client of clients) client.connection.stream.resume();
  const outcomes = await Promise.all(results);
  expect(count(outcomes, 3000)).toBeGreaterThanOrEqual(2);
  expect(count(outcomes, 3000) + count(outcomes, '53300')).toBe(6);
});

test('statements that wait in their workers for a slow store keep nobody from the other store', async () => {
  const resume = stall(rig.opensearch);
  const unplanned = "SELECT query_to_xml('SELECT count(*) FROM customers', true, true, '')";
  const running = (await connectAll(6, 'ida')).map((client) => outcome(client.query(unplanned)));
  for (let round = 0; round < 3; round++) await expectServed('ida', 'max');
  resume();
  expect(count(await Promise.all(running), 'ok')).toBe(6);
});
