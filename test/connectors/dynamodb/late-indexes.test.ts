// An index that is added to a table leaves out the items whose values do not fit its key. dynalite cannot add one, so
// the relay serves it from a twin of the table that lacks those items.
import { type AttributeValue, ScanCommand } from '@aws-sdk/client-dynamodb';
import { beforeAll, expect, test } from 'vitest';
import type { Connector } from '../../../catalog/connector.js';
import type { Source } from '../../../catalog/source.js';
import type { DynamoConnection } from '../../../connectors/dynamodb/index.js';
import { senderFor } from '../../../sandbox/dynamodb/dynamo-calls.js';
import { count, is, numeric, read, request, Store, signal, text, times } from './harness.js';

const store = new Store();
const items = times(300, (n) => ({ id: `i${n}`, code: `${n}`, n }));
const seven = request(['id'], [is(text('code'), '7')]);
const sparse = { table: 301, index: 300 };
const misfits: Record<string, AttributeValue> = {
  number: { N: '7' },
  list: { L: [{ S: '7' }] },
  empty: { S: '' },
  long: { S: '😀'.repeat(513) },
};

beforeAll(async () => {
  await store.create('twin', { key: ['id:S'], global: { byCode: ['code:S'] } }, items);
  await store.create('clean', { key: ['id:S'] }, [...items, { id: 'none', code: null }]);
  for (const [name, code] of Object.entries(misfits)) {
    await store.create(name, { key: ['id:S'] }, [...items, { id: 'old', code }]);
  }
});

function addIndex(counts: { table: number; index: number }, more: object = {}, table: object = {}) {
  store.relay.intercept = async (sent) => {
    const input = JSON.parse(sent.body);
    if (sent.operation !== 'DescribeTable' && !input.IndexName) return undefined;
    const reply = await senderFor(store.dynalite.endpoint, sent)(sent.operation, { ...input, TableName: 'twin' });
    if (input.IndexName) return reply;
    const { Table } = JSON.parse(JSON.stringify(reply.body));
    Object.assign(Table.GlobalSecondaryIndexes[0], { IndexStatus: 'ACTIVE', ItemCount: counts.index }, more);
    return { body: { Table: { ...Table, ItemCount: counts.table, ...table } } };
  };
}

const connect = (name: string, sampleSize = 2, connection: DynamoConnection = {}) =>
  store.connect({ include: [name], sampleSize }, connection);
const discover = async (connector: Connector) => (await connector.discover(signal)).sources[0] as Source;
const pathOf = (source: Source) => source.planScan(seven, false).path;
const byIndex = 'Query on index byCode';
const leaky = 'Scan, as items are missing from index byCode';
const verifying = 'Scan, verifying index byCode (not in complete_indexes)';

test('an item that the index and the sample both lack is found, then and later', async () => {
  addIndex(sparse);
  const connector = connect('number');
  const source = await discover(connector);
  expect(source.lookups?.plan({ ...request(['id']), keyFields: [text('code')] }, 1, false)).toBeUndefined();
  expect(pathOf(source)).toBe(verifying);
  expect((await read(source, seven)).lines).toEqual(['i7', 'old']);
  for (const later of [source, await discover(connector)]) {
    expect(await read(later, seven)).toMatchObject({ lines: ['i7', 'old'], plan: { path: leaky } });
  }
});

test.each(Object.keys(misfits))('a scan for other items notices the %s', async (name) => {
  addIndex(sparse);
  const source = await discover(connect(name));
  expect(pathOf(source)).toBe(verifying);
  expect((await read(source, request(['id'], [is(numeric('n'), '1')]))).lines).toEqual(['i1']);
  expect(pathOf(source)).toBe(leaky);
});

test('one whole scan proves an index for good, and no part of one does', async () => {
  addIndex(sparse);
  const connector = connect('clean');
  const source = await discover(connector);
  await read(source, request(['id']), {}, 5);
  await read(source, request(['id'], [], { slice: { index: 0, count: 2 } }));
  await count(source, []);
  const meanwhile = await discover(connector);
  expect(pathOf(meanwhile)).toBe(verifying);
  expect(await read(source, seven)).toMatchObject({ lines: ['i7'], records: 301 });
  for (const later of [source, meanwhile, await discover(connector)]) {
    expect(await read(later, seven)).toMatchObject({ lines: ['i7'], records: 1 });
  }
});

test('no scan is needed if the counts agree, or the index is declared complete', async () => {
  addIndex({ table: 300, index: 300 });
  expect(pathOf(await discover(connect('clean')))).toBe(byIndex);
  addIndex(sparse);
  expect(pathOf(await discover(connect('clean', 2, { completeIndexes: ['clean/*'] })))).toBe(byIndex);
  expect(pathOf(await discover(connect('clean', 2, { completeIndexes: ['other/*'] })))).toBe(verifying);
});

