// Copying a DynamoDB table into an OpenSearch index.
import assert from 'node:assert/strict';
import type { Client } from '@opensearch-project/opensearch';
import { shop } from '../sandbox/datasets/shop.js';
import type { SearchIndex, StoredRecord } from '../sandbox/fixture.js';
import { startWritable } from '../sandbox/pgspan.js';
import { times } from '../sandbox/random.js';
import { assertSameLines } from '../sandbox/reference/compare.js';
import { Usage } from '../sandbox/usage.js';
import type { Item } from './access.js';
import { copyByHand } from './copy-by-hand.js';
import { dynamoAccess } from './dynamodb-access.js';
import { count, table } from './markdown.js';
import { median, type Sample, timed } from './measure.js';
import { searchAccess } from './opensearch-access.js';
import { connect, sdkClients } from './parties.js';
import { cost, titles } from './report.js';
import { progress, ratio, type Section } from './section.js';
import { startStores } from './stores.js';

const fields = { orderId: 'keyword', customerId: 'keyword', amount: 'double', status: 'keyword', placedAt: 'keyword' };
const columns = Object.keys(fields);
const emptyIndex: SearchIndex = { fields, documents: [] };
const names = ['simple', 'hand'] as const;

export const copySection: Section = async ({ options, cleanup, openSearch }) => {
  const { orders } = shop({ customers: 1000, orders: options.copyRows }).dynamodb;
  // Every run fills an index of its own. Run 0 warms up.
  const runs = times(options.runs + 1, (run) => names.map((name) => ({ run, name, index: `${name}${run}` }))).flat();
  const fixture = {
    dynamodb: { orders: { ...orders, indexes: {} } },
    opensearch: Object.fromEntries(runs.map(({ index }) => [index, emptyIndex])),
  };
  const stores = await startStores(fixture, await openSearch(), options.delay, cleanup);
  const settings = { dynamodb: { tables: { orders: { columns: { placedAt: 'text' } } } } };
  const pgspan = cleanup.use(await startWritable(fixture, stores, settings));
  const connection = await connect(pgspan, cleanup);
  await connection.query('SET pgspan.atomic_writes = off; SET pgspan.max_writes = unlimited');
  const { dynamodb, opensearch } = sdkClients(stores, cleanup);

  const contenders = {
    simple: (index: string): Promise<unknown> =>
      connection.query(
        `INSERT INTO opensearch.${index} (_id, ${columns}) SELECT orderId, ${columns} FROM dynamodb.orders`,
      ),
    hand: (index: string): Promise<void> =>
      copyByHand(dynamoAccess(dynamodb, 'orders', orders, columns), opensearch, stores.prefix + index),
  };
  const usage = Usage.of(pgspan);
  const before = usage.peakMegabytes();
  const peaks: number[] = [];
  const samples = { simple: [] as Sample[], hand: [] as Sample[] };
  for (const { run, name, index } of runs) {
    progress(`${titles[name]}, run ${run}`);
    const sample = await timed(stores, () => contenders[name](index));
    if (name === 'simple') peaks.push(usage.peakMegabytes());
    if (run > 0) samples[name].push(sample);
    else await assertCopied(orders.items, opensearch, stores.prefix + index);
  }

  const [simple, hand] = [median(samples.simple), median(samples.hand)];
  const heading = ['Rows', titles.simple, titles.hand, 'Peak RSS before', 'Peak RSS after each copy'];
  const cells = [count(options.copyRows), cost(simple), cost(hand), `${before} MB`, `${peaks.join(', ')} MB`];
  return {
    figures: table(heading, [cells]),
    verdicts: [ratio('copy: pgspan ÷ hand-written', simple.milliseconds, hand.milliseconds, ['at most', 1.5])],
  };
};

async function assertCopied(items: readonly StoredRecord[], client: Client, index: string): Promise<void> {
  const copies: Item[] = [];
  await searchAccess(client, index, Infinity, columns).read({ onPage: (page) => copies.push(...page) });
  const line = (id: unknown, record: Item): string => JSON.stringify([id, ...columns.map((name) => record[name])]);
  assert.equal(copies.length, items.length);
  assertSameLines(
    copies.map((copy) => line(copy._id, copy)),
    items.map((item) => line(item.orderId, item)),
    false,
  );
}
