import { expect, test } from 'vitest';
import { typeName } from '../../../catalog/quoting.js';
import type { Distance } from '../../../catalog/read.js';
import type { Source } from '../../../catalog/source.js';
import type { NearestRequest } from '../../../catalog/vectors.js';
import { insert, update } from './changes.js';
import {
  call,
  field,
  isNull,
  like,
  load,
  lookUp,
  metered,
  never,
  oneOf,
  readAll,
  requestFor,
  useCluster,
  valuesOf,
} from './harness.js';

const cluster = useCluster();

function knn(space_type = 'l2', more = {}) {
  return { type: 'knn_vector', dimension: 2, method: { name: 'hnsw', engine: 'lucene', space_type }, ...more };
}

function create(properties: object, documents: Record<string, unknown>[] = [], settings = {}) {
  return cluster.create({ properties }, documents, { knn: true, ...settings });
}

async function aliasOf(...indices: string[]) {
  const alias = cluster.newName();
  await call('POST', '_aliases', { actions: [{ add: { indices, alias } }] });
  return cluster.open(alias);
}

const typesOf = ({ table }: Source) => Object.fromEntries(table.columns.map((each) => [each.name, typeName(each)]));

function near(request: Partial<NearestRequest> = {}): NearestRequest {
  return { column: 'v', vector: [1, 0], distance: 'l2', columns: ['_id'], filter: [], ...request };
}

async function find(source: Source, request: Partial<NearestRequest>, count: number) {
  const meter = metered();
  const found = await source.vectors?.find(near(request), count, meter.context);
  return { ...meter, ...found, firsts: found?.rows.map(([first]) => first) };
}

test.each([true, false])('vectors are read on every path, with derived source %s', async (derived) => {
  const properties = {
    v: knn(),
    same: { type: 'alias', path: 'v' },
    bytes: knn('l2', { data_type: 'byte' }),
    bits: knn('hamming', { data_type: 'binary', dimension: 16 }),
    photo: { properties: { v: knn() } },
    parts: { type: 'nested', properties: { v: knn() } },
  };
  const documents = [
    {
      v: [0.1, 2],
      bytes: [-3, 4],
      bits: [-1, 5],
      photo: { v: [0.5, 0.25] },
      parts: [{ v: [0.5, 1.5] }, { v: [2.5, 3.5] }],
    },
    { v: ['0.5', '3'] },
    { v: null },
  ];
  const name = await create(properties, documents, { 'knn.derived_source.enabled': derived });
  const source = await cluster.open(name, { flatten: true });
  const vector = 'vector(2)';
  expect(typesOf(source)).toMatchObject({ v: vector, same: vector, bytes: vector, photo_v: vector });
  expect(typesOf(source)).toMatchObject({ bits: 'smallint[]', parts: 'jsonb' });
  expect(typesOf(source)).not.toHaveProperty('parts_v');
  expect(await valuesOf(source, 'same')).toEqual(['[0.1,2]', '[0.5,3]', null]);

  const columns = ['v', 'bytes', 'bits', 'photo_v', 'parts'];
  const row = ['[0.1,2]', '[-3,4]', '{"-1","5"}', '[0.5,0.25]', '[{"v":[0.5,1.5]},{"v":[2.5,3.5]}]'];
  expect((await readAll(source, { columns, filter: [oneOf(field('_id'), '1')] })).rows).toEqual([row]);
  expect((await lookUp(source, [field('_id')], [[['1']]], { columns })).rows).toEqual([row]);
  for (const column of ['v', 'same', 'bytes', 'photo_v']) {
    expect((await find(source, { column, columns }, 1)).rows).toEqual([row]);
  }

  const filter = [oneOf(field('v', 'vector'), '[0.1,2]'), isNull(field('v', 'vector'))];
  expect(source.planScan(requestFor({ filter }), false).verdicts).toMatchObject([
    { trust: 'local' },
    { trust: 'local' },
  ]);
  expect(source.aggregates?.plan({ filter: [], groups: [{ column: 'v' }], measures: [] }, false)).toBeUndefined();
});

test.each<[string, Distance, string[], number[]]>([
  ['l2', 'l2', ['2', '3', '1'], [Math.SQRT2, 3, Math.sqrt(20)]],
  ['cosinesimil', 'cosine', ['1', '2', '3'], [0.4, 1, 2]],
  ['innerproduct', 'inner product', ['1', '2', '3'], [-3, 0, 2]],
])('the space type %s gives the distances of pgvector', async (space, distance, order, distances) => {
  const documents = [{ v: [3, 4] }, { v: [0, 1] }, { v: [-2, 0] }, {}];
  const source = await cluster.open(await create({ v: knn(space) }, documents, { number_of_shards: 2 }));
  expect(source.vectors?.distances('v')).toEqual([distance]);
  const found = await find(source, { distance }, 10);
  expect([found.firsts, found.operations()]).toEqual([order, ['Search']]);
  expect(found.distances).toEqual(distances.map((each) => expect.closeTo(each, 6)));
  expect((await readAll(source, { identify: true })).ids).toEqual(expect.arrayContaining([...(found.ids ?? [])]));
});

