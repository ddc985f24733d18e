import { expect, test } from 'vitest';
import { call, load } from '../connectors/opensearch/harness.js';
import { openSearchUrl } from '../support/opensearch.js';
import { failure, lines, useServer, value } from './rig.js';
import { as, usersOf } from './users.js';

/** The last document lies beyond the sample. */
const prices = (usual: number, last: unknown, type = 'long') => ({
  fields: { p: type, k: 'integer' },
  documents: [...Array.from({ length: 30 }, (_, k) => ({ k, p: usual })), { k: 30, p: last }],
});

const cases: [string, ReturnType<typeof prices>, string][] = [
  ['SELECT sum(p) FROM @', prices(10, 9.5), '309.5'],
  ['SELECT min(p) FROM @', prices(10, '9.5', 'short'), '9.5'],
  ['SELECT max(p) FROM @', prices(9, 9.5, 'integer'), '9.5'],
  ['SELECT p, count(*) FROM @ GROUP BY p ORDER BY p', prices(9, 9.5), '9|30 9.5|1'],
  ['SELECT p FROM @ WHERE k = 30', prices(9, 9.5), '9.5'],
  ['SELECT k FROM @ WHERE p > 9', prices(9, 9.5), '30'],
  ['SELECT k FROM @ WHERE p > 9 LIMIT 5', prices(9, 9.5), '30'],
  ['SELECT k FROM @ WHERE p = 9.5', prices(9, 9.5), '30'],
  ['SELECT k FROM @ WHERE p BETWEEN 9.2 AND 9.8', prices(9, 9.5), '30'],
  ['SELECT k FROM @ WHERE p > 9 AND p < 10', prices(9, 9.5), '30'],
  ['SELECT k FROM @ WHERE p < 0 OR k = 77', prices(0, -0.5), '30'],
  ['SELECT count(*) FROM @ WHERE p <> 9', prices(9, 9.5), '1'],
  ['SELECT count(*) FROM @ WHERE p = 9', prices(9, 9.5), '30'],
  ['SELECT count(*) FROM @ WHERE p IN (9.5, 11)', prices(9, 9.5), '1'],
  ['SELECT k FROM @ ORDER BY p DESC LIMIT 1', prices(9, 9.5), '30'],
  ['SELECT k FROM @ ORDER BY p, k LIMIT 1', prices(-9, -9.5), '30'],
  ['SELECT k FROM (VALUES (9.5)) v (p) JOIN @ USING (p)', prices(9, 9.5), '30'],
  ['SELECT k FROM (VALUES (3), (30)) v (k) JOIN @ USING (k) WHERE p > 9', prices(9, 9.5), '30'],
  ['SELECT p, pg_typeof(p) FROM @ WHERE k = 30', prices(9, ''), '|text'],
];

const named = {
  clean: prices(9, 11),
  declared: prices(10, 9.5),
  kept: prices(10, 9.5),
  viewed: prices(10, 9.5),
  held: prices(10, 9.5),
  written: prices(9, 9.5),
  narrow: prices(10, 9.5),
  untied: prices(9, 11),
  scriptless: prices(9, 9.5),
  lists: { fields: { t: 'keyword' }, documents: [{ t: 'a' }] },
  several: {
    fields: Object.fromEntries([...'abcde'].map((name) => [name, 'long'])),
    documents: [...Array.from({ length: 30 }, () => ({ a: 1 })), ...[...'abcde'].map((name) => ({ [name]: 0.5 }))],
  },
};

const rig = useServer(
  (config) => {
    const { opensearch } = config.schemas;
    opensearch.sample_size = 10;
    opensearch.tables.declared = { ...opensearch.tables.declared, columns: { p: 'bigint' } };
    const writer = { grants: [{ table: 'opensearch.*', write: true }] };
    const materialized_views = { totals: { sql: 'SELECT sum(p) AS total FROM opensearch.viewed', refresh_seconds: 0 } };
    return {
      ...config,
      materialized_views,
      ...usersOf({ writer, narrow: { grants: [{ table: 'opensearch.narrow', columns: ['p'] }] } }),
    };
  },
  { dynamodb: {}, opensearch: { ...named, ...Object.fromEntries(cases.map(([, index], at) => [`t${at}`, index])) } },
);

test.each(cases.map(([sql, , rows], at) => [sql, `t${at}`, rows]))(
  'a value beyond the sample widens its column: %s',
  async (sql, table, rows) => {
    expect((await lines(await rig.connect(), sql.replace('@', table))).join(' ')).toBe(rows);
  },
);

