import { beforeAll, describe, expect, test } from 'vitest';
import type { Source } from '../../../catalog/source.js';
import {
  compare,
  declare,
  descending,
  is,
  like,
  lookUp,
  read,
  request,
  Store,
  signal,
  text,
  times,
} from './harness.js';
import { change, commit } from './write-harness.js';

const store = new Store();
const orderKeys = { pk: 'USER#{userId}', sk: 'ORDER#{orderId}' };
const lines = declare('lines', { source: 'app', keys: { ...orderKeys, sk: 'ORDER#{orderId}#LINE#{line}' } });
const open = (keys: Record<string, string>, sampleSize = 200) =>
  store.open('entity', { source: 'app', keys }, { tables: [lines], sampleSize });
let orders: Source;

beforeAll(async () => {
  const items = times(10, (user) => [
    { pk: `USER#u${user}`, sk: 'PROFILE', nick: `n${user}`, g1pk: `EMAIL#e${user}`, g1sk: 'USER' },
    ...times(5, (n) => ({
      pk: `USER#u${user}`,
      sk: `ORDER#${user}${n}`,
      orderId: `${user}${n}`,
      total: n,
      ...(n < 2 && { g1pk: 'STATE#open', g1sk: `2031-01-1${user}#${user}${n}` }),
    })),
    { pk: `USER#u${user}`, sk: `ORDER#${user}0#LINE#1`, sku: 'x' },
  ]);
  await store.create(
    'app',
    { key: ['pk:S', 'sk:S'], global: { gsi1: ['g1pk:S', 'g1sk:S'], inverted: ['sk:S', 'pk:S'] } },
    items.flat(),
  );
  orders = await open({ ...orderKeys, g1pk: 'STATE#{state}', g1sk: '{day}#{orderId}' });
});

test('an entity has its parts and its own attributes as columns', async () => {
  expect(orders.table.columns.map(({ name }) => name)).toEqual(
    'userId orderId state day pk sk g1pk g1sk total _extra'.split(' '),
  );
  expect(orders.table).toMatchObject({ primaryKey: ['userId', 'orderId'], estimatedRows: 50 });
  const result = await read(orders, request(['state', '_extra']));
  expect(result.lines).toEqual([...times(30, () => 'null|null'), ...times(20, () => 'open|null')]);
});

test('conditions on parts become key conditions', async () => {
  const user = is(text('userId'), 'u3');
  expect(await read(orders, request(['total'], [user, is(text('orderId'), '32')]))).toMatchObject({
    lines: ['2'],
    operations: ['GetItem'],
  });
  expect(await read(orders, request(['total'], [user, compare(text('orderId'), '>=', '33')]))).toMatchObject({
    lines: ['3', '4'],
    records: 2,
  });
  expect(await read(orders, request(['orderId'], [user], { order: descending('orderId') }), {}, 1)).toMatchObject({
    lines: ['34'],
    records: 1,
    plan: { ordered: true },
  });
});

test('and so they do on overloaded and inverted indexes', async () => {
  const days = [
    is(text('state'), 'open'),
    compare(text('day'), '>=', '2031-01-12'),
    compare(text('day'), '<=', '2031-01-13'),
  ];
  expect(await read(orders, request(['orderId'], days))).toMatchObject({ lines: ['20', '21', '30', '31'], records: 4 });
  const users = await open({ pk: 'USER#{userId}', sk: 'PROFILE', g1pk: 'EMAIL#{email}', g1sk: 'USER' });
  expect(await read(users, request(['nick'], [is(text('email'), 'e4')]))).toMatchObject({ lines: ['n4'], records: 1 });
  expect(
    await lookUp(orders, { ...request(['userId']), keyFields: [text('orderId')] }, [[['42'], ['40#LINE#1']]]),
  ).toMatchObject({
    lines: ['u4'],
    plan: { path: 'Query on index inverted' },
  });
});

test('a join on a part reads by key', async () => {
  const users = await open({ pk: 'USER#{userId}', sk: 'PROFILE' });
  const result = await lookUp(users, { ...request(['nick']), keyFields: [text('userId')] }, [[['u1'], ['u2'], ['']]]);
  expect(result).toMatchObject({ lines: ['n1', 'n2'], operations: ['BatchGetItem'] });
});

test('a part that no key starts with is filtered here', async () => {
  expect((await read(orders, request(['orderId'], [like(text('orderId'), '_4')]))).rows).toHaveLength(10);
});

test('slices of an entity make up the entity', async () => {
  const filter = [is(text('state'), 'open')];
  const parts = await Promise.all(
    times(4, (index) => read(orders, request(['orderId'], filter, { slice: { index, count: 4 } }))),
  );
  expect(parts.flatMap(({ lines }) => lines).sort()).toEqual((await read(orders, request(['orderId'], filter))).lines);
  expect(parts[0]?.plan.path).toBe('Scan');
});

test('the sample goes on until it has an item of the entity', async () => {
  const source = await open(lines.keys, 1);
  expect(source.table.columns.map(({ name }) => name)).toContain('sku');
});

test.each([
  [{ total: '{x}' }, /not for a key attribute/],
  [{ pk: '{a}{b}' }, /malformed/],
  [{ pk: 'USER#{sk}' }, /named after the key attribute/],
])('the keys %j are refused', async (keys, message) => {
  await expect(open(keys)).rejects.toThrow(message);
  const tables = [declare('entity', { source: 'app', keys })];
  const findings = await store.connect({ include: [], tables }).diagnose(signal);
  expect(findings.filter(({ problem }) => problem)).toMatchObject([{ subject: 'the key patterns of entity' }]);
});

