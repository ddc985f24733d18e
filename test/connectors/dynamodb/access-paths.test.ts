import { beforeAll, describe, expect, test } from 'vitest';
import type { Predicate } from '../../../catalog/predicate.js';
import type { Source } from '../../../catalog/source.js';
import {
  column,
  compare,
  count,
  descending,
  instant,
  is,
  isNotNull,
  like,
  lookUp,
  numeric,
  or,
  read,
  recorder,
  request,
  Store,
  text,
  times,
} from './harness.js';

const store = new Store();
let orders: Source;
let events: Source;

beforeAll(async () => {
  await store.create(
    'orders',
    {
      key: ['id:S'],
      global: {
        byCustomer: ['customer:S', 'amount:N'],
        byTeam: ['team:S', 'closed:S'],
        byShop: ['shop:S'],
        direct: ['buyer:S'],
        byKind: ['kind:S'],
      },
      keysOnly: ['byShop', 'byKind'],
    },
    times(3000, (n) => ({
      id: `o${n}`,
      customer: `c${n % 500}`,
      buyer: `c${n % 500}`,
      amount: n,
      kind: 'sale',
      shop: `s${n % 300}`,
      status: n % 100 ? 'paid' : 'held',
      team: n < 10 ? 'red' : undefined,
      closed: n < 4 ? `2031-01-0${n + 1}` : undefined,
    })),
  );
  await store.create(
    'events',
    { key: ['device:S', 'seq:N'], local: { byLabel: ['device:S', 'label:S'] } },
    times(300, (n) => ({ device: `d${n % 3}`, seq: Math.floor(n / 3), label: `L${n}`, hot: n === 297 })),
  );
  orders = await store.open('orders');
  events = await store.open('events');
});

describe('keys of the table', () => {
  test('one key is a GetItem', async () => {
    const result = await read(orders, request(['amount'], [is(text('id'), 'o7')]));
    expect(result).toMatchObject({
      lines: ['7'],
      operations: ['GetItem'],
      records: 1,
      plan: { path: 'GetItem', records: 1 },
    });
    expect(result.usage[0]).toMatchObject({ readUnits: 0.5, bytes: expect.toSatisfy((bytes) => bytes > 0) });
  });

  test('IN and OR are batches of 100, without the keys that cannot exist', async () => {
    const impossible = ['', 'é'.repeat(1100), '\ud800'];
    const filter = or(is(text('id'), ...times(150, (n) => `o${n}`), ...impossible), is(text('id'), 'o1', 'o200'));
    const result = await read(orders, request(['id'], [filter]));
    expect(result).toMatchObject({ operations: ['BatchGetItem', 'BatchGetItem'], records: 151 });
    expect(result.rows).toHaveLength(151);
  });

  test('contradictory keys send nothing', async () => {
    const result = await read(orders, request(['id'], [is(text('id'), 'o1'), is(text('id'), 'o2')]));
    expect(result).toMatchObject({ lines: [], operations: [] });
  });

  test('two strict bounds are one BETWEEN, rechecked', async () => {
    const filter = [is(text('device'), 'd0'), compare(numeric('seq'), '>', '1'), compare(numeric('seq'), '<', '3')];
    const result = await read(events, request(['seq'], filter));
    expect(result).toMatchObject({ lines: ['2'], operations: ['Query'], records: 3 });
    expect(result.plan.verdicts).toEqual(times(3, () => ({ trust: 'exact' })));
  });

  test('a bound that DynamoDB cannot hold is left to the recheck', async () => {
    const filter = [is(text('device'), 'd0'), compare(numeric('seq'), '>', `98.${'9'.repeat(40)}`)];
    expect((await read(events, request(['seq'], filter))).lines).toEqual(['99']);
  });

  test('ORDER BY the sort key reads only the first rows', async () => {
    const result = await read(
      events,
      request(['seq'], [is(text('device'), 'd1')], { order: descending('seq') }),
      {},
      3,
    );
    expect(result).toMatchObject({ rows: [['99'], ['98'], ['97']], records: 3, more: true, plan: { ordered: true } });
  });

  test('an empty page is not the end', async () => {
    const filter = [is(text('device'), 'd0'), is({ column: 'hot', path: [], type: 'boolean' }, 'true')];
    expect((await read(events, request(['seq'], filter), { pageSize: 2 }, 1)).lines).toEqual(['99']);
  });
});

