// A structured clone stands for the way to another thread.
import { beforeAll, expect, test } from 'vitest';
import type { Connector } from '../../../catalog/connector.js';
import { TableChanged } from '../../../catalog/errors.js';
import type { Source } from '../../../catalog/source.js';
import { dropDynamo } from '../../../sandbox/dynamodb/load-dynamodb.js';
import {
  column,
  compare,
  declare,
  is,
  numeric,
  read,
  recorder,
  request,
  Store,
  signal,
  text,
  times,
} from './harness.js';

const store = new Store();
const shape = { key: ['pk:S', 'n:N'], global: { byTeam: ['team:S'] } };
const uuid = (n: number) => `0000000a-0000-4000-a000-${String(n).padStart(12, '0')}`;
const items = times(240, (n) => ({ pk: `P#${uuid(n % 120)}`, n, team: `t${n % 4}` }));
const tables = [declare('things', { keys: { pk: 'P#{id}' }, columns: [column('id', 'uuid')] })];
const id = { column: 'id', path: [], type: 'uuid' } as const;
let connector: Connector;
let source: Source;

beforeAll(async () => {
  await store.create('things', shape, items);
  connector = store.connect({ include: [], tables, sampleSize: 8 }, { completeIndexes: ['*'] });
  [source] = (await connector.discover(signal)).sources;
});

const attached = () => store.connect({ include: [], tables }).attach(structuredClone(connector.describe(source)));

test.each([
  ['Scan', [compare(numeric('n'), '<', '100')], 100],
  ['Query', [is(id, ...times(3, uuid))], 6],
  ['Query', [is(text('team'), 't1', 't2')], 120],
  ['BatchGetItem', [is(id, ...times(60, uuid)), is(numeric('n'), '1', '2')], 2],
])('each split of a %s can be read alone by another connector (%#)', async (operation, filter, rows) => {
  const wanted = request(['id', 'n'], filter);
  const plan = source.planScan(wanted, false);
  expect(plan.splits.length).toBeGreaterThan(1);
  const result = recorder();
  for (const split of plan.splits) {
    await attached()
      .read(structuredClone({ ...plan, splits: [split] }), result.context, result.sink)
      .advance(Infinity);
  }
  expect(new Set(result.operations)).toEqual(new Set([operation]));
  expect(result.rows).toHaveLength(rows);
  expect(result.lines).toEqual((await read(source, wanted)).lines);
});

test('some of the segments of a scan end no audit', async () => {
  store.relay.intercept = async ({ operation }, forward) => {
    if (operation !== 'DescribeTable') return undefined;
    return { body: { Table: { ...JSON.parse((await forward()).body).Table, ItemCount: 240 } } };
  };
  const [doubted] = (await store.connect({ include: ['things'], sampleSize: 8 }).discover(signal)).sources;
  const wanted = request(['n'], [is(text('team'), 't1')]);
  const plan = doubted.planScan(wanted, false);
  const { context, sink } = recorder();
  await doubted.read({ ...plan, splits: plan.splits.slice(1) }, context, sink).advance(Infinity);
  expect(doubted.planScan(wanted, false).path).toMatch('verifying index byTeam');
  await doubted.read(plan, context, sink).advance(Infinity);
  expect(doubted.planScan(wanted, false).path).toBe('Query on index byTeam');
});

test('a segment that is read alone is of the table that was described', async () => {
  await store.create('remade', shape, items);
  const [remade] = (await store.connect({ include: ['remade'], sampleSize: 8 }).discover(signal)).sources;
  const plan = remade.planScan(request(['n']), false);
  await dropDynamo(store.dynalite.client, 'remade');
  await store.create('remade', shape, []);
  const { context, sink } = recorder();
  const reader = remade.read({ ...plan, splits: plan.splits.slice(0, 1) }, context, sink);
  await expect(reader.advance(Infinity)).rejects.toBeInstanceOf(TableChanged);
});

test('a value that needs a wider column fails the read of an attached source with 40001', async () => {
  await store.create('widening', shape, [{ pk: 'a', n: 1, v: 1 }]);
  const own = store.connect({ include: ['widening'] });
  const [found] = (await own.discover(signal)).sources;
  await store.put('widening', [{ pk: 'a', n: 2, v: 'two' }]);
  const other = store.connect({ include: [] }).attach(structuredClone(own.describe(found)));
  await expect(read(other, request(['v']))).rejects.toBeInstanceOf(TableChanged);
});