test('a filter applies inside the search, so that far rows are found and only they are read', async () => {
  const documents = Array.from({ length: 400 }, (_, n) => ({ v: [n, 0], tier: n > 390 ? 'gold' : 'tin', memo: 'x' }));
  const source = await cluster.open(await create({ v: knn(), memo: { type: 'text' } }, documents));
  const filter = [oneOf(field('tier'), 'gold'), like(field('memo'), 'x%')];
  const verdicts = [{ trust: 'superset' }, { trust: 'local' }];
  expect(source.vectors?.plan(near({ filter }), 3, false)).toMatchObject({ verdicts, records: 3, most: 10_000 });
  const { firsts, records } = await find(source, { filter }, 3);
  expect([firsts, records()]).toEqual([['392', '393', '394'], 3]);
  expect((await find(source, {}, 10_000)).rows).toHaveLength(400);
});

test('an alias is searched if its indexes agree or lack the field', async () => {
  const one = await create({ v: knn() }, [{ v: [5, 0] }]);
  const agreeing = await aliasOf(
    one,
    await create({ v: knn() }, [{ v: [2, 0] }]),
    await cluster.create({}, [{ n: 1 }]),
  );
  expect((await find(agreeing, {}, 5)).distances).toEqual([1, 4]);

  for (const [other, type] of [
    [knn('cosinesimil'), 'vector(2)'],
    [knn('l2', { dimension: 3 }), 'vector'],
    [{ type: 'float' }, 'jsonb'],
  ] as const) {
    const source = await aliasOf(one, await create({ v: other }));
    expect([typesOf(source).v, source.vectors?.distances('v')]).toEqual([type, []]);
  }
});

test.each<[string, object, object, Partial<NearestRequest>]>([
  ['indexed for the l2 distance', knn(), {}, { distance: 'cosine' }],
  ['index.knn is off', { type: 'knn_vector', dimension: 2 }, { knn: false }, {}],
  ['a zero vector', knn('cosinesimil'), {}, { distance: 'cosine', vector: [0, 0] }],
  ['a vector of bytes', knn('l2', { data_type: 'byte' }), {}, { vector: [0.5, 1] }],
])('no index answers where it says "%s"', async (words, v, settings, request) => {
  const source = await cluster.open(await create({ v }, [], settings));
  expect(source.vectors?.plan(near(request), 1, false)).toEqual({ obstacle: expect.stringContaining(words) });
});

test('a column gets another type when its index is made again with other dimensions', async () => {
  const name = await create({ v: knn() });
  const connector = cluster.connect({ include: [name] });
  const [earlier] = (await connector.discover(never)).sources as [Source];
  await call('DELETE', name);
  await cluster.create({ properties: { v: knn('l2', { dimension: 3 }) } }, [{ v: [1, 2, 3] }], { knn: true }, name);
  await expect(valuesOf(earlier, 'v')).rejects.toThrow('has changed');
  const [source] = (await connector.discover(never)).sources as [Source];
  expect([typesOf(source).v, await valuesOf(source, 'v')]).toEqual(['vector(3)', ['[1,2,3]']]);
});

test("an alias's filter applies before the neighbours are chosen", async () => {
  const documents = Array.from({ length: 150 }, (_, n) => ({ n, v: [n, 0] }));
  const [index, alias] = [
    await cluster.create({ properties: { v: knn('l2') } }, documents, { knn: true }),
    cluster.newName(),
  ];
  await call('POST', '_aliases', { actions: [{ add: { index, alias, filter: { range: { n: { gte: 140 } } } } }] });
  const request = near({ columns: ['n'], vector: [0, 0], distance: 'l2' });
  const found = await (await cluster.open(alias)).vectors?.find(request, 2, metered().context);
  expect(found?.rows).toEqual([['140'], ['141']]);
});

test('pages are smaller when they hold long vectors', async () => {
  const name = await create({ v: { type: 'knn_vector', dimension: 10_000 } }, [], { knn: false });
  await load(name, Array(150).fill({ n: 1 }));
  const source = await cluster.open(name);
  const largestPage = async (column: string) =>
    Math.max(...(await readAll(source, { columns: [column] })).usage.map(({ records }) => records));
  expect(await Promise.all(['n', 'v', '_extra'].map(largestPage))).toEqual([150, 100, 100]);
});

test('a written vector is found, outlasts a change to another column, and is refused if the field cannot hold it', async () => {
  const source = await cluster.open(await create({ v: knn('cosinesimil'), n: { type: 'long' } }));
  await insert(source, { _id: 'a', v: '[0.1,-2e-7]' });
  await update(source, 'a', { n: '1' });
  expect((await find(source, { distance: 'cosine', columns: ['n', 'v'] }, 1)).rows).toEqual([
    ['1', `[0.1,${Math.fround(-2e-7)}]`],
  ]);
  await expect(update(source, 'a', { v: '[0,0]' })).rejects.toMatchObject({ code: '22000' });
  await update(source, 'a', { v: null });
  expect(await valuesOf(source, 'v')).toEqual([null]);
});

test('a tight budget has the nearest read in pages', async () => {
  const documents = Array.from({ length: 12 }, (_, n) => ({ n, v: [n + 1, 0] }));
  const source = await cluster.open(await create({ n: { type: 'integer' }, v: knn() }, documents));
  const sizes: number[] = [];
  const context = { ...metered().context, pageSize: 3, meter: ({ records }) => void sizes.push(records) };
  const found = await source.vectors?.find(near({ columns: ['n'] }), 8, context);
  expect(found?.rows.join()).toBe('0,1,2,3,4,5,6,7');
  expect(Math.max(...sizes)).toBeLessThanOrEqual(4);
});
