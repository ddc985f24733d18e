import { expect, test } from 'vitest';
import { times } from '../../sandbox/random.js';
import { failure, lines, useServer, value } from './rig.js';
import { as, usersOf } from './users.js';

/** Going through all pairs of rows takes minutes at this size, so a statement that ends has used an index. */
const size = 12_000;
const integers = (...names) => Object.fromEntries(names.map((name) => [name, 'integer']));
const tenants = (count, more) =>
  times(count, (n) => ({ tenant: n % 3, id: Math.floor(n / 3), n, ...more(Math.floor(n / 3)) }));
const wide = Object.fromEntries(times(460, (n) => [`c${n}`, 'a short string here']));
const fixture = {
  dynamodb: {
    wide: { key: { id: 'N' }, items: times(300, (id) => ({ id, ...(id < 3 && wide) })) },
    keyed: { key: { id: 'N' }, items: times(500, (id) => ({ id, n: id })) },
  },
  opensearch: {
    items: {
      fields: { ...integers('id', 'next', 'secret', 'odd'), kind: 'keyword' },
      // The last `odd` is a list, which does not fit its column.
      documents: times(size, (id) => ({
        id,
        next: id + 1,
        secret: id,
        kind: 'ab'[id % 2],
        odd: id < size - 1 ? id : [1, 2],
      })),
    },
    people: { fields: integers('tenant', 'id', 'n'), documents: tenants(1500, () => ({})) },
    orders: {
      fields: { ...integers('tenant', 'id', 'n', 'person'), kind: 'keyword' },
      documents: tenants(6000, (id) => ({ person: id % 500, kind: 'ab'[id % 2] })),
    },
    copies: { fields: integers('id'), documents: [{ id: -1 }] },
  },
};
const rig = useServer((config) => {
  config.schemas.opensearch.tables.items.columns = { odd: { type: 'integer' } };
  return {
    ...config,
    server: { workers: 1, allow_writes: true },
    ...usersOf({
      narrow: { grants: [{ table: 'opensearch.items', columns: ['id', 'next'] }] },
      cramped: { grants: ['opensearch.*'], limits: { max_disk_mb: 1 } },
    }),
  };
}, fixture);

const successors = 'SELECT count((SELECT max(b.id) FROM items b WHERE b.id = a.next)) FROM items a';
const pairs = 'SELECT a.id, b.id FROM items a JOIN items b ON b.id BETWEEN a.next AND a.next + 0 ORDER BY a.id + 0';
const stagedTables = "SELECT count(*) FROM pg_class WHERE relname ~ '^pgspan_staged[0-9]+$'";
const all = String(size - 1);

async function connect(options = {}) {
  const client = await rig.connect(options);
  await client.query("SET statement_timeout = '15s'");
  return client;
}

async function isStaged(sql) {
  return (await value(await connect(), `EXPLAIN (ANALYZE, FORMAT YAML) ${sql}`)).includes('pgspan_staged');
}

test('lookups, small subqueries and large joins by key are not staged', async () => {
  expect(await isStaged(successors)).toBe(true);
  expect(await isStaged(`${successors} WHERE a.id < 20`)).toBe(false);
  expect(await isStaged('SELECT count(*) FROM items a JOIN items b ON b.id = a.next AND b.secret > a.secret')).toBe(
    false,
  );
});

test('tables that share a crowded part of their keys are joined in a good order', async () => {
  const sql = `SELECT count(*) FROM people p JOIN orders o ON (o.tenant, o.person) = (p.tenant, p.id)
    JOIN orders again ON (again.tenant, again.id) = (o.tenant, o.id) JOIN people q ON (q.tenant, q.id) = (again.tenant, again.person)
    WHERE p.n BETWEEN 0 AND 1199 AND again.n BETWEEN 0 AND 5999`;
  const client = await connect();
  expect(await value(client, sql)).toBe('4800');
  const plan = await value(client, `EXPLAIN (ANALYZE, FORMAT YAML) ${sql}`);
  expect(plan).toContain('pgspan_staged');
  expect(Math.max(...Array.from(plan.matchAll(/Actual Rows: (\d+)/g), ([, rows]) => Number(rows)))).toBeLessThan(
    20_000,
  );
});

