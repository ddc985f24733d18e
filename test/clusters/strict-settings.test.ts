import type pg from 'pg';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { type OpenSearchCluster, startCluster } from '../../sandbox/opensearch/opensearch-nodes.js';
import { type RunningPgspan, startPgspan } from '../../sandbox/pgspan.js';
import { type Relay, startRelay } from '../../sandbox/relay.js';

const days = [1, 2, 3];
const perDay = 40;
let cluster: OpenSearchCluster;
let relay: Relay;
let server: RunningPgspan;
let client: pg.Client;

async function call(method: string, path: string, body: object | string) {
  const headers = { 'content-type': 'application/json' };
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  const response = await fetch(`${cluster.url}/${path}`, { method, headers, body: text });
  if (!response.ok) throw new Error(await response.text());
}

async function create(index: string, definition: object, documents: readonly object[]) {
  await call('PUT', index, definition);
  for (const [at, document] of documents.entries()) await call('PUT', `${index}/_doc/${at}`, document);
  await call('POST', `${index}/_refresh`, '');
}

const column = async (sql: string) => (await client.query({ text: sql, rowMode: 'array' })).rows.map(String);
const range = (from: number, to: number, step = 1) =>
  Array.from({ length: Math.ceil((to - from) / step) }, (_, at) => String(from + at * step));
const pointsInTime = () =>
  relay.log.filter(({ operation }) => operation === 'open_pit').map(({ path, status }) => [path.split('/')[1], status]);

beforeAll(async () => {
  cluster = await startCluster({
    settings: {
      'search.max_open_pit_context': 30,
      'search.allow_expensive_queries': false,
      'rest.action.multi.allow_explicit_index': false,
    },
  });
  const properties = { day: { type: 'long' }, n: { type: 'long' }, name: { type: 'keyword' } };
  const aliases = { logs: {}, even: { filter: { term: { name: 'even' } } } };
  for (const day of days) {
    const documents = range(day * 100, day * 100 + perDay).map((n) => ({ day, n: +n, name: +n % 2 ? 'odd' : 'even' }));
    const settings = { number_of_shards: 12, number_of_replicas: 0 };
    await create(`day${day}`, { settings, aliases, mappings: { properties } }, documents);
  }
  const stored = { properties: { name: { type: 'keyword', index: false }, o: { properties } } };
  await create(
    'words',
    { mappings: stored },
    ['ash', 'elm', 'yew'].map((name) => ({ name, o: { name: '1' } })),
  );

  relay = await startRelay(cluster.url);
  server = await startPgspan({
    version: 1,
    server: { workers: 1 },
    schemas: { search: { store: 'opensearch', url: relay.url } },
  });
  client = await server.connect();
  await client.query('SET pgspan.page_size = 7');
});
beforeEach(() => relay.reset());
afterEach(() => {
  relay.intercept = undefined;
});
afterAll(async () => {
  await client?.end();
  await server?.close();
  await relay?.close();
  await cluster?.close();
});

describe('on more shards than a point in time may span', () => {
  test.each([
    ['logs', 'day = 2', 1],
    ['logs', "_index = 'day2'", 1],
    ['even', 'day = 2', 2],
  ])('a read of %s where %s opens one on the index in question', async (table, condition, step) => {
    expect(await column(`SELECT n FROM ${table} WHERE ${condition} ORDER BY n`)).toEqual(
      range(200, 200 + perDay, step),
    );
    expect(pointsInTime()).toEqual([['day2', 200]]);
  });

  const all = days.flatMap((day) => range(day * 100, day * 100 + perDay));

  test('a read of them all asks once, and goes on without', async () => {
    expect(await column('SELECT n FROM logs ORDER BY n')).toEqual(all);
    expect(pointsInTime()).toHaveLength(1);
    expect(await column('SELECT n FROM logs ORDER BY n LIMIT 50')).toEqual(all.slice(0, 50));
    expect(await column('SELECT n FROM logs GROUP BY n ORDER BY n')).toEqual(all);
    expect(await column(`SELECT count(*) FROM pgspan.search('logs', 'even')`)).toEqual([String(all.length / 2)]);
  });

  test('such a read neither loses nor doubles documents that change meanwhile', async () => {
    let at = 0;
    relay.intercept = async ({ operation }) => {
      if (operation !== 'search' || at === perDay) return undefined;
      await call('POST', `day1/_update/${at++}?refresh`, { doc: {}, detect_noop: false });
      return undefined;
    };
    expect(await column('SELECT n FROM logs ORDER BY n')).toEqual(all);
  });
});

describe('a condition that the cluster refuses to search for is left to Postgres', () => {
  test.each([
    ["SELECT count(*) FROM day1 WHERE name LIKE 'ev%'", ['20']],
    ["SELECT n FROM day2 WHERE name > 'f' ORDER BY n LIMIT 2", ['201', '203']],
    ["SELECT n FROM day3 WHERE name LIKE '%dd' AND n < 304 ORDER BY n", ['301', '303']],
    ["SELECT count(*) FROM words WHERE o->>'name' = '1'", ['3']],
  ])('%s', async (sql, expected) => {
    expect(await column(sql)).toEqual(expected);
  });

  test('and is asked for only once', async () => {
    await column("SELECT n FROM day1 WHERE name LIKE 'o%' AND n = 101");
    relay.reset();
    expect(await column("SELECT n FROM day1 WHERE name LIKE 'o%' AND n = 103")).toEqual(['103']);
    expect(relay.counts().operations.search).toEqual({ requests: 1, records: 1 });
  });

  test('as is one on doc values alone, which is refused before OpenSearch 2.12', async () => {
    const reason = 'failed to create query: Cannot search on field [name] since it is not indexed.';
    const refusal = { status: 400, error: { root_cause: [{ type: 'query_shard_exception', reason }] } };
    relay.intercept = async ({ body }, forward) => {
      if (!body.includes('"elm"')) return undefined;
      return { body: { responses: [refusal, JSON.parse((await forward()).body).responses[1]] } };
    };
    expect(await column("SELECT name FROM words WHERE name = 'elm'")).toEqual(['elm']);
  });
});

test('a large aggregate moves its mark without naming an index in a body', async () => {
  const lines = Array.from({ length: 3000 }, () => '{"index":{}}\n{"day":1,"name":"more"}\n');
  await call('POST', 'day3/_bulk?refresh', lines.join(''));
  for (let round = 0; round < 2; round++) await column('SELECT name, count(*) FROM day3 GROUP BY name');
  relay.reset();
  expect(await column('SELECT name, count(*) FROM day3 GROUP BY name ORDER BY 1')).toEqual([
    'even,20',
    'more,3000',
    'odd,20',
  ]);
  expect(relay.log.findLast(({ operation }) => operation === 'search')?.body).toContain('"_seq_no":{"lte"');
});
