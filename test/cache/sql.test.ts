import { DescribeTimeToLiveCommand } from '@aws-sdk/client-dynamodb';
import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { startVectorDynalite } from '../../sandbox/dynamodb/vector-dynalite.js';
import { region } from '../../sandbox/environment.js';
import { builtCli, type RunningPgspan, startPgspan } from '../../sandbox/pgspan.js';
import { attempt } from '../clients/programs.js';
import { failure, lines, until, value } from '../server/rig.js';
import { as, usersOf } from '../server/users.js';
import { apiKey, startOpenAi } from './stand-ins.js';

const cleanup = new Cleanup();
const store = cleanup.use(await startVectorDynalite());
const model = cleanup.use(await startOpenAi());
let pgspan: RunningPgspan;
let owner: pg.Client;

const cli = (...args) => attempt(process.execPath, [builtCli, ...args, '--config', pgspan.configFile]);

async function connect(user) {
  const { hostname: host, port } = new URL(pgspan.url);
  const client = new pg.Client({ host, port: Number(port), database: 'pgspan', ...as(user) });
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

beforeAll(async () => {
  await loadDynamo(store.client, { orders: { key: { id: 'S' }, items: [{ id: 'a@0' }, { id: 'b@90' }] } });
  const dynamodb = { store: 'dynamodb', region, endpoint: store.endpoint };
  const config = {
    version: 1,
    server: { workers: 2 },
    schemas: { dynamodb, twin: { ...dynamodb } },
    embedding: {
      provider: 'openai',
      url: `${model.url}/v1`,
      model: 'm',
      api_key: apiKey,
      dollars_per_million_tokens: 2,
    },
    caches: Object.fromEntries(['answers', 'counted'].map((name) => [name, { threshold: 0.1, schema: 'dynamodb' }])),
    ...usersOf({ bot: { caches: ['counted'], embed: false }, analyst: { grants: [{ table: '*.*', write: true }] } }),
  };
  pgspan = cleanup.use(await startPgspan(config));
  owner = await pgspan.connect();
  cleanup.defer(() => owner.end());
  expect((await cli('cache', 'create')).stdout).toMatch(/^answers: .* created, .* 3 dimensions.\ncounted: /);
});
afterAll(() => cleanup.run());

test('cache create sets TTL and can be repeated, and doctor gives the permissions', async () => {
  expect(await cli('cache', 'create', 'answers')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('already'),
  });
  const { TimeToLiveDescription } = await store.client.send(new DescribeTimeToLiveCommand({ TableName: 'answers' }));
  expect(TimeToLiveDescription).toEqual({ AttributeName: 'expires_at', TimeToLiveStatus: 'ENABLED' });
  const { status, stdout } = await cli('doctor');
  expect([status, stdout]).toEqual([
    0,
    expect.stringMatching(/ok +cache answers.*SearchVectors.*answers\/index\/by_question/s),
  ]);
});

test('embed gives a vector, once for a text in a statement', async () => {
  model.requests.length = 0;
  const sql = 'SELECT id FROM dynamodb.orders ORDER BY pgspan.embed(id) <=> pgspan.embed($1)';
  expect(await lines(owner, sql, ['q@80'])).toEqual(['b@90', 'a@0']);
  expect(model.requests.map(({ input }) => input.input).sort()).toEqual(['a@0', 'b@90', 'q@80']);
  expect(await value(owner, "SELECT pgspan.embed('a@0'), pgspan.embed(NULL)")).toBe('[1,0,0]|NULL');
  expect(await value(owner, "EXPLAIN (ANALYZE, VERBOSE) SELECT pgspan.embed('a@0')")).not.toContain(apiKey);
});

test('a miss, a put, a hit and an invalidation keep every text as it is', async () => {
  const odd = ['NULL', '', 'a,"b"\\{}', '__proto__', " é😀'\n"];
  const [question, answer, scope] = [`${odd.join()}@0`, odd.join(' '), odd.join('#')];
  const get = async () =>
    (
      await owner.query(
        "SELECT answer, question, to_json(sources) sources FROM pgspan.cache_get('answers', 'x@5', $1)",
        [scope],
      )
    ).rows;
  expect(await get()).toEqual([]);
  expect(
    await value(owner, "SELECT pgspan.cache_put('answers', $1, $2, $3, $4)", [question, answer, [...odd, ''], scope]),
  ).toBe('t');
  expect(await get()).toEqual([{ answer, question, sources: JSON.stringify(odd) }]);
  expect(await value(owner, "SELECT pgspan.cache_invalidate('answers', $1)", [odd[2]])).toBe('1');
  expect(await get()).toEqual([]);
});

test.each(["now() - interval '1 minute'", "'2001-02-03'"])(
  'a put with read_at %s yields to an invalidation since',
  async (readAt) => {
    await owner.query(
      "SET DateStyle = German; SET TIME ZONE 'Asia/Kolkata'; SELECT pgspan.cache_invalidate('answers', 's')",
    );
    const put = (time) => value(owner, `SELECT pgspan.cache_put('answers', 'late@90', 'A', '{s}', read_at => ${time})`);
    expect([await put(readAt), await put('now()')]).toEqual(['f', 't']);
    await owner.query('RESET ALL');
  },
);