test('a read-only transaction stages, and stays read-only', async () => {
  const client = await connect();
  await client.query('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
  expect(await value(client, successors)).toBe(all);
  expect(await failure(client, 'CREATE TEMP TABLE t ()')).toMatchObject({ code: '25006' });
});

test('cursors keep their staged rows through other statements, savepoints and a commit, and nothing is left', async () => {
  const client = await connect();
  await client.query(`BEGIN; DECLARE one CURSOR WITH HOLD FOR ${pairs}; SAVEPOINT s; DECLARE two CURSOR FOR ${pairs}`);
  expect(await lines(client, 'FETCH 1 two')).toEqual(['0|1']);
  expect(await value(client, successors)).toBe(all);
  expect(await value(client, 'SELECT count(*) FROM items WHERE id + 0 < 5')).toBe('5');
  const name = await value(client, `SELECT min(oid)::regclass ${stagedTables.slice(stagedTables.indexOf('FROM'))}`);
  expect(await failure(client, `TABLE ${name}`)).toMatchObject({ code: '42501' });
  await client.query('ROLLBACK TO s');
  expect(await lines(client, 'FETCH 1 one')).toEqual(['0|1']);
  await client.query('COMMIT');
  expect(await lines(client, 'FETCH 1 one')).toEqual(['1|2']);
  expect(await value(client, stagedTables)).toBe('0');
  await client.query('CLOSE one');
  expect(await value(await connect(), stagedTables)).toBe('0');
});

test('a grant of some columns is kept', async () => {
  const client = await connect(as('narrow'));
  expect(await value(client, successors)).toBe(all);
  expect(await failure(client, successors.replace('max(b.id)', 'max(b.secret)'))).toMatchObject({ code: '42501' });
});

test('staged rows count as disk, and a statement does without what does not fit', async () => {
  const sql = `SELECT count((SELECT max(b.id) FROM items b WHERE b.id + 0 = a.n OR b.secret = a.n OR b.next = a.n + 1))
    FROM people a WHERE a.n < 60`;
  const indexes = `(SELECT count(*) FROM pg_class WHERE relname ~ '^pgspan_staged.*idx')`;
  const run = async (options) => value(await connect(options), `SELECT (${sql}), ${indexes} >= 3`);
  expect(await run(as('cramped'))).toBe('60|f');
  expect(await run({})).toBe('60|t');
});

test('a key column that only a NULL test names is not taken for NULL', async () => {
  const client = await connect();
  const next = (test) => `SELECT count((SELECT max(b.n) FROM keyed b WHERE b.n = a.n + 1 AND ${test})) FROM keyed a`;
  expect(await isStaged(next('b.id IS NOT NULL'))).toBe(true);
  expect(await value(client, next('b.id IS NOT NULL'))).toBe('499');
  for (const never of ['id IS NULL', '(id IS NULL AND n > 0) OR (n > 5 AND n < 3)'])
    expect(await value(client, `SELECT (${next('true')}), (SELECT count(*) FROM keyed WHERE ${never})`)).toBe('499|0');
});

test('staged rows and their statistics show to no other connection, nor to a role without the column', async () => {
  const [holder, other] = [await connect(as('narrow')), await connect()];
  const statistics = "SELECT count(*) FROM pg_stats WHERE tablename ~ '^(pgspan_staged|items$|orders$)'";
  await holder.query(`BEGIN; DECLARE c CURSOR FOR ${pairs}; FETCH 1 c`);
  expect(await value(holder, stagedTables)).toBe('1');
  expect(await value(holder, statistics)).toBe('0');
  expect(await value(other, `SELECT (${stagedTables}), (${statistics})`)).toBe('0|0');
});

test('a statement that times out while it is staged leaves nothing behind', async () => {
  const client = await connect();
  const slowKey = 'length(md5(repeat(b.kind, 3000000))) + b.id = a.next';
  await client.query("SET statement_timeout = '3s'");
  expect(await failure(client, successors.replace('b.id = a.next', slowKey))).toMatchObject({ code: '57014' });
  await client.query('RESET statement_timeout');
  expect(await value(client, stagedTables)).toBe('0');
  expect(await value(client, successors)).toBe(all);
});

test('a misfit fails only the statement that needs it', async () => {
  const client = await connect();
  const odd = (outer) =>
    `SELECT count((SELECT max(b.odd) FROM items b WHERE b.id = a.next)) FROM items a WHERE ${outer}`;
  expect(await value(client, odd(`a.id < ${size - 2}`))).toBe(String(size - 2));
  expect((await failure(client, odd('true'))).message).toContain('odd');
  const byMisfit = 'SELECT count((SELECT max(b.id) FROM items b WHERE b.odd = a.next)) FROM items a';
  expect((await failure(client, byMisfit)).message).toContain('odd');
});

test('whole rows and rows too wide for a page are answered', async () => {
  const client = await connect();
  const whole = "SELECT count((SELECT to_jsonb(b) ->> 'n' FROM orders b WHERE b.n = a.n + 1)) FROM orders a";
  expect(await value(client, whole)).toBe('5999');
  expect(await value(client, 'SELECT count((SELECT b::text FROM wide b WHERE b.id = a.id + 1)) FROM wide a')).toBe(
    '299',
  );
});

test.each([
  [
    'EXECUTE',
    `PREPARE p(int) AS SELECT count(*) FROM (${pairs}) j WHERE $1 > 0; EXECUTE p(1)`.replace(', b.id', ''),
    all,
  ],
  ['an aggregate that the store computes', `SELECT count(*) + (SELECT min(id) FROM people) FROM (${pairs}) j`, all],
  [
    'a LIMIT that supplies keys',
    `SELECT count(*) FROM (SELECT * FROM orders ORDER BY n + 0 LIMIT 5000) a
      JOIN items b ON b.kind = a.kind AND b.id BETWEEN a.n AND a.n + 1`,
    '5000',
  ],
  [
    'a LIMIT that is tried on the rows so far',
    'SELECT count(*) FROM (SELECT FROM orders a WHERE (SELECT max(id) FROM items b WHERE b.next = a.n) % 100 = 0 LIMIT 99) j',
    '60',
  ],
  [
    'a LIMIT that is tried on a join by a range',
    'SELECT count(*) FROM (SELECT FROM items a JOIN items b ON b.id BETWEEN a.next * 200 AND a.next * 200 LIMIT 99) j',
    '59',
  ],
  [
    'a LIMIT that is tried on a join of two tables by a range',
    'SELECT count(*) FROM (SELECT FROM items a JOIN orders b ON b.n BETWEEN a.next * 200 AND a.next * 200 LIMIT 99) j',
    '29',
  ],
  [
    'keys that come from the first rows of a join by a range',
    `SELECT count(*) FROM (SELECT b.id FROM items a JOIN items b ON b.id BETWEEN a.next AND a.next + 0
      ORDER BY a.id + b.id LIMIT 5) j JOIN keyed USING (id)`,
    '5',
  ],
])('a plan is staged despite %s', async (_, sql, expected) => {
  expect(await value(await connect(), sql)).toBe(expected);
});

test('INSERT … SELECT is staged', async () => {
  const client = await connect();
  await client.query('SET pgspan.atomic_writes = off');
  const insert = `INSERT INTO copies (id) SELECT a.id FROM items a JOIN items b ON b.id BETWEEN a.next AND a.next + $1
    WHERE (a.id + b.id) % 4000 = 1`;
  expect((await client.query(insert, [0])).rowCount).toBe(6);
  expect(await value(client, 'SELECT sum(id) FROM copies WHERE id >= 0')).toBe('30000');
});

test('a worker vacuums what rehearsed writes leave, and keeps the estimated sizes', async () => {
  const client = await connect();
  const state = "SELECT pg_postmaster_start_time(), reltuples FROM pg_class WHERE oid = 'orders'::regclass";
  const before = await value(client, state);
  for (const _ of [1, 2, 3])
    await client.query(
      'BEGIN; SET LOCAL pgspan.atomic_writes = off; UPDATE orders SET n = (SELECT max(n) FROM orders b WHERE b.n = orders.n + 1) WHERE n < 3000; ROLLBACK',
    );
  expect(await value(client, state)).toBe(before);
  expect(await value(client, "SELECT pg_relation_size('orders')")).toBe('0');
});
