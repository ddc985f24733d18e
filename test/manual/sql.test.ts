import { parse, scan } from 'libpg-query';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { Cleanup } from '../../sandbox/cleanup.js';
import { shop } from '../../sandbox/datasets/shop.js';
import { loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { startVectorDynalite } from '../../sandbox/dynamodb/vector-dynalite.js';
import { loadOpenSearch } from '../../sandbox/opensearch/load-opensearch.js';
import { builtCli, configFor, type RunningPgspan, startPgspan, uniquePrefix } from '../../sandbox/pgspan.js';
import { apiKey, startOpenAi } from '../cache/stand-ins.js';
import { run } from '../clients/programs.js';
import { knnField } from '../search/support.js';
import { openSearchUrl } from '../support/opensearch.js';
import { examplesIn, isForPostgresFdw } from './examples.js';

const { dynamodb, opensearch } = shop({ customers: 200, orders: 300, ordersWithLines: 10 });
const copyOfOrders = {
  fields: { orderId: 'keyword', customerId: 'keyword', amount: 'double', status: 'keyword', placedAt: 'keyword' },
  documents: [],
};

const products = {
  fields: { name: 'text', embedding: { ...knnField, dimension: 3 } },
  settings: { knn: true },
  documents: [{ name: 'Red boots', embedding: [1, 0, 0] }],
};

/** The shop, and the other tables that the manual names. */
const fixture = {
  dynamodb: {
    ...dynamodb,
    inventory: { key: { sku: 'S' }, items: [{ sku: '1', inStock: true }] },
    products: {
      key: { sku: 'S' },
      vectorIndexes: { byLooks: { attribute: 'embedding', dimensions: 3 } },
      items: [{ sku: '1', category: 'shoes', embedding: [1, 0, 0] }],
    },
    knowledge: {
      key: { id: 'S' },
      vectorIndexes: { byMeaning: { attribute: 'embedding', dimensions: 3 } },
      items: [{ id: 'returns', body: 'Items can be returned within 30 days.', embedding: [1, 0, 0] }],
    },
  },
  opensearch: { ...opensearch, products, orders: copyOfOrders, copy: copyOfOrders },
};

/** The values of $1, $2 and so on in each page. */
const parameters = {
  'docs/search.md': ['boots'],
  'docs/embeddings.md': ['refunds', 'Refunds take five days.'],
};

/** test/search/neural-search.test.ts has the server for that. */
const needsNeuralSearch = ({ text }) => text.includes('{"hybrid":');

const examples = examplesIn('sql').filter((example) => !isForPostgresFdw(example) && !needsNeuralSearch(example));
const cleanup = new Cleanup();
let pgspan: RunningPgspan;

/** A key of the configuration, as the page itself declares it. */
function declaredIn(page, key) {
  const { text } = examplesIn('yaml').find((example) => example.page === page && example.text.includes(`${key}:`));
  return { [key]: parseYaml(text)[key] };
}

beforeAll(async () => {
  const store = cleanup.use(await startVectorDynalite());
  const model = cleanup.use(await startOpenAi());
  const prefix = uniquePrefix('manual');
  await loadDynamo(store.client, fixture.dynamodb);
  cleanup.defer(await loadOpenSearch(openSearchUrl(), prefix, fixture.opensearch));
  pgspan = cleanup.use(
    await startPgspan({
      ...configFor(fixture, { dynamodb: store.endpoint, opensearch: openSearchUrl(), prefix }),
      server: { workers: 2, allow_writes: true },
      embedding: { provider: 'openai', url: `${model.url}/v1`, model: 'stand-in', api_key: apiKey },
      ...declaredIn('docs/cache.md', 'caches'),
      ...declaredIn('docs/dashboards.md', 'materialized_views'),
    }),
  );
  await run(process.execPath, [builtCli, 'cache', 'create', '--config', pgspan.configFile]);
});
afterAll(() => cleanup.run());

async function statementsOf(sql) {
  const { stmts } = await parse(sql);
  return stmts.map(({ stmt_location: start = 0, stmt_len: length }) =>
    Buffer.from(sql).toString('utf8', start, length ? start + length : undefined),
  );
}

test.each(examples)('the SQL at $page:$line runs', async ({ page, text }) => {
  const client = await pgspan.connect();
  onTestFinished(() => client.end());
  const statements = await statementsOf(text);
  expect(statements).not.toEqual([]);
  for (const statement of statements) {
    const { tokens } = await scan(statement);
    const count = Math.max(0, ...tokens.map((token) => Number(/^\$(\d+)$/.exec(token.text)?.[1] ?? 0)));
    await expect(client.query(statement, parameters[page]?.slice(0, count)), statement).resolves.toBeDefined();
  }
});
