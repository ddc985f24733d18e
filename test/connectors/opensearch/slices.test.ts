import { expect, test } from 'vitest';
import type { ScanRequest } from '../../../catalog/read.js';
import type { Source } from '../../../catalog/source.js';
import { call, field, load, oneOf, readAll, requestFor, startReading, useCluster } from './harness.js';

const cluster = useCluster();
const documents = Array.from({ length: 120 }, (_, n) => ({ tier: n % 3 === 0 ? 'gold' : 'tin', lines: [{ n }] }));
const mappings = { properties: { tier: { type: 'keyword' }, lines: { type: 'nested' } } };
const indexOf = (shards: number) => cluster.create(mappings, documents, { number_of_shards: shards });

function partsOf(source: Source, count: number, request: Partial<ScanRequest> = {}, pageSize?: number) {
  const read = (index: number) =>
    readAll(source, { ...request, identify: true, slice: { index, count } }, { pageSize });
  return Promise.all(Array.from({ length: count }, async (_, index) => (await read(index)).ids.sort()));
}

async function expectPartition(source: Source, counts: number[]) {
  const all = (await readAll(source, { identify: true })).ids.sort();
  for (const count of counts) expect((await partsOf(source, count, {}, 25)).flat().sort()).toEqual(all);
}

test('fewer slices than shards, as many and more are each the whole table once, in fair shares', async () => {
  const source = await cluster.open(await indexOf(3));
  await expectPartition(source, [1, 2, 3, 7]);
  for (const part of await partsOf(source, 2)) expect(part.length).toBeGreaterThan(25);
});

test('so are the slices of an alias over unlike indexes, with a filter, and with routing', async () => {
  const indices = [await indexOf(1), await indexOf(4)] as const;
  await load(
    indices[1],
    [...'abcdef'].map((_routing) => ({ _id: `routed-${_routing}`, _routing })),
  );
  const aliases = [
    { alias: cluster.newName() },
    { alias: cluster.newName(), filter: { term: { tier: 'gold' } } },
    { alias: cluster.newName(), search_routing: 'a,b' },
  ];
  await call('POST', '_aliases', { actions: aliases.map((alias) => ({ add: { indices, ...alias } })) });
  for (const { alias } of aliases) await expectPartition(await cluster.open(alias), [2, 5]);
});

test('a document keeps its slice through updates, merges, filters and another connector', async () => {
  const name = await indexOf(2);
  const before = await partsOf(await cluster.open(name), 5);
  await call('POST', `${name}/_update_by_query?refresh=true`, { query: { term: { tier: 'gold' } } });
  await call('POST', `${name}/_forcemerge?max_num_segments=1`);
  await call('POST', `${name}/_refresh`);
  const source = await cluster.open(name);
  expect(await partsOf(source, 5, { expectedRows: 1 }, 7)).toEqual(before);

  const filter = [oneOf(field('tier'), 'gold')];
  const isGold = (id: string) => Number(id.split('/')[1]) % 3 === 1;
  expect(await partsOf(source, 5, { filter })).toEqual(before.map((part) => part.filter(isGold)));
  const { records, rows, operations } = await readAll(source, { filter, slice: { index: 0, count: 5 } });
  expect([records(), operations()]).toEqual([rows.length, ['Open point in time', 'Search', 'Close point in time']]);

  const early = startReading(source, { identify: true, slice: { index: 4, count: 5 } });
  await early.reader.advance(3);
  await early.reader.close();
  expect(early.ids.filter((id) => before[4]?.includes(id))).toHaveLength(3);
});

test("a slice is estimated as its share, and refused past the index's limit", async () => {
  const source = await cluster.open(await cluster.create(mappings, documents, { max_slices_per_pit: 8 }));
  const plan = (count: number) => source.planScan(requestFor({ slice: { index: 0, count } }), false);
  expect(plan(8)).toMatchObject({ rows: 15, records: 15, requests: 3 });
  expect(() => plan(9)).toThrow(
    expect.objectContaining({ code: '54000', fields: { hint: expect.stringContaining('at most 8') } }),
  );
});