describe('an item without the keys of an index', () => {
  const byUser = { pk: 'ORDER#{orderId}', g: 'USER#{userId}' };
  const ofUser = request(['orderId', '_extra'], [is(text('userId'), '1')]);
  const scan = 'Scan, as items may have a part without the keys of index byUser';
  let tables = 0;

  async function shop(keys: Record<string, string>, item: (n: number) => object, completeIndexes: string[] = []) {
    const source = `shop${tables++}`;
    const items = times(100, (n) => ({ pk: `ORDER#${n}`, g: `USER#${n}`, ...item(n) }));
    await store.create(source, { key: ['pk:S'], global: { byUser: ['g:S'] } }, items);
    const schema = { include: [], tables: [declare('orders', { source, keys }), declare(source)], sampleSize: 4 };
    const connector = store.connect(schema, { completeIndexes });
    const discover = async () => (await connector.discover(signal)).sources[0] as Source;
    const [orders, whole] = (await connector.discover(signal)).sources;
    return { orders, whole, discover, put: (more) => store.put(source, more) };
  }

  test('has the part that its attribute gives, and is found although it came after discovery', async () => {
    const { orders, put } = await shop(byUser, (n) => ({ userId: `${n}` }));
    await put([
      { pk: 'ORDER#bare', userId: '1' },
      { pk: 'ORDER#number', userId: 1 },
      { pk: 'ORDER#foreign', userId: '1', g: 'OTHER' },
      { pk: 'ORDER#moved', userId: '2', g: 'USER#1' },
    ]);
    expect(await read(orders, ofUser)).toMatchObject({
      lines: ['1|null', 'bare|null', 'foreign|null', 'moved|{"userId":"2"}', 'number|{"userId":1}'],
    });
    expect(orders.planScan(ofUser, false).path).toBe(scan);
    expect(orders.lookups?.plan({ ...request([]), keyFields: [text('userId')] }, 1, false)).toBeUndefined();
  });

  test.each([
    ['no item has the attribute', () => ({}), []],
    ['the index is declared complete', (n: number) => ({ userId: `${n}` }), ['*/byUser']],
  ])(
    'where %s, fails the read that meets it, and ends the use of the index until it is repaired',
    async (_, item, declared) => {
      const { orders, discover, put } = await shop(byUser, item, declared);
      await read(orders, ofUser);
      expect(await read(orders, ofUser)).toMatchObject({ lines: ['1|null'], records: 1 });
      await put([{ pk: 'ORDER#bare', userId: '1' }]);
      await expect(read(orders, request(['userId']))).rejects.toThrow(/"ORDER#bare": it lacks .* index "byUser"/);
      await expect(read(orders, ofUser)).rejects.toMatchObject({ code: '40001' });
      for (const later of [await discover(), await discover()]) {
        expect((await read(later, ofUser)).lines).toEqual(['1|null', 'bare|null']);
      }
      await put([{ pk: 'ORDER#bare', g: 'USER#1' }]);
      expect(await read(await discover(), ofUser)).toMatchObject({ lines: ['1|null', 'bare|null'], records: 2 });
    },
  );

  test.each([
    [byUser, ofUser],
    [{ pk: 'ORDER#{orderId}', g: 'USER#{orderId}' }, request(['orderId'], [is(text('orderId'), 'bare')])],
  ])('is noticed by the scan that verifies the index, whichever table that is for', async (keys, wanted) => {
    const { orders, whole, discover, put } = await shop(keys, () => ({}));
    await put([{ pk: 'ORDER#bare', userId: '1' }]);
    await read(whole, request(['pk'], [like(text('g'), '%7')]));
    const byIndex = request([], [is(text('g'), 'USER#7')]);
    expect(whole.planScan(byIndex, false).path).toBe('Scan, as items are missing from index byUser');
    for (const source of [orders, await discover()]) {
      expect((await read(source, wanted)).rows.map(([id]) => id)).toContain('bare');
    }
  });

  test('belongs to the entity although those keys only repeat its primary key', async () => {
    const { orders, discover, put } = await shop({ pk: 'ORDER#{orderId}', g: 'USER#{orderId}' }, () => ({}));
    await put([{ pk: 'ORDER#bare' }, { pk: 'ORDER#stale', g: 'USER#1' }]);
    for (const source of [orders, await discover()]) expect((await read(source, request([]))).rows).toHaveLength(102);
  });

  test('cannot have a part that is the key attribute itself, which is therefore looked for in the index', async () => {
    const { orders } = await shop({ pk: 'ORDER#{orderId}', g: '{g}' }, () => ({}));
    const seven = request(['orderId'], [is(text('g'), 'USER#7')]);
    await read(orders, seven);
    expect(await read(orders, seven)).toMatchObject({ lines: ['7'], records: 1 });
  });

  test('is left out by a constant pattern, which selects', async () => {
    const { orders } = await shop({ pk: 'ORDER#{orderId}', g: 'USER#7' }, () => ({}));
    expect((await read(orders, request(['orderId']))).lines).toEqual(['7']);
  });

  test('gets them when its part is set', async () => {
    const { orders, put } = await shop(byUser, (n) => ({ userId: `${n}` }));
    await put([{ pk: 'ORDER#bare', userId: 1 }]);
    await commit(change(orders, ['bare'], { userId: '2' }));
    const { lines } = await read(orders, request(['g', '_extra'], [is(text('orderId'), 'bare')]));
    expect(lines).toEqual(['USER#2|{"userId":2}']);
  });
});