test.each([
  ["SELECT * FROM pgspan.cache_get('nope', 'q')", '42704'],
  ["SELECT * FROM pgspan.cache_get('answers', 'q', NULL)", '22023'],
  ["SELECT pgspan.cache_put('answers', 'q', NULL)", '22023'],
  ["SELECT pgspan.cache_put('answers', 'q', 'a', '{a,NULL}')", '22023'],
  ["SELECT pgspan.cache_put('answers', 'q', 'a', '{{a},{b}}')", '22023'],
  ["SELECT pgspan.cache_put('answers', 'q', 'a', read_at => 'infinity')", '22023'],
  ["BEGIN READ ONLY; SELECT pgspan.cache_put('answers', 'q', 'a')", '25006'],
  ["BEGIN READ ONLY; SELECT pgspan.cache_invalidate('answers', 's')", '25006'],
])('%s gives %s', async (sql, code) => {
  expect((await failure(owner, sql)).code).toBe(code);
  await owner.query('ROLLBACK');
});

test('a put is made once for each row, and not by EXPLAIN', async () => {
  const puts = async () => Number(await value(owner, "SELECT puts FROM pgspan.caches WHERE cache = 'answers'"));
  const before = await puts();
  const sql = "SELECT pgspan.cache_put('answers', id, 'A', scope => 'rows') FROM dynamodb.orders LIMIT 5";
  await owner.query(`EXPLAIN ${sql}`);
  await owner.query(sql);
  expect((await puts()) - before).toBe(2);
});

test('a get is not made by EXPLAIN, holds no worker, and sees a put of its own statement', async () => {
  const get = (question) => `(SELECT answer FROM pgspan.cache_get('answers', '${question}', 'own'))`;
  model.requests.length = 0;
  await owner.query(`EXPLAIN SELECT * FROM dynamodb.orders WHERE id = ${get('planned')}`);
  expect(model.requests).toEqual([]);

  model.faults.push('hang', 'hang');
  const waiting = await Promise.all([pgspan.connect(), pgspan.connect()]);
  const outcomes = waiting.map((client, at) => failure(client, `SELECT ${get(`slow ${at}`)}`));
  await until(() => model.faults.length === 0);
  const sql = `SELECT ${get('q')}, pgspan.cache_put('answers', 'q', 'A', scope => 'own'), ${get('q')}`;
  expect(await value(owner, sql)).toBe('NULL|t|A');
  await Promise.all([...waiting.map((client) => client.end()), ...outcomes]);
});

test('a cache is a grant of its own, and its table shows in no schema', async () => {
  const [bot, analyst] = [await connect('bot'), await connect('analyst')];
  await owner.query('SELECT pgspan.refresh()');
  expect(await lines(analyst, "SELECT tablename FROM pg_tables WHERE schemaname IN ('dynamodb', 'twin')")).toEqual([
    'orders',
    'orders',
  ]);
  expect(await lines(analyst, 'SELECT * FROM pgspan.caches')).toEqual([]);
  for (const client of [bot, analyst]) {
    for (const call of ["get('answers', 'q')", "put('answers', 'q', 'a')", "invalidate('answers', 's')"]) {
      expect((await failure(client, `SELECT pgspan.cache_${call}`)).code).toBe('42501');
    }
  }
  for (const sql of ["INSERT INTO dynamodb.orders (id) VALUES ('c')", "SELECT pgspan.embed('q')"]) {
    expect((await failure(bot, sql)).code).toBe('42501');
  }
});

test('the view gives the hit rate and the cost', async () => {
  const bot = await connect('bot');
  await bot.query("SELECT pgspan.cache_put('counted', 'two words@0', 'A', '{s}')");
  await bot.query("SELECT * FROM unnest('{a@1,b@2,c@3,d@90}'::text[]) q, pgspan.cache_get('counted', q)");
  const { rows } = await bot.query('SELECT * FROM pgspan.caches');
  const counts = { hits: '3', misses: '1', hit_rate: 0.75, puts: '1', tokens: '6' };
  expect(rows).toMatchObject([{ cache: 'counted', ...counts, embedding_dollars: '0.000012' }]);
  const [{ read_units, write_units, store_dollars }] = rows;
  expect(store_dollars * 1e6).toBeCloseTo(read_units * 0.125 + write_units * 0.625, 3);
  expect(Math.floor(read_units)).toBe(3);
});

test('a cancel ends the wait for the model', async () => {
  const client = await connect('analyst');
  model.faults.push('hang');
  const outcome = failure(client, "SET statement_timeout = 1000; SELECT pgspan.embed('slow')");
  await until(() => model.faults.length === 0);
  expect([(await outcome).code, await value(client, 'SELECT 1')]).toEqual(['57014', '1']);
});