test('clean data costs no further record, and no further request once a sort has been seen', async () => {
  const client = await rig.connect();
  const top = 'SELECT p FROM clean ORDER BY p DESC LIMIT 2';
  await client.query(top);
  for (const [sql, rows] of [
    ['SELECT p FROM clean WHERE p > 9', ['11']],
    [top, ['11', '9']],
  ] as const) {
    await rig.resetRelays();
    expect(await lines(client, sql)).toEqual(rows);
    expect(rig.reads().records).toBe(rows.length);
    expect(rig.opensearch.log.filter(({ operation }) => operation === 'search')).toHaveLength(1);
  }
  expect(await value(client, 'SELECT pg_typeof(p) FROM clean LIMIT 1')).toBe('bigint');
});

test('a first sort that ends in no tie is one search', async () => {
  const client = await rig.connect();
  await rig.resetRelays();
  expect(await lines(client, 'SELECT p FROM untied ORDER BY p DESC LIMIT 1')).toEqual(['11']);
  expect(rig.reads().records).toBe(1);
  expect(rig.opensearch.log.filter(({ operation }) => operation === 'search')).toHaveLength(1);
});

test('several columns widen at once', async () => {
  expect(await value(await rig.connect(), 'SELECT sum(a), sum(b), sum(c), sum(d), sum(e) FROM several')).toBe(
    '30.5|0.5|0.5|0.5|0.5',
  );
});

test('a declared type stays', async () => {
  expect((await failure(await rig.connect(), 'SELECT sum(p) FROM declared')).code).toBe('22000');
});

test('a refresh whose sample misses the value keeps the wider type', async () => {
  const client = await rig.connect();
  await client.query("SET pgspan.on_error = 'null'");
  expect(await value(client, 'SELECT sum(p) FROM kept WHERE k >= $1', [0])).toBe('309.5');
  await client.query('SELECT pgspan.refresh()');
  expect(await value(client, 'SELECT pg_typeof(p) FROM kept LIMIT 1')).toBe('numeric');
});

test('a list widens its column only for a statement that needs it and has no substitute', async () => {
  await load(`${rig.stores.prefix}lists`, [{ t: ['b', 'c'] }], 2);
  const client = await rig.connect();
  expect(await value(client, 'SELECT count(t) FROM lists')).toBe('2');
  await client.query('SET pgspan.on_error = first');
  expect(await lines(client, 'SELECT t FROM lists ORDER BY t')).toEqual(['a', 'b']);
  await client.query('RESET pgspan.on_error');
  expect(await lines(client, 'SELECT t FROM lists ORDER BY _id')).toEqual(['{a}', '{b,c}']);
});

test('a write finds the fraction too, and a transaction that holds writes is told to try again', async () => {
  const client = await rig.connect(as('writer'));
  expect(await value(client, 'UPDATE written SET p = p * 3 WHERE p > 9 RETURNING p')).toBe('28.5');
  expect((await call('GET', `${rig.stores.prefix}written/_source/31`)).p).toBe(28.5);
  await client.query('BEGIN; DELETE FROM written WHERE k = 0');
  expect((await failure(client, 'SELECT sum(p) FROM held')).code).toBe('40001');
  expect(await value(client, 'ROLLBACK; SELECT sum(p) FROM held')).toBe('309.5');
});

test('a column widens for a role that may read only that column', async () => {
  expect(await value(await rig.connect(as('narrow')), 'SELECT sum(p) FROM narrow')).toBe('309.5');
});

test('where scripts are refused, the documents in doubt are read', async () => {
  rig.opensearch.intercept = async ({ path, body }) => {
    if (!body.includes('#strays')) return undefined;
    // An unknown language is refused within the multi-search, as a script is where they are turned off.
    const refused = body.replaceAll('"script":{', '"script":{"lang":"unknown",');
    const answer = await fetch(`${openSearchUrl()}${path}`, {
      method: 'POST',
      headers: { 'content-type': 'application/x-ndjson' },
      body: refused,
    });
    return { body: await answer.json() };
  };
  expect(await value(await rig.connect(), 'SELECT k FROM scriptless WHERE p > 9')).toBe('30');
});

test('a materialized view widens the column that it reads', async () => {
  const client = await rig.connect();
  expect(await value(client, 'SELECT total FROM totals')).toBe('309.5');
});
