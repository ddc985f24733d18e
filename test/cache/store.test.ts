import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { afterAll, afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { ownContext } from '../../catalog/read.js';
import { DynamoCacheStore } from '../../connectors/dynamodb/cache/store.js';
import { inParallel } from '../../connectors/dynamodb/client/in-parallel.js';
import { createDynamoConnector } from '../../connectors/dynamodb/index.js';
import { createEmbedder } from '../../connectors/embeddings/index.js';
import { EmbeddingCache } from '../../federation/cache/semantic-cache.js';
import { attributeOf } from '../../sandbox/dynamodb/load-dynamodb.js';
import { startVectorDynalite } from '../../sandbox/dynamodb/vector-dynalite.js';
import { credentials, region } from '../../sandbox/environment.js';
import { startRelay } from '../../sandbox/relay.js';
import { apiKey, startOpenAi } from './stand-ins.js';

const store = await startVectorDynalite();
const relay = await startRelay(store.endpoint);
const model = await startOpenAi();
const api = new DynamoDB({ endpoint: store.endpoint, region, credentials });
const context = ownContext(new AbortController().signal);
const start = Date.UTC(2031, 0, 1);
let table: string;
let tables = 0;
let cache: ReturnType<typeof open>;

/** Each stands for one server. Its threshold is a little over 25 degrees. */
function open({ name = 'm', dimensions = undefined, retrySeconds = 20, endpoint = relay.url } = {}) {
  const embedder = createEmbedder({ provider: 'openai', url: `${model.url}/v1`, model: name, apiKey, dimensions });
  const settings = { name: 'answers', schema: 'dynamodb', table, threshold: 0.1, ttlSeconds: 1000 };
  const entries = new DynamoCacheStore(settings, { endpoint, region, credentials, retrySeconds });
  const inner = new EmbeddingCache(settings, entries, embedder);
  onTestFinished(() => entries.close());
  return {
    entries,
    get: (question, scope = '') => inner.get({ question, scope }, context),
    answer: async (question, scope = '') => (await inner.get({ question, scope }, context))?.answer,
    put: (question, answer, sources = [], { scope = '', readAt = undefined } = {}) =>
      inner.put({ question, answer, sources, scope }, readAt, context),
    invalidate: (source) => inner.invalidate(source, { ...context, pageSize: 2 }),
  };
}

const pass = (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);
const operations = () => relay.log.map(({ operation }) => operation);
const items = async () => (await api.scan({ TableName: table })).Items;
const many = (count, work) => inParallel([...Array(count).keys()], work);
const refusal = (type, more = {}) => ({
  status: 400,
  body: { __type: `com.amazonaws.dynamodb.v20120810#${type}`, ...more },
});

/** Deletes what has expired, as TTL may at any time. */
async function sweep() {
  for (const { pk, sk, expires_at } of await items()) {
    if (expires_at.N <= Date.now() / 1000) await api.deleteItem({ TableName: table, Key: { pk, sk } });
  }
}

beforeEach(async () => {
  vi.setSystemTime(start);
  table = `cache-${++tables}`;
  cache = open();
  await cache.entries.createTable(3, context.signal);
  await cache.entries.open(context);
  relay.reset();
  model.requests.length = 0;
});
afterEach(() => {
  vi.useRealTimers();
  relay.intercept = undefined;
});
afterAll(async () => {
  api.destroy();
  model.close();
  await relay.close();
  await store.close();
});

test('format 1 keeps its layout', async () => {
  await cache.put('Why?@0', 'Because.', ['faq'], { scope: 'acme' });
  await cache.invalidate('old');
  const stored = await items();
  const stamp = stored.find((item) => item.stamp).stamp.S;
  const id = 'ENTRY#zYPMYoVlkuZcRI5Aa0idK47mLRIWaRC_6_Iz_mQOFpE';
  const expected = [
    {
      pk: id,
      sk: 'ENTRY',
      model: 'openai:m:full',
      scope: 'acme',
      space: 'ZMTpnApDjrK_3ur2yliIYl7YEaiqeCNr62i0NW_oJfU',
      question: 'Why?@0',
      embedding: [1, 0, 0],
      answer: 'Because.',
      sources: ['faq'],
      stamp,
      expires_at: 1924993000,
    },
    {
      pk: 'SOURCE#Q-41NHRpHfE3ehQBiMkixb2AjfT_9uszXEq7kMuEHqE',
      sk: `LINK#${stamp}`,
      entry: id,
      expires_at: 1924996600,
    },
    {
      pk: 'SOURCE#fUzlQhv8cPoD0r3rcCjhOnhxYSJz6_FdRs4WGW6lzqY',
      sk: 'INVALIDATED',
      invalidated_ms: start,
      expires_at: 1925082000,
    },
  ];
  expect(new Set(stored)).toEqual(new Set(expected.map((item) => attributeOf({ ...item, format: 1 }).M)));
  const others = [
    { provider: 'bedrock', dimensions: 256 },
    { provider: 'local', model: 'a/b', pooling: 'cls', dtype: 'q8' },
  ];
  expect(others.map((settings) => createEmbedder(settings).model)).toEqual([
    'bedrock:amazon.titan-embed-text-v2:0:256',
    'local:a/b:cls:q8',
  ]);
});

test('a hit is the nearest entry within the threshold, for one search and one read', async () => {
  await cache.put('a@0', 'A', ['s']);
  await cache.put('b@20', 'B');
  relay.reset();
  expect(await cache.get('c@8')).toMatchObject({ question: 'a@0', answer: 'A', sources: ['s'], distance: 0.009732 });
  expect(operations()).toEqual(['SearchVectors', 'GetItem']);
  expect(await Promise.all(['c@12', 'c@45', 'c@46'].map((question) => cache.answer(question)))).toEqual([
    'B',
    'B',
    undefined,
  ]);
});

test('a miss and its put embed once', async () => {
  await cache.get('a@0');
  await cache.put('a@0', 'A');
  expect([model.requests.length, operations()]).toEqual([1, ['SearchVectors', 'TransactWriteItems']]);
});

test('entries of another scope or model neither match nor crowd out', async () => {
  const other = open({ name: 'other' });
  await many(110, (n) => (n % 2 ? other.put(`${n}@0`, 'model') : cache.put(`${n}@0`, 'scope', [], { scope: 'acme' })));
  expect(await cache.answer('1@0')).toBeUndefined();
  await cache.put('a@10', 'mine');
  expect([await cache.answer('1@0'), await cache.answer('1@0', 'acme'), await other.answer('2@0')]).toEqual([
    'mine',
    'scope',
    'model',
  ]);
});

test('hits keep an entry alive, and it can be invalidated for as long as it lives', async () => {
  await cache.put('a@0', 'A', ['s']);
  for (let round = 0; round < 8; round++) {
    pass(900);
    await sweep();
    expect((await cache.get('a@1')).expiresAt.getTime()).toBe(Date.now() + 1_000_000);
  }
  expect(await cache.invalidate('s')).toBe(1);
});

test('any number of expired entries never hit, and hide no live one', async () => {
  await many(230, (n) => cache.put(`old@${n / 100}`, 'expired'));
  pass(999);
  await cache.put('new@20', 'live');
  pass(1);
  expect(await cache.answer('old@0')).toBe('live');
  expect(await cache.answer('old@-10')).toBeUndefined();
});

describe('an index that still lists a hundred removed entries', () => {
  const SearchResults = Array.from({ length: 100 }, (_, n) => ({ Item: { pk: { S: `ENTRY#${n}` } }, Score: 0 }));
  const lag = (searches) => {
    relay.intercept = ({ operation, body }) =>
      operation === 'SearchVectors' && searches-- > 0
        ? { body: { SearchResults: SearchResults.slice(0, JSON.parse(body).TopK) } }
        : undefined;
  };

  test('is waited for', async () => {
    await cache.put('a@10', 'live');
    lag(4);
    expect(await cache.answer('a@0')).toBe('live');
  });

  test('is an error in the end, and not a miss', async () => {
    lag(Infinity);
    await expect(open({ retrySeconds: 0.2 }).get('a@0')).rejects.toThrow('still lists removed entries');
  });
});

test('invalidation reaches every scope and model without a scan, and spares the rest', async () => {
  await many(5, (n) => cache.put('a@0', 'A', ['x', 's'], { scope: `tenant ${n}` }));
  await open({ name: 'other' }).put('a@0', 'A', ['s']);
  await cache.put('b@90', 'first', ['s']);
  await cache.put('b@90', 'replaced', ['x']);
  expect(await cache.invalidate('s')).toBe(6);
  expect(operations()).not.toContain('Scan');
  expect((await items()).flatMap(({ answer }) => answer?.S ?? [])).toEqual(['replaced']);
});

test('an answer whose source was invalidated while it was generated is not stored', async () => {
  const other = open();
  const readAt = new Date();
  await cache.get('a@0');
  pass(1);
  await other.invalidate('s');
  pass(1);
  expect(await cache.put('a@0', 'stale', ['x', 's'])).toBe(false);
  expect(await other.put('a@0', 'stale', ['s'], { readAt })).toBe(false);
  expect(await cache.answer('a@0')).toBeUndefined();
  expect(await cache.put('a@0', 'fresh', ['s'])).toBe(true);
  pass(2 * 86_400);
  await sweep();
  expect(await other.put('a@0', 'stale', ['s'], { readAt })).toBe(false);
});

test("a second client's miss does not make the first one's answer look fresh", async () => {
  await cache.get('a@0');
  pass(1);
  await cache.invalidate('s');
  pass(1);
  await cache.get('a@0');
  expect(await cache.put('a@0', 'stale', ['s'])).toBe(false);
  // The second client never answers, which holds the question up for two minutes.
  pass(120);
  expect(await cache.answer('a@0')).toBeUndefined();
  expect(await cache.put('a@0', 'fresh', ['s'])).toBe(true);
});

describe('races', () => {
  /** Runs `inner` whole, on another server, just before each request of `outer` in turn. */
  async function interleave(prepare, outer, inner, check) {
    const other = open({ endpoint: store.endpoint });
    for (let step = 0; ; step++) {
      pass(1);
      await prepare();
      let requests = 0;
      let between: Promise<unknown> | undefined;
      relay.intercept = async () => {
        if (requests++ === step) {
          pass(0.001);
          between = inner(other);
        }
        await between;
        return undefined;
      };
      await outer();
      relay.intercept = undefined;
      if (!between) return step;
      pass(1);
      await check();
    }
  }
  const isGone = async () => expect(await cache.answer('check@0')).toBeUndefined();
  const put = (server = cache) => server.put('a@0', 'A', ['s', 'x']);
  const aged = () => put().then(() => pass(500));

  test('an invalidation in the middle of a put', async () => {
    expect(await interleave(put, put, (other) => other.invalidate('s'), isGone)).toBe(3);
  });

  test('an invalidation in the middle of a hit, whose extension revives nothing', async () => {
    expect(
      await interleave(
        aged,
        () => cache.get('a@1'),
        (other) => other.invalidate('s'),
        isGone,
      ),
    ).toBe(5);
    expect((await items()).filter(({ format }) => !format)).toEqual([]);
  });

  test('a hit in the middle of an invalidation', async () => {
    expect(
      await interleave(
        aged,
        () => cache.invalidate('s'),
        (other) => other.get('a@1'),
        isGone,
      ),
    ).toBeGreaterThan(3);
  });

  test('a put in the middle of an invalidation leaves nothing that the next one misses', async () => {
    const check = () => cache.invalidate('s').then(isGone);
    const prepare = async () => {
      pass(10_000);
      await sweep();
      await put();
    };
    expect(await interleave(prepare, () => cache.invalidate('s'), put, check)).toBe(4);
  });

  test('a put whose answer is lost does not come back after an invalidation', async () => {
    relay.intercept = async ({ operation }, forward) => {
      if (operation !== 'TransactWriteItems') return undefined;
      relay.intercept = undefined;
      await forward();
      await open().invalidate('s');
      return { status: 500, body: {} };
    };
    await put();
    await isGone();
  });

  test('writes that meet a transaction are sent again', async () => {
    const faults = new Map([
      ['PutItem', refusal('TransactionConflictException')],
      [
        'TransactWriteItems',
        refusal('TransactionCanceledException', {
          CancellationReasons: [{ Code: 'None' }, { Code: 'TransactionConflict' }],
        }),
      ],
    ]);
    relay.intercept = ({ operation }) => {
      const fault = faults.get(operation);
      faults.delete(operation);
      return fault;
    };
    expect([await put(), faults.size, await cache.invalidate('x')]).toEqual([true, 0, 1]);
  });
});

test('an entry past the limits is refused before anything is written', async () => {
  const sources = Array.from({ length: 100 }, (_, n) => String(n));
  await expect(cache.put('a', 'A', sources)).rejects.toMatchObject({ code: '54000' });
  await expect(cache.put('a', 'A'.repeat(410_000), ['s'])).rejects.toMatchObject({ code: '54000' });
  expect(operations()).toEqual([]);
  expect(await cache.put('a', 'A'.repeat(400_000), sources.slice(1))).toBe(true);
});

test('a table that is missing, foreign or made for other vectors is named, and left alone', async () => {
  await expect(open({ dimensions: 4 }).get('a')).rejects.toThrow(
    'takes vectors of 3 dimensions, and the model gives 4',
  );
  table = 'orders';
  await expect(open().get('a')).rejects.toMatchObject({ fields: { hint: 'Run "pgspan cache create answers".' } });
  await api.createTable({
    TableName: table,
    BillingMode: 'PAY_PER_REQUEST',
    KeySchema: [{ AttributeName: 'pk', KeyType: 'HASH' }],
    AttributeDefinitions: [{ AttributeName: 'pk', AttributeType: 'S' }],
  });
  await expect(open().invalidate('s')).rejects.toThrow("not a cache's table");
  await expect(open().entries.createTable(3, context.signal)).rejects.toThrow("not a cache's table");
  expect(new Set(operations())).toEqual(new Set(['DescribeTable']));
});

test.each([
  ['EVENTUAL', 'could be lost'],
  ['STRONG', 'strongly consistent global table'],
])('a global table whose consistency is %s is refused', async (MultiRegionConsistency, problem) => {
  relay.intercept = async (_, forward) => {
    const { Table } = JSON.parse((await forward()).body);
    return { body: { Table: { ...Table, MultiRegionConsistency, Replicas: [{ RegionName: 'eu-west-1' }] } } };
  };
  await expect(open().invalidate('s')).rejects.toThrow(problem);
  expect(operations()).toEqual(['DescribeTable']);
});

test('another configuration shows its table only by name', async () => {
  const shownBy = async (pattern) => {
    const schema = { name: 'other', include: [pattern], exclude: [], tables: [], sampleSize: 1 };
    const connector = createDynamoConnector(schema, { endpoint: relay.url, region, credentials });
    onTestFinished(() => connector.close());
    return (await connector.discover(context.signal)).sources.length;
  };
  expect([await shownBy(`${table}*`), await shownBy(table)]).toEqual([0, 1]);
});
