import type pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { times } from '../../sandbox/random.js';
import { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { checkOn, connectIn, modesFor, referenceAnswer } from '../differential/check.js';
import { type Rig, startRig } from '../differential/rig.js';
import { lines } from '../server/rig.js';

const size = 800;
/** Trying every pair would take a multiple of `size`. */
const mostRowsEach = 110;

const events = times(size, (id) => ({
  id,
  kind: 'ab'[id % 2],
  ...(id % 50 > 0 && { at: (id * 37) % 701 }),
  ...(id % 200 > 0 && { other: (id * 11) % size }),
  amount: id % 17,
  near: [id + 1, id + 1, id + 2],
}));
const rates = times(size, (id) => ({
  id,
  kind: 'ab'[id % 2],
  at: id,
  ...(id < size - 2 && { until: id + 2 }),
  code: id % 7 > 0 ? String(id) : 'none',
  details: { code: String((id * 13) % size) },
  day: new Date(Date.UTC(2030, 0, 1 + id)).toISOString(),
}));
const integers = (...names: string[]) => Object.fromEntries(names.map((name) => [name, 'integer']));
const suite = {
  dynamodb: { rates: { key: { id: 'N' }, items: rates } },
  opensearch: {
    events: {
      fields: { ...integers('id', 'at', 'other', 'amount', 'near'), kind: 'keyword', note: 'keyword' },
      documents: events,
    },
  },
  config: { views: { later: 'SELECT id, at + 1 AS at FROM rates' } },
  cases: [],
};

const cleanup = new Cleanup();
const mode = modesFor(suite)[2];
let rig: Rig;
let client: pg.Client;

beforeAll(async () => {
  rig = await startRig(suite, cleanup.use(new PlainPostgres()), cleanup, { allow_writes: true });
  client = await connectIn(rig, mode);
  cleanup.defer(() => client.end());
});
afterAll(() => cleanup.run());

/** The rows that all nodes of Postgres's plan gave or filtered out. */
async function rowsGoneThrough(sql: string): Promise<number> {
  const { rows } = await client.query({ text: `EXPLAIN (ANALYZE, VERBOSE, FORMAT YAML) ${sql}`, rowMode: 'array' });
  const nodes = rows.join('\n').split('Node Type').slice(1);
  const sum = (text: string, name: string): number =>
    [...text.matchAll(new RegExp(`${name}: ([\\d.]+)`, 'g'))].reduce((total, [, count]) => total + Number(count), 0);
  return nodes.reduce(
    (total, node) => total + sum(node, 'Actual Loops') * sum(node, '(?:Actual Rows|Rows Removed by [\\w ]+)'),
    0,
  );
}

const each = (subquery: string): string => `SELECT a.id, (${subquery}) FROM events a`;
const ranked = 'SELECT id, kind, row_number() OVER (ORDER BY at, id) AS place FROM events';

const statements = Object.entries({
  'an equality': each('SELECT sum(amount) FROM events b WHERE b.other = a.id'),
  'a moving sum': each('SELECT sum(amount) FROM events b WHERE b.at > a.at - 3 AND b.at <= a.at'),
  'the greatest earlier value': each('SELECT max(at) FROM events b WHERE b.at < a.at'),
  'the least in a wide range': each('SELECT min(at) FROM rates b WHERE b.at BETWEEN a.at AND a.at + 500'),
  'as of': each('SELECT id FROM rates b WHERE b.at <= a.at ORDER BY at DESC LIMIT 1'),
  'as of, for each key': each('SELECT id FROM rates b WHERE b.kind = a.kind AND b.at <= a.at ORDER BY at DESC LIMIT 1'),
  'as of, by primary key': each('SELECT at FROM rates b WHERE b.id > a.at ORDER BY id LIMIT 1'),
  'as of, by a cast': each(
    `SELECT id FROM rates b WHERE day::timestamptz < date '2030-01-01' + a.at ORDER BY day::timestamptz DESC LIMIT 1`,
  ),
  'as of, by a cast for each key': each(
    `SELECT id FROM rates b WHERE b.kind = a.kind AND day::date < date '2030-01-01' + a.at
       ORDER BY day::date DESC LIMIT 1`,
  ),
  'a shifted time for each key': each(
    `SELECT id FROM rates b WHERE b.kind = a.kind
       AND date_trunc('minute', to_timestamp(at * 60)) + interval '1 hour' = to_timestamp(a.at * 60)`,
  ),
  'as of, through a subquery': each('SELECT id FROM rates b WHERE at = (SELECT max(at) FROM rates WHERE at < a.at)'),
  'the next row by two columns': each(
    'SELECT id FROM events b WHERE (b.at, b.id) > (a.at, a.id) ORDER BY at, id LIMIT 1',
  ),
  'the best other row': each('SELECT id FROM events b WHERE b.id <> a.id ORDER BY amount DESC, id LIMIT 1'),
  'either of two equalities': each('SELECT sum(id) FROM events b WHERE b.other = a.id OR b.at = a.at'),
  'an equality or a NULL': each('SELECT sum(id) FROM events b WHERE b.other = a.id OR b.other IS NULL'),
  'an array that contains a value': each('SELECT sum(id) FROM events b WHERE b.near @> ARRAY[a.at, a.at + 1]'),
  'arrays that overlap': each('SELECT sum(id) FROM events b WHERE b.near && a.near'),
  'a list of outer values': each('SELECT sum(id) FROM events b WHERE b.id IN (a.at, a.other, a.at)'),
  'an outer array': each('SELECT count(*) FROM events b WHERE b.id = ANY (a.near)'),
  EXISTS: 'SELECT id FROM events a WHERE EXISTS (SELECT FROM rates b WHERE b.at > a.at + 400)',
  'a lateral lookup': `SELECT a.id, b.id FROM events a LEFT JOIN LATERAL
      (SELECT id FROM rates WHERE kind = a.kind AND at < a.at ORDER BY at DESC LIMIT 2) b ON true`,
  'a lateral range': `SELECT a.id, b.id FROM events a, LATERAL
      (SELECT id FROM rates WHERE at BETWEEN a.at AND a.at + 1) b`,
  'a join on either of two equalities': 'SELECT a.id, b.id FROM events a JOIN rates b ON b.id = a.at OR b.id = a.other',
  'a period as a range': each('SELECT sum(id) FROM rates b WHERE int4range(b.at::int, b.at::int + 2) @> a.at'),
  'an integer that is compared with a numeric':
    'SELECT a.id, (SELECT sum(id) FROM events b WHERE b.other = a.id) FROM rates a',
  'a member of a JSON value': each("SELECT sum(id) FROM rates b WHERE b.details ->> 'code' = a.id::text"),
  'a cast that fails for rows that a condition passes over': each(
    "SELECT sum(id) FROM rates b WHERE b.code ~ '^[0-9]+$' AND b.code::int = a.id",
  ),
  'a timestamp that is compared with an instant': each(
    `SELECT id FROM rates b WHERE day::timestamp <= timestamptz '2030-01-01Z' + a.at * interval '1 day'
       ORDER BY day::timestamp DESC LIMIT 1`,
  ),
  'a table beside its own first rows': `SELECT a.id, b.id FROM (SELECT id FROM events ORDER BY id LIMIT 700) a
      JOIN events b ON b.other BETWEEN a.id AND a.id + 1`,
  'a join within a subquery': each('SELECT sum(r.at) FROM events b JOIN rates r ON r.id = b.at WHERE b.other = a.id'),
  'a second level': each(
    'SELECT sum((SELECT sum(id) FROM rates r WHERE r.at = b.at)) FROM events b WHERE b.other = a.id',
  ),
  'a list that a function makes': each(
    'SELECT sum(at) FROM rates b WHERE b.id IN (SELECT a.id + n FROM generate_series(1, 3) n)',
  ),
  'a join on a crowded key and a list':
    'SELECT a.id, b.id FROM events a JOIN rates b ON a.kind = b.kind AND b.id IN (a.id + 1, a.id + 2)',
  'a join on a range': 'SELECT a.id, b.id FROM events a JOIN rates b ON b.at BETWEEN a.at AND a.at + 1',
  'a join through a view': 'SELECT a.id, b.id FROM events a JOIN later b ON b.at BETWEEN a.at AND a.at + 1',
  'a recursion along a chain': `WITH RECURSIVE r AS (SELECT id, until FROM rates WHERE id = 0
      UNION ALL SELECT b.id, b.until FROM rates b JOIN r ON b.at = r.until - 1) SELECT id FROM r`,
  'a division that the join guards':
    'SELECT a.id, b.id FROM events a LEFT JOIN rates b ON a.amount <> 0 AND b.at > 790 + 70 / a.amount',
  'a division that one arm of an OR guards':
    'SELECT a.id, b.id FROM events a JOIN rates b ON (a.amount <> 0 AND b.at = 70 / a.amount) OR b.id = a.id',
  'a cast that the join guards':
    "SELECT a.id, b.id FROM rates a LEFT JOIN events b ON a.code ~ '^[0-9]+$' AND b.id > a.code::int + 780",
  'a subquery for the rows that a LIMIT takes': `SELECT a.id, (SELECT sum(id) FROM rates b WHERE b.id = a.other)
      FROM (SELECT * FROM events ORDER BY id + 1 LIMIT 700) a`,
  'a subquery beside an aggregate that the store computes': `SELECT a.id, (SELECT sum(id) FROM rates b WHERE b.at = a.at)
      FROM rates a WHERE a.id < (SELECT max(id) FROM events)`,
});

test.each(statements)('%s is looked up', async (name, sql) => {
  const given = { name, sql };
  await checkOn(client, rig, mode, given, await referenceAnswer(rig.plain, given));
  const rows = await rowsGoneThrough(sql);
  expect(rows).toBeGreaterThan(size);
  expect(rows).toBeLessThan(size * mostRowsEach);
});

/** No index serves these, so Postgres goes through many rows for each outer row. A few outer rows show their answers. */
const unindexed = Object.entries({
  'a shifted time of a subquery': each(
    `SELECT count(*) FROM (SELECT kind, to_timestamp(at * 60) AS t FROM rates OFFSET 0) b
       WHERE b.kind = a.kind AND date_trunc('minute', t) + interval '1 hour' < to_timestamp(a.at * 60)`,
  ),
  'an equality that many rows share': each('SELECT avg(amount) FROM events b WHERE b.kind = a.kind'),
  'a rank': each(`SELECT id FROM (${ranked}) b WHERE place = a.id`),
  'a rank in a CTE': `WITH r AS (${ranked}) SELECT id, (SELECT id FROM r b WHERE b.place = a.place - 1) FROM r a`,
  'a recursive CTE': `WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < ${size})
      SELECT id, (SELECT n FROM r WHERE n = a.at), (SELECT sum(n) FROM r WHERE n < a.at) FROM events a`,
  'a rank beneath another window': each(
    `SELECT id + n FROM (SELECT id, rank() OVER (ORDER BY at, id) AS place, count(*) OVER (PARTITION BY kind) AS n
       FROM events) b WHERE place = a.id`,
  ),
  'a range of ranks, in their order': each(
    `SELECT array_agg(id) FROM (${ranked} ORDER BY place) b WHERE place BETWEEN a.id AND a.id + 1`,
  ),
  'an aggregate': each('SELECT count(*) FROM (SELECT sum(id) AS s FROM events GROUP BY at) b WHERE s = a.id'),
  'a running total': each('SELECT count(*) || sum(amount * 1.5)::text FROM events b WHERE b.at < a.at'),
  'a running total for each key': each(
    'SELECT count(*) FILTER (WHERE amount > 3) FROM events b WHERE b.kind = a.kind AND b.at >= a.at HAVING max(amount) > 9',
  ),
  'a running total by two columns': each('SELECT sum(amount) FROM events b WHERE (b.at, b.other) <= (a.at, a.other)'),
  'a rank with its ties broken': each(
    'SELECT count(*) FROM events b WHERE b.amount > a.amount OR (b.amount = a.amount AND b.other < a.other)',
  ),
  'a dense rank': each('SELECT count(DISTINCT at) FROM events b WHERE b.kind = a.kind AND b.at > a.at'),
  'the period that holds a value': each('SELECT sum(id) FROM rates b WHERE b.at <= a.at AND a.at < b.until'),
  'a period that may be open': each(
    'SELECT sum(id) FROM rates b WHERE b.at <= a.at + 99 AND (b.until IS NULL OR a.at + 99 < b.until)',
  ),
  'a member of an array': each('SELECT sum(id) FROM events b WHERE a.at = ANY (b.near)'),
  'EXISTS as a value': 'SELECT id, EXISTS (SELECT FROM rates b WHERE b.at > a.at + 400) FROM events a',
  'NOT EXISTS for each key': `SELECT id FROM events a
      WHERE NOT EXISTS (SELECT FROM rates b WHERE b.kind = a.kind AND b.at > a.at + 400)`,
  'a join to periods': 'SELECT a.id, b.id FROM events a LEFT JOIN rates b ON a.at >= b.at AND a.at < b.until',
  'a join that matches NULLs': 'SELECT a.id, b.id FROM events a JOIN rates b ON b.until IS NOT DISTINCT FROM a.other',
});

test.each(unindexed)('%s is answered', async (name, sql) => {
  const given = { name, sql: sql.replace(/FROM (events|r) a\b/, 'FROM (SELECT * FROM $1 WHERE id < 70) a') };
  await checkOn(client, rig, mode, given, await referenceAnswer(rig.plain, given));
});

test('the results of a search are looked up', async () => {
  const search = `pgspan.search('opensearch.events', '{"match_all": {}}'::jsonb)`;
  const sql = `SELECT sum((SELECT count(*) FROM ${search} s WHERE s.rank = a.id)) FROM rates a`;
  expect(await lines(client, sql)).toEqual([String(size - 1)]);
  expect(await rowsGoneThrough(sql)).toBeLessThan(size * mostRowsEach);
});

test('timestamps are compared with instants rightly where the clocks skip an hour', async () => {
  const local = "timestamp '2030-03-10 01:00' + b.at * interval '10 seconds'";
  const instant = "timestamptz '2030-03-10 06:00Z' + a.id * interval '10 seconds'";
  const given = {
    name: 'a missing hour',
    setup: ["SET TimeZone = 'America/New_York'"],
    sql: each(
      `SELECT count(*) FROM rates b WHERE ${local} < ${instant} AND ${local} > ${instant} - interval '1 minute'`,
    ),
  };
  await checkOn(client, rig, mode, given, await referenceAnswer(rig.plain, given)).finally(() =>
    Promise.all([client.query("SET TimeZone = 'UTC'"), rig.plain.reset()]),
  );
});

/** Runs a write that returns an id and a value, takes it back, and counts what it scanned of its own table. */
async function expectLinear(write: string): Promise<void> {
  const scanned = "pg_stat_get_xact_tuples_returned('opensearch.events'::regclass)";
  await rig.plain.run('BEGIN');
  const expected = await rig.plain.run(write).finally(() => rig.plain.run('ROLLBACK'));
  await client.query('BEGIN; SET LOCAL pgspan.atomic_writes = off');
  const rows = await lines(client, `${write}, ${scanned}`).finally(() => client.query('ROLLBACK'));
  const counts = rows.map((row) => Number(row.split('|').at(-1)));
  expect(rows.map((row) => row.replace(/\|\d+$/, '')).sort()).toEqual(
    expected.rows.map((row) => row.map((value) => value ?? 'NULL').join('|')).sort(),
  );
  expect(Math.min(...counts)).toBeGreaterThan(0);
  expect(Math.max(...counts) - Math.min(...counts)).toBeLessThan(size * 5);
}

const subqueries = statements.flatMap(([name, sql]) => {
  const [, subquery] = /^SELECT a\.id, (\(.*\)) FROM events a$/s.exec(sql) ?? [];
  return subquery ? [[name, subquery]] : [];
});

test.each(subqueries)('%s is looked up in an UPDATE', (_, subquery) =>
  expectLinear(`UPDATE events a SET note = ${subquery}::text RETURNING id, note`),
);

test.each([
  'UPDATE events a SET (amount, at) = (SELECT sum(amount), max(at) FROM events b WHERE b.other = a.id) RETURNING id, amount, at',
  'UPDATE events a SET amount = (SELECT count(*) FROM events b WHERE b.at = r.at) FROM rates r WHERE r.id = a.id RETURNING a.id, amount',
  'UPDATE events a SET amount = -2 FROM rates r WHERE a.id BETWEEN r.at AND r.at + 1 RETURNING a.id, amount',
  'UPDATE events a SET amount = -1 RETURNING id, (SELECT sum(amount) FROM events b WHERE b.other = a.id)',
  'DELETE FROM events a WHERE id > (SELECT min(id) FROM events b WHERE b.at = a.at) RETURNING id',
  `INSERT INTO events AS a (_id, id) SELECT _id, id FROM events ON CONFLICT (_id) DO UPDATE
   SET amount = (SELECT sum(amount) FROM events b WHERE b.other = a.id) RETURNING id, amount`,
])('%s goes through its table a few times', expectLinear);

test.each([
  "SELECT string_agg(id::text, ',') FROM own b WHERE b.amount = a.id",
  'SELECT array_agg(id)::text FROM own b WHERE b.at < a.at AND b.id < 40',
  'SELECT ARRAY(SELECT id FROM own b WHERE b.at BETWEEN a.at AND a.at + 3)::text',
  'SELECT id FROM own b WHERE b.kind = a.kind LIMIT 1',
  'SELECT id FROM own b WHERE b.at > a.at LIMIT 1',
  'SELECT at FROM own b WHERE b.id = a.other FOR UPDATE',
  'SELECT max(at) FROM (SELECT at FROM own b WHERE b.id < a.id - 700 FOR SHARE) locked',
])('a temporary table keeps its order and can be locked: %s', async (subquery) => {
  const create = 'CREATE TEMP TABLE own AS SELECT id, kind, at, amount FROM events ORDER BY id';
  await rig.plain.run('BEGIN');
  await rig.plain.run(create);
  const expected = await rig.plain.run(each(subquery)).finally(() => rig.plain.run('ROLLBACK'));
  await client.query(`BEGIN; ${create}`);
  const rows = await lines(client, each(subquery)).finally(() => client.query('ROLLBACK'));
  expect(rows.sort()).toEqual(expected.rows.map((row) => row.map((value) => value ?? 'NULL').join('|')).sort());
});

test('a temporary table is looked up by its index', async () => {
  await client.query('BEGIN; CREATE TEMP TABLE own AS SELECT id, other FROM events; CREATE INDEX ON own (other)');
  const rows = await rowsGoneThrough(each('SELECT array_agg(id) FROM own b WHERE b.other = a.id')).finally(() =>
    client.query('ROLLBACK'),
  );
  expect(rows).toBeGreaterThan(size);
  expect(rows).toBeLessThan(size * mostRowsEach);
});

test('a function that is worked out in planning cannot read the staged rows', async () => {
  await client.query(`BEGIN; SET LOCAL pgspan.atomic_writes = off; CREATE FUNCTION pg_temp.total() RETURNS bigint
    IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM events); END'`);
  const write = `UPDATE events a SET amount = pg_temp.total() + (SELECT count(*) FROM rates b WHERE b.at < a.at)
    WHERE id < 3 RETURNING amount`;
  await expect(lines(client, write).finally(() => client.query('ROLLBACK'))).rejects.toMatchObject({
    message: 'a function cannot read the store table that its statement changes',
  });
});