describe('indexes', () => {
  test('a sparse index is passed over unless the conditions imply its keys', async () => {
    const all = await read(orders, request(['id'], [is(text('team'), 'red')]));
    expect(all.plan.path).toBe('Scan');
    expect(all.rows).toHaveLength(10);
    const closed = await read(orders, request(['id'], [is(text('team'), 'red'), isNotNull(text('closed'))]));
    expect(closed).toMatchObject({ records: 4, plan: { path: 'Query on index byTeam' } });
  });

  test('a prefix on a local index, also for a consistent read', async () => {
    const filter = [is(text('device'), 'd0'), like(text('label'), 'L29%')];
    const result = await read(events, request(['label'], filter), { consistentRead: true });
    expect(result).toMatchObject({ lines: ['L291', 'L294', 'L297'], records: 3 });
  });

  test('the table follows an index that lacks a column', async () => {
    const result = await read(orders, request(['amount'], [is(text('shop'), 's0'), is(text('status'), 'held')]));
    expect(result).toMatchObject({ operations: ['Query', 'BatchGetItem'], records: 20 });
    expect(result.rows).toHaveLength(10);
    expect(orders.planScan(request(['id'], [is(text('shop'), 's0')])).path).toBe('Query on index byShop');
  });

  test('but not for most of the table', () => {
    expect(orders.planScan(request(['amount'], [is(text('kind'), 'sale')])).path).toBe('Scan');
  });

  test('a consistent read uses no global index', async () => {
    const filter = [is(text('customer'), 'c1'), isNotNull(numeric('amount'))];
    const result = await read(
      orders,
      request(['id'], filter, { order: descending('amount') }),
      { consistentRead: true },
      1,
    );
    expect(result).toMatchObject({ plan: { path: 'Scan', scans: true, ordered: false } });
    const byBuyer = { ...request(['id']), keyFields: [text('buyer')] };
    expect(orders.lookups?.plan(byBuyer, 2, true)).toBeUndefined();
  });
});

describe('scans', () => {
  test('a large table is read in parallel segments', async () => {
    const result = await read(orders, request(['id']));
    expect(new Set(result.lines).size).toBe(3000);
    expect(result.operations).toEqual(times(4, () => 'Scan'));
  });

  test('a few rows cost a few items, in the same order whatever the limit', async () => {
    const first = await read(orders, request(['id'], [], { expectedRows: 5 }), {}, 20);
    const longer = await read(orders, request(['id'], [], { expectedRows: 900 }), {}, 900);
    expect(first).toMatchObject({ records: 20, operations: ['Scan'] });
    expect(longer.rows.slice(0, 20)).toEqual(first.rows);
  });

  test('pages grow while a filter discards most', async () => {
    const result = await read(orders, request(['id'], [is(text('status'), 'held')], { expectedRows: 5 }), {}, 5);
    expect(result.rows.length).toBeGreaterThanOrEqual(5);
    expect(result.records).toBeLessThan(1100);
    expect(result.usage.length).toBeLessThan(9);
  });

  test('estimates come from the sample when ItemCount is 0', () => {
    expect(orders.table.estimatedRows).toBeGreaterThan(1500);
    expect(orders.table.estimatedRows).toBeLessThan(6000);
    expect(orders.planScan(request(['id'], [is(text('status'), 'held')])).rows).toBeLessThan(150);
  });

  test('an abort ends the read', async () => {
    const controller = new AbortController();
    const { context, sink } = recorder({ signal: controller.signal, pageSize: 10, meter: () => controller.abort() });
    await expect(orders.read(orders.planScan(request(['id']), false), context, sink).advance(Infinity)).rejects.toThrow(
      /abort/,
    );
  });
});

describe('slices', () => {
  const slices = (filter: Predicate[]) =>
    Promise.all(times(3, (index) => read(orders, request(['id'], filter, { slice: { index, count: 3 } }))));

  test('are disjoint, make up the table, and read each item once', async () => {
    const parts = await slices([]);
    expect(new Set(parts.flatMap(({ lines }) => lines)).size).toBe(3000);
    expect(parts.reduce((sum, { records }) => sum + records, 0)).toBe(3000);
    expect(parts[0]?.plan.records).toBe(Math.ceil(orders.planScan(request(['id'])).records / 3));
  });

  test('hold the same keys under a filter that a key or an index could serve', async () => {
    const whole = await slices([]);
    const wanted = times(6, (n) => `o${7 + 500 * n}`);
    for (const filter of [is(text('id'), ...wanted), is(text('buyer'), 'c7')]) {
      const parts = await slices([filter]);
      expect(parts.map(({ lines }) => lines)).toEqual(
        whole.map(({ lines }) => lines.filter((id) => wanted.includes(id))),
      );
      expect(parts[1]?.usage).toMatchObject([{ request: { Segment: 1, FilterExpression: expect.any(String) } }]);
    }
  });

  test('end at a million', () => {
    expect(() => orders.planScan(request([], [], { slice: { index: 0, count: 1_000_001 } }))).toThrow(/cannot cut/);
  });
});

