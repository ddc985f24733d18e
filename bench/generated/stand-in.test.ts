import { BatchGetItemCommand, type DynamoDBClient, paginateScan } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { dynamoClient, startDynalite } from '../../sandbox/dynamodb/dynalite.js';
import { loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { listenOnLoopback } from '../../sandbox/loopback.js';
import { times } from '../../sandbox/random.js';
import { assertRows, columnsOf } from './answers.js';
import { StandIn } from './stand-in.js';
import { itemOf, keyOf, type TableSpec } from './tables.js';

const orders: TableSpec = { name: 'orders', kind: 'orders', items: 900, customers: 50, noteBytes: 1380, seed: 1 };
const specs: TableSpec[] = [
  orders,
  { name: 'wide', kind: 'wide', items: 30, attributes: 100, seed: 1 },
  { name: 'nested', kind: 'nested', items: 30, depth: 30, seed: 1 },
];
const cleanup = new Cleanup();
let standIn: DynamoDBClient;
let dynalite: DynamoDBClient;

beforeAll(async () => {
  dynalite = cleanup.use(await startDynalite()).client;
  const tables = specs.map((spec) => [spec.name, { key: { id: 'S' }, items: times(spec.items, itemOf(spec)) }]);
  await loadDynamo(dynalite, Object.fromEntries(tables));
  standIn = dynamoClient(`http://127.0.0.1:${await listenOnLoopback(cleanup.use(new StandIn(specs, 0).server))}`);
  cleanup.defer(() => standIn.destroy());
});
afterAll(() => cleanup.run());

const byKey = (items = []) => items.toSorted((a, b) => a.id.S.localeCompare(b.id.S));

async function scan(client, input, TotalSegments = 1) {
  const pages = [];
  for (let Segment = 0; Segment < TotalSegments; Segment++) {
    for await (const page of paginateScan({ client }, { ...input, Segment, TotalSegments })) pages.push(page.Items);
  }
  return pages;
}

test.each(specs)('the segments of $name hold the items that dynalite holds', async ({ name: TableName }) => {
  const [ours, theirs] = [await scan(standIn, { TableName, Limit: 10 }, 7), await scan(dynalite, { TableName })];
  expect(byKey(ours.flat())).toEqual(byKey(theirs.flat()));
});

test('a page ends about where that of dynalite does, whatever is projected', async () => {
  const input = { TableName: 'orders', ProjectionExpression: '#0', ExpressionAttributeNames: { '#0': 'id' } };
  const [ours, theirs] = [await scan(standIn, input), await scan(dynalite, input)];
  expect(byKey(ours.flat())).toEqual(byKey(theirs.flat()));
  expect(ours[0].length / theirs[0].length).toBeCloseTo(1, 1);
});

test('a batch leaves out the keys that no item has', async () => {
  const Keys = [keyOf(0), keyOf(899), keyOf(900), 'k1', 'other'].map((S) => ({ id: { S } }));
  const input = { RequestItems: { orders: { Keys, ProjectionExpression: 'id, amount' } } };
  const get = async (client) => byKey((await client.send(new BatchGetItemCommand(input))).Responses.orders);
  expect(await get(standIn)).toHaveLength(2);
  expect(await get(standIn)).toEqual(await get(dynalite));
});

test('a filter is refused, not ignored', async () => {
  const input = { TableName: 'orders', FilterExpression: 'attribute_exists(amount)' };
  await expect(scan(standIn, input)).rejects.toThrow('no filters');
});

test('the check of an answer notices a missing, a repeated and an altered row', () => {
  const rowAt = columnsOf(orders, ['id', 'amount']);
  const [first, second] = times(2, rowAt);
  assertRows([second, first], 2, rowAt);
  for (const wrong of [[first], [first, first], [first, [second[0], 0]]]) {
    expect(() => assertRows(wrong, 2, rowAt)).toThrow();
  }
});