test('without counts, an index is doubted if it is known to have come later', async () => {
  const uncounted = { table: 0, index: 0 };
  const connector = connect('clean');
  addIndex(uncounted, {}, { GlobalSecondaryIndexes: undefined });
  await discover(connector);
  addIndex(uncounted);
  expect(pathOf(await discover(connector))).toBe(verifying);
  expect(pathOf(await discover(connector))).toBe(verifying);
  addIndex(uncounted, { Backfilling: false });
  expect(pathOf(await discover(connect('clean')))).toBe(verifying);
});

test('on AWS, counts of 0 are no reason to trust an index', async () => {
  addIndex({ table: 0, index: 0 }, {}, { TableArn: 'arn:aws:dynamodb:eu-west-1:123456789012:table/number' });
  expect((await read(await discover(connect('number')), seven)).lines).toEqual(['i7', 'old']);
});

test('a table that is made again has to earn the trust again', async () => {
  addIndex({ table: 300, index: 300 });
  const connector = connect('number');
  expect(pathOf(await discover(connector))).toBe(byIndex);
  addIndex(sparse, {}, { TableId: 'restored' });
  expect((await read(await discover(connector), seven)).lines).toEqual(['i7', 'old']);
});

test('an index that is made again between two refreshes has to earn the trust again', async () => {
  addIndex({ table: 300, index: 300 });
  const connector = connect('number');
  const source = await discover(connector);
  addIndex({ table: 301, index: 0 });
  await expect(read(source, seven)).rejects.toMatchObject({ code: '40001' });
  addIndex(sparse);
  expect((await read(await discover(connector), seven)).lines).toEqual(['i7', 'old']);
});

test('an item that a trusted index turns out to lack fails the read that meets it, and ends the trust', async () => {
  addIndex({ table: 300, index: 300 });
  const connector = connect('number');
  const source = await discover(connector);
  await expect(read(source, request(['code']))).rejects.toThrow(/"old": it lacks fitting keys for the index "byCode"/);
  await expect(read(source, seven)).rejects.toMatchObject({ code: '40001' });
  await expect(count(source, seven.filter)).rejects.toMatchObject({ code: '40001' });
  expect(await read(await discover(connector), seven)).toMatchObject({ lines: ['i7', 'old'], plan: { path: leaky } });
});

test('an index is verified again once the item that it lacked is repaired', async () => {
  await store.create('repaired', { key: ['id:S'] }, [...items, { id: 'old', code: 7 }]);
  addIndex(sparse);
  const connector = connect('repaired');
  await read(await discover(connector), seven);
  expect(pathOf(await discover(connector))).toBe(leaky);
  await store.put('repaired', [{ id: 'old' }]);
  const source = await discover(connector);
  await read(source, seven);
  expect(pathOf(source)).toBe(byIndex);
});

test.each([
  ['clean', byIndex],
  ['number', leaky],
])('scans of %s that stop at a LIMIT settle the index in the end, for one more pass', async (name, path) => {
  addIndex(sparse);
  const source = await discover(connect(name));
  const { Items } = await store.dynalite.client.send(new ScanCommand({ TableName: name, Limit: 30 }));
  const { id, code } = Items.findLast(({ code }) => code.S);
  const first = request(['id'], [is(text('code'), code.S)], { expectedRows: 1 });
  let records = 0;
  while (pathOf(source) === verifying && records < 1000) {
    const result = await read(source, first, {}, 1);
    expect(result).toMatchObject({ lines: [id.S], more: true });
    records += result.records;
  }
  expect(pathOf(source)).toBe(path);
  expect(records).toBeLessThan(2 * 301 + 110);
});

test("a count by an index's key reads the rows once, which verifies the index", async () => {
  await store.create('inverted', { key: ['id:S', 'code:S'], global: { byCode: ['code:S', 'id:S'] } }, items);
  store.relay.intercept = async (sent) => {
    if (sent.operation !== 'DescribeTable') return undefined;
    const { body } = await senderFor(store.dynalite.endpoint, sent)(sent.operation, JSON.parse(sent.body));
    return { body: { Table: { ...body.Table, ItemCount: 300 } } };
  };
  const source = await discover(connect('inverted'));
  expect([await count(source, seven.filter), await count(source, [])]).toEqual([undefined, 300]);
  await read(source, seven);
  store.relay.reset();
  expect([await count(source, seven.filter), store.relay.counts().records]).toEqual([1, 1]);
});

test('discovery reads all of a small table to settle its index, once', async () => {
  addIndex({ table: 0, index: 0 });
  expect(pathOf(await discover(connect('number', 100)))).toBe(leaky);
  addIndex(sparse);
  const connector = connect('clean', 100);
  expect(pathOf(await discover(connector))).toBe(byIndex);
  store.relay.reset();
  expect(pathOf(await discover(connector))).toBe(byIndex);
  expect(store.relay.counts().records).toBeLessThan(120);
});
