import { UpdateTableCommand } from '@aws-sdk/client-dynamodb';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Predicate } from '../../../catalog/predicate.js';
import type { Source } from '../../../catalog/source.js';
import type { NearestRequest, VectorSearch } from '../../../catalog/vectors.js';
import { invalid } from '../../../sandbox/dynamodb/dynamo-calls.js';
import { attributeOf, loadDynamo } from '../../../sandbox/dynamodb/load-dynamodb.js';
import { startVectorDynalite, type VectorDynalite } from '../../../sandbox/dynamodb/vector-dynalite.js';
import {
  column,
  compare,
  is,
  lookUp,
  numeric,
  or,
  read,
  recorder,
  request,
  Store,
  signal,
  text,
  times,
} from './harness.js';
import { change, commit, insert } from './write-harness.js';

const store = new Store(startVectorDynalite);
const plane = { attribute: 'v', dimensions: 2 };
let docs: Source;

beforeAll(async () => {
  await loadDynamo(store.dynalite.client, {
    docs: {
      key: { id: 'S', n: 'N' },
      vectorIndexes: {
        cosine: { ...plane, filters: { year: 'N' } },
        euclid: { ...plane, distance: 'EUCLIDEAN', projection: [] },
        product: { ...plane, distance: 'DOT_PRODUCT', hash: { tenant: 'S' } },
      },
      items: [
        { id: 'a', n: 1, v: [1, 0], tenant: 't', year: 1, title: 'A' },
        { id: 'b', n: 2, v: [4, 4], tenant: 't', year: 2, title: 'B' },
        { id: 'c', n: 3, v: [-2, 0], tenant: 'u', year: 2 },
        { id: 'd', n: 4, v: [0, 0.1] },
        { id: 'e', n: 5, tenant: 't' },
      ],
    },
    app: {
      key: { pk: 'S', sk: 'S' },
      vectorIndexes: { all: { ...plane, distance: 'EUCLIDEAN' }, own: { ...plane, hash: { pk: 'S' } } },
      items: [
        ...times(9, (n) => ({ pk: `USER#${n % 3}`, sk: `NOTE#${n}`, v: [1, n] })),
        ...times(9, (n) => ({ pk: `USER#${n % 3}`, sk: `PHOTO#${n}`, v: [1, 20 + n] })),
        { pk: 'USER#0', sk: 'PROFILE', nick: 'zero' },
      ],
    },
  });
  docs = await store.open('docs');
});

const near = (more: Partial<NearestRequest> = {}): NearestRequest => ({
  columns: ['id'],
  filter: [],
  column: 'v',
  vector: [1, 0],
  distance: 'cosine',
  ...more,
});
const planOf = (source: Source, more: Partial<NearestRequest>, consistentRead = false) =>
  source.vectors?.plan(near(more), 3, consistentRead);
const typeOf = (source: Source, name: string) => source.table.columns.find((each) => each.name === name);

async function find(source: Source, more: Partial<NearestRequest>, count = 3) {
  const result = recorder();
  const found = await (source.vectors as VectorSearch).find(near(more), count, result.context);
  const ranking = found.rows.map((row, at) => `${row.join('|')} ${found.distances[at]?.toFixed(2)}`);
  return { ...found, ranking, usage: result.usage, operations: result.operations };
}

describe('a vector column', () => {
  test('has the dimensions of its index, and is read on every path', async () => {
    expect(typeOf(docs, 'v')).toMatchObject({ type: 'vector', dimensions: 2 });
    expect(docs.vectors?.distances('v')).toEqual(['cosine', 'l2', 'inner product']);
    expect((await read(docs, request(['v']))).lines).toEqual(['[-2,0]', '[0,0.1]', '[1,0]', '[4,4]', 'null']);
    expect((await lookUp(docs, { ...request(['v']), keyFields: [text('id')] }, [[['b']]])).lines).toEqual(['[4,4]']);
  });

  test('is sent in no comparison', () => {
    const equal = is({ column: 'v', path: [], type: 'vector' }, '[1,0]');
    expect(docs.planScan(request(['id'], [equal]), false).verdicts).toMatchObject([{ trust: 'local' }]);
  });

  test('can be declared without an index, and names what does not fit', async () => {
    const values = { fits: ['1', 2], short: [1], set: new Set([1, 2]), huge: [1e39, 0] };
    const items = Object.entries(values).map(([id, v]) => ({ id, v }));
    await loadDynamo(store.dynalite.client, { plain: { key: { id: 'S' }, items } });
    const source = await store.open('plain', { columns: [column('v', 'vector', { dimensions: 2 })] });
    const get = (id: string) => read(source, request(['v'], [is(text('id'), id)]));
    expect(source.vectors).toBeUndefined();
    expect((await get('fits')).lines).toEqual(['[1,2]']);
    await expect(get('short')).rejects.toThrow(/"short".* 1 dimensions/);
    await expect(get('set')).rejects.toThrow(/no order/);
    await expect(get('huge')).rejects.toThrow(/does not fit/);
  });

  test('is written as a list of numbers', async () => {
    const source = await store.open('docs', { columns: [column('v', 'vector')] });
    await commit(insert(source, { id: 'w', n: '9', v: '[1e-07,-9]' }));
    expect((await find(docs, { vector: [0, -1] }, 1)).ranking).toEqual(['w 0.00']);
    await commit(change(source, ['w', '9'], { v: '[0.1,-3]' }));
    expect((await read(docs, request(['v'], [is(text('id'), 'w')]))).lines).toEqual(['[0.1,-3]']);
    await expect(commit(change(source, ['w', '9'], { v: '[1]' }))).rejects.toThrow(/list of 2 numbers/);
    await expect(commit(change(source, ['w', '9'], { tenant: '' }))).rejects.toThrow(/empty/);
    await commit(change(source, ['w', '9'], {}, { kind: 'delete' }));
  });
});