describe('lookups', () => {
  test('by the whole key', async () => {
    const wanted = { ...request(['label']), keyFields: [numeric('seq'), text('device')] };
    const keys = [
      ['1', 'd0'],
      ['2', 'd1'],
      ['2.5', 'd1'],
      [`1${'0'.repeat(130)}`, 'd1'],
      ['1', ''],
    ];
    expect(await lookUp(events, wanted, [keys])).toMatchObject({ lines: ['L3', 'L7'], operations: ['BatchGetItem'] });
  });

  test('by the sort key, with the partition key from the filter', async () => {
    const wanted = { ...request(['label'], [is(text('device'), 'd2')]), keyFields: [numeric('seq')] };
    expect(await lookUp(events, wanted, [[['0'], ['1']]])).toMatchObject({ lines: ['L2', 'L5'], records: 2 });
  });

  test('by the partition key, for the latest rows of each', async () => {
    const wanted = {
      ...request(['label'], [], { order: descending('seq') }),
      keyFields: [text('device')],
      rowsPerKey: 1,
    };
    expect(await lookUp(events, wanted, [[['d0'], ['d1']]])).toMatchObject({ lines: ['L297', 'L298'], records: 2 });
  });

  test('through a global index', async () => {
    const result = await lookUp(orders, { ...request(['id']), keyFields: [text('buyer')] }, [[['c1'], ['c2']]]);
    expect(result).toMatchObject({ records: 12, plan: { path: 'Query on index direct' } });
    expect(result.plan?.records).toBeGreaterThan(5);
    expect(result.plan?.records).toBeLessThan(30);
  });

  test('keys that share what the index knows read it once', async () => {
    const wanted = { ...request(['id']), keyFields: [text('id'), text('status')] };
    expect((await lookUp(orders, wanted, [[['o1', 'paid']], [['o1', 'held']]])).lines).toEqual(['o1']);
  });

  test('there is none without a key, or through an index that may lack rows', () => {
    for (const field of [text('status'), text('team'), text('customer')]) {
      expect(orders.lookups?.plan({ ...request(['id']), keyFields: [field] }, 10)).toBeUndefined();
    }
    expect(events.lookups?.plan({ ...request(['seq']), keyFields: [numeric('seq')] }, 10)).toBeUndefined();
  });
});

describe('count(*)', () => {
  test('moves no items', async () => {
    store.relay.reset();
    expect(await count(orders, [])).toBe(3000);
    expect(await count(orders, [is(text('buyer'), 'c1')])).toBe(6);
    expect(await count(orders, [like(text('id'), 'o299%')])).toBe(11);
    expect(await count(events, [is(text('device'), 'd0', 'd1'), compare(numeric('seq'), '>=', '90')])).toBe(20);
    const reads = store.relay.log.filter(({ operation }) => operation !== 'DescribeTable');
    expect(reads.every(({ body }) => JSON.parse(body).Select === 'COUNT')).toBe(true);
  });

  test('is declined where a value could need converting, or could fail to', async () => {
    expect(await count(orders, [compare(numeric('amount'), '>', '5')])).toBeUndefined();
    expect(await count(orders, [is(text('status'), 'held')])).toBeUndefined();
    const columns = [column('seq', 'integer'), column('tags', 'text', { array: true })];
    const typed = await store.open('events', { columns });
    const [device, seq] = [is(text('device'), 'd0'), { ...numeric('seq'), type: 'integer' } as const];
    expect(await count(typed, [device, compare(seq, '>', '1')])).toBeUndefined();
    expect(await count(typed, [isNotNull(text('tags'))])).toBeUndefined();
    expect(await count(typed, [is(seq, '1')])).toBe(3);
  });
});

describe('declared timestamps', () => {
  const since = [is(text('pk'), 'p'), compare(instant('at'), '>=', '2031-01-20T00:00:00.000000Z')];

  test('an ISO sort key is narrowed by day, whatever the offsets', async () => {
    const days = times(19, (n) => `2031-01-${String(n + 1).padStart(2, '0')}T12:00:00Z`);
    const items = [...days, '2031-01-19T20:00:00-05:00', '2031-01-20T01:00:00+02:00'].map((at) => ({ pk: 'p', at }));
    await store.create('iso', { key: ['pk:S', 'at:S'] }, items);
    const source = await store.open('iso', { columns: [column('at', 'timestamptz')] });
    expect(await read(source, request(['at'], since))).toMatchObject({
      lines: ['2031-01-20T01:00:00.000000Z'],
      records: 3,
    });
    expect(source.planScan(request(['at'], since, { order: descending('at') })).ordered).toBe(false);
    expect(source.table.primaryKey).toEqual(['pk', 'at']);
  });

  test('an epoch sort key is narrowed and ordered', async () => {
    const start = Date.parse('2031-01-20T00:00:00Z') / 1000;
    await store.create(
      'epoch',
      { key: ['pk:S', 'at:N'] },
      times(20, (n) => ({ pk: 'p', at: start - 18 + n })),
    );
    const source = await store.open('epoch', { columns: [column('at', 'timestamptz', { format: 'epoch_seconds' })] });
    expect(await read(source, request(['at'], since, { order: descending('at') }))).toMatchObject({
      rows: [['2031-01-20T00:00:01.000000Z'], ['2031-01-20T00:00:00.000000Z']],
      records: 2,
      plan: { ordered: true },
    });
  });
});
