import { DynamoDB, type SearchVectorsInput, type VectorIndex } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { credentials, region } from '../../sandbox/dynamodb/dynalite.js';
import { attributeOf, loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { startVectorDynalite, type VectorDynalite } from '../../sandbox/dynamodb/vector-dynalite.js';
import { type Relay, startRelay } from '../../sandbox/relay.js';

let store: VectorDynalite;
let relay: Relay;
let api: DynamoDB;
const TableName = 'docs';
const vector = { attribute: 'v', dimensions: 2 };

beforeAll(async () => {
  store = await startVectorDynalite();
  relay = await startRelay(store.endpoint);
  api = new DynamoDB({ endpoint: relay.url, region, credentials });
  await loadDynamo(api, {
    docs: {
      key: { id: 'S' },
      vectorIndexes: {
        cosine: vector,
        euclid: { ...vector, distance: 'EUCLIDEAN', projection: [] },
        scoped: { ...vector, distance: 'DOT_PRODUCT', hash: { tenant: 'S' }, filters: { year: 'N' } },
      },
      items: [
        { id: 'a', v: [1, 0], tenant: 't', year: 1, title: 'A' },
        { id: 'b', v: [4, 4], tenant: 't', year: 2 },
        { id: 'c', v: [-2, 0] },
        { id: 'd', tenant: 't' },
      ],
    },
  });
});

afterAll(async () => {
  api.destroy();
  await relay.close();
  await store.close();
});

const search = async (IndexName: string, more: Partial<SearchVectorsInput> = {}) =>
  (await api.searchVectors({ TableName, IndexName, SearchVector: [{ N: '1' }, { N: '0' }], TopK: 9, ...more }))
    .SearchResults ?? [];
const ranking = async (index: string, more: Partial<SearchVectorsInput> = {}) =>
  (await search(index, more)).map(({ Item, Score }) => `${Item?.id?.S} ${Score?.toFixed(2)}`);
const where = (SearchConditionExpression: string, values: object) => ({
  SearchConditionExpression,
  ExpressionAttributeValues: attributeOf(values).M,
});

test('each distance ranks as documented, and the relay counts the results', async () => {
  relay.reset();
  expect(await ranking('cosine')).toEqual(['a 0.00', 'b 0.29', 'c 2.00']);
  expect(await ranking('euclid', { TopK: 2 })).toEqual(['a 0.00', 'c 3.00']);
  expect(await ranking('scoped', where('tenant = :t', { ':t': 't' }))).toEqual(['b 4.00', 'a 1.00']);
  expect(await ranking('scoped', where('tenant = :t AND year = :y', { ':t': 't', ':y': 1 }))).toEqual(['a 1.00']);
  expect(relay.counts()).toMatchObject({ requests: 4, records: 8 });
});

test('the vector comes only on request, and what is not projected never', async () => {
  const names = async (index: string, ProjectionExpression?: string) =>
    Object.keys((await search(index, { ProjectionExpression }))[0]?.Item ?? {});
  expect(await names('cosine')).toEqual(['id', 'tenant', 'year', 'title']);
  expect(await names('euclid', 'id, title, v')).toEqual(['id', 'v']);
});

test.each([
  ['cosine', { TopK: 0 }, /TopK/],
  ['cosine', { TopK: 101 }, /TopK/],
  ['cosine', { SearchVector: [{ N: '1' }] }, /dimensions/],
  ['cosine', where('title = :t', { ':t': 'A' }), /not in the SearchSchema/],
  ['scoped', {}, /HASH/],
  ['scoped', where('tenant > :t', { ':t': 't' }), /comparator/],
  ['scoped', where('tenant IN (:t)', { ':t': 't' }), /HASH key takes one/],
  ['scoped', where('tenant = :t OR year > :y', { ':t': 't', ':y': 1 }), /HASH key takes one/],
  ['scoped', where('begins_with(tenant, :t)', { ':t': 't' }), /not allowed/],
  ['scoped', where('tenant = :t', { ':t': 1 }), /type S/],
  ['absent', {}, /specified index/],
])('a search of %s with %j is refused', async (index, more, message) => {
  await expect(search(index, more)).rejects.toMatchObject({
    name: 'ValidationException',
    message: expect.stringMatching(message),
  });
});

test('writes are checked, and reach the indexes', async () => {
  const set = (id: string, v: unknown) => ({
    TableName,
    Key: { id: { S: id } },
    UpdateExpression: 'SET v = :v',
    ExpressionAttributeValues: { ':v': attributeOf(v) },
  });
  await expect(api.updateItem(set('d', [1, 2, 3]))).rejects.toThrow(/2 numbers/);
  await expect(api.putItem({ TableName, Item: { id: { S: 'e' }, year: { S: '1' } } })).rejects.toThrow(/mismatch/);
  await api.transactWriteItems({ TransactItems: [{ Update: set('d', [0, 1]) }] });
  await api.deleteItem({ TableName, Key: { id: { S: 'b' } } });
  expect(await ranking('cosine')).toEqual(['a 0.00', 'd 1.00', 'c 2.00']);
});

test('an added index cannot be searched while it is backfilling', async () => {
  const Create: VectorIndex = {
    IndexName: 'late',
    VectorAttribute: { AttributeName: 'v' },
    Dimensions: 2,
    DistanceFunction: 'COSINE',
    Projection: { ProjectionType: 'ALL' },
  };
  const add = (index: VectorIndex) => api.updateTable({ TableName, VectorIndexUpdates: [{ Create: index }] });
  await expect(add({ ...Create, Dimensions: 3 })).rejects.toThrow(/same dimensions/);
  store.backfilling = true;
  await add(Create);
  expect((await api.describeTable({ TableName })).Table?.VectorIndexes?.at(-1)).toMatchObject({ Backfilling: true });
  await expect(search('late')).rejects.toThrow(/backfilling/);
  store.backfilling = false;
  expect(await ranking('late')).toEqual(await ranking('cosine'));
});

test('time to live is set once', async () => {
  const update = { TableName, TimeToLiveSpecification: { AttributeName: 'expires', Enabled: true } };
  await api.updateTimeToLive(update);
  expect((await api.describeTimeToLive({ TableName })).TimeToLiveDescription?.AttributeName).toBe('expires');
  await expect(api.updateTimeToLive(update)).rejects.toThrow(/already enabled/);
});