describe('a search', () => {
  test("gives pgvector's distances, the ids of other reads, and its cost", async () => {
    const cosine = await find(docs, {});
    expect(cosine.ranking).toEqual(['a 0.00', 'b 0.29', 'd 1.00']);
    expect(cosine.usage).toMatchObject([{ operation: 'SearchVectors', records: 3, readUnits: expect.closeTo(0.015) }]);
    expect(cosine.ids[0]).toBe((await read(docs, request([], [is(text('id'), 'a')], { identify: true }))).ids[0]);
    expect((await find(docs, { distance: 'l2' })).ranking).toEqual(['a 0.00', 'd 1.00', 'c 3.00']);
    const filter = [is(text('tenant'), 't')];
    expect((await find(docs, { distance: 'inner product', filter })).ranking).toEqual(['b -4.00', 'a -1.00']);
  });

  test('goes to the table only for what the index cannot give', async () => {
    const both = ['SearchVectors', 'BatchGetItem'];
    expect(await find(docs, { columns: ['title', 'v'] }, 1)).toMatchObject({ operations: ['SearchVectors'] });
    expect(await find(docs, { columns: ['title'], distance: 'l2' })).toMatchObject({
      ranking: ['A 0.00', ' 1.00', ' 3.00'],
      operations: both,
    });
    expect(await find(docs, { columns: ['v', '_extra'] }, 1)).toMatchObject({
      rows: [['[1,0]', null]],
      operations: both,
    });
    const source = await store.open('docs', { columns: [column('y', 'numeric', { path: ['v', 1] })] });
    expect((await find(source, { columns: ['y'], vector: [0, 1] }, 1)).rows).toEqual([['0.1']]);
  });

  test('applies an equality on an inline filter, and no condition that could lose a row', async () => {
    const [year, title] = [is(numeric('year'), '2'), is(text('title'), 'A')];
    expect((await find(docs, { filter: [year] })).ranking).toEqual(['b 0.29', 'c 2.00']);
    expect(planOf(docs, { filter: [year, title] })).toMatchObject({
      verdicts: [{ trust: 'exact' }, { trust: 'local' }],
    });
    expect((await find(docs, { filter: [or(year, title)] })).ranking).toEqual(['a 0.00', 'b 0.29', 'd 1.00']);
  });

  const year = numeric('year');
  test.each<[string, Predicate, string]>([
    ['IN', is(year, '1', '2'), 'abc'],
    ['OR', or(is(year, '0'), compare(year, '>=', '2')), 'bc'],
    ['NOT', { kind: 'in', field: year, values: ['1'], negated: true }, 'bc'],
    ['a range', compare(year, '<', '2'), 'a'],
    ['a bound that a double would round', compare(year, '<', '1.00000000000000001'), 'a'],
    ['IS NULL', { kind: 'null', field: year, negated: false }, 'd'],
  ])('applies %s in one request', async (_, predicate, ids) => {
    const { rows, usage } = await find(docs, { filter: [predicate] });
    expect([rows.join(''), usage.map(({ records }) => records)]).toEqual([ids, [ids.length]]);
    expect(planOf(docs, { filter: [predicate] })).toMatchObject({ verdicts: [{ trust: 'exact' }] });
  });

  test('falls back to equalities where DynamoDB takes nothing else, and asks no more', async () => {
    const source = await store.open('docs');
    store.relay.intercept = ({ body }) =>
      /"SearchConditionExpression":"[^"]*>/.test(body)
        ? invalid('Invalid comparator used in SearchConditionExpression')
        : undefined;
    for (let round = 0; round < 2; round++) {
      expect((await find(source, { filter: [compare(year, '>', '1')] }, 2)).ranking).toEqual(['b 0.29', 'c 2.00']);
    }
    expect(store.relay.log.filter(({ status }) => status === 400)).toHaveLength(1);
  });

  test('waits for the search endpoint to hear of an index that is active', async () => {
    let refusals = 2;
    store.relay.intercept = ({ operation }) =>
      operation === 'SearchVectors' && refusals-- > 0
        ? invalid('The table does not have the specified index: cosine')
        : undefined;
    expect((await find(docs, {}, 1)).ranking).toEqual(['a 0.00']);
    expect(refusals).toBe(-1);
  });

  test('says why no index can serve', async () => {
    const obstacle = (words: string) => ({ obstacle: expect.stringContaining(words) });
    const filters: Predicate[][] = [[], [is(text('tenant'), 't', 'u')], [is(text('tenant'), '')]];
    for (const filter of filters) {
      expect(planOf(docs, { distance: 'inner product', filter })).toEqual(obstacle('needs "tenant"'));
    }
    expect(planOf(docs, {}, true)).toEqual(obstacle('consistent'));
    expect(planOf(await store.open('app'), { columns: [], distance: 'inner product' })).toEqual(
      obstacle('no vector index'),
    );
  });

  test('of an entity looks past the items of others, and takes its parts for the search schema', async () => {
    const photos = await store.open('photos', { source: 'app', keys: { pk: 'USER#{user}', sk: 'PHOTO#{photo}' } });
    const wanted = { columns: ['photo'], distance: 'l2' } as const;
    expect((await find(photos, wanted, 2)).ranking).toEqual(['0 20.00', '1 21.00']);
    const own = await find(photos, { ...wanted, distance: 'cosine', filter: [is(text('user'), '1')] }, 9);
    expect(own).toMatchObject({ rows: [['1'], ['4'], ['7']], operations: ['SearchVectors'] });
    const users = await store.open('users', { source: 'app', keys: { pk: 'USER#{user}', sk: 'PROFILE' } });
    expect(typeOf(users, 'v')).toBeUndefined();
  });

  test('takes a part for an attribute of the same name only if a pattern says that they are equal', async () => {
    const search = async (keys: Record<string, string>) =>
      planOf(await store.open('own', { source: 'docs', keys }), {
        distance: 'inner product',
        filter: [is(text('tenant'), 't')],
      });
    expect(await search({ id: '{tenant}' })).toHaveProperty('obstacle');
    expect(await search({ tenant: '{tenant}' })).toMatchObject({ verdicts: [{ trust: 'exact' }] });
  });
});

test('an index that is added later retypes its column, and is not used while it lacks items or once it is gone', async () => {
  const stand = store.dynalite as VectorDynalite;
  await loadDynamo(stand.client, { late: { key: { id: 'S' }, items: [{ id: 'a', v: [1, 0] }] } });
  await store.put('late', [{ id: 'b', w: attributeOf(['1', '0']) }]);
  const connector = store.connect({ include: ['late'] });
  await connector.discover(signal);
  stand.backfilling = true;
  for (const AttributeName of ['v', 'w']) {
    const Create = {
      IndexName: `on_${AttributeName}`,
      VectorAttribute: { AttributeName },
      Dimensions: 2,
      DistanceFunction: 'COSINE',
      Projection: { ProjectionType: 'ALL' },
    } as const;
    await stand.client.send(new UpdateTableCommand({ TableName: 'late', VectorIndexUpdates: [{ Create }] }));
  }
  expect(planOf(await store.open('late'), {})).toEqual({ obstacle: 'the vector index on_v is still being built' });
  stand.backfilling = false;
  const refreshed = (await connector.discover(signal)).sources[0] as Source;
  expect((await find(refreshed, {})).ranking).toEqual(['a 0.00']);
  const restarted = await store.open('late');
  expect((await find(restarted, {})).ranking).toEqual(['a 0.00']);
  expect(planOf(restarted, { column: 'w' })).toEqual({ obstacle: expect.stringContaining('lacks items') });
  await stand.client.send(
    new UpdateTableCommand({ TableName: 'late', VectorIndexUpdates: [{ Delete: { IndexName: 'on_v' } }] }),
  );
  await expect(find(restarted, {})).rejects.toMatchObject({ code: '40001' });
});

test('the diagnosis tries SearchVectors on each index', async () => {
  const searches = async () =>
    (await store.connect({ include: ['docs'] }).diagnose(signal)).filter(({ subject }) => subject.includes('Search'));
  expect(await searches()).toMatchObject(
    ['cosine', 'euclid', 'product'].map((name) => ({
      problem: undefined,
      needs: { action: 'dynamodb:SearchVectors', resource: expect.stringContaining(`table/docs/index/${name}`) },
    })),
  );
  store.refuse('AccessDeniedException', (operation) => operation === 'SearchVectors');
  expect((await searches()).map(({ problem }) => problem?.code)).toEqual(times(3, () => '42501'));
});
