import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { SqlState } from '../../../catalog/errors.js';
import type { Predicate } from '../../../catalog/predicate.js';
import type { Source } from '../../../catalog/source.js';
import { type Relay, startRelay } from '../../../sandbox/relay.js';
import { withSearchAltered } from '../../../sandbox/traffic.js';
import { openSearchUrl } from '../../support/opensearch.js';
import {
  aggregate,
  ascending,
  call,
  compare,
  descending,
  field,
  isNull,
  like,
  load,
  lookUp,
  metered,
  noneOf,
  oneOf,
  readAll,
  requestFor,
  startReading,
  useCluster,
} from './harness.js';

const cluster = useCluster();
const count = 600;
const all = Array.from({ length: count }, (_, at) => at + 1);
const numbers = (rows: readonly (readonly unknown[])[]) => rows.map(([id]) => Number(id)).sort((a, b) => a - b);
let relay: Relay;
let source: Source;

beforeAll(async () => {
  relay = await startRelay(openSearchUrl());
  const documents = all.map((n) => ({
    n,
    price: n + 0.99,
    name: `name ${1000 + n}`,
    group: `g${n % 3}`,
    at: new Date(n * 1000),
  }));
  source = await cluster.open(await cluster.create({}, documents, { number_of_shards: 3 }), { url: relay.url });
});
afterEach(async () => {
  relay.intercept = undefined;
  await relay.idle();
  expect(relay.openPits.size).toBe(0);
});
afterAll(() => relay.close());

describe('reading', () => {
  test('takes one search and no point in time if it fits a page', async () => {
    const { rows, operations } = await readAll(source, {});
    expect([numbers(rows), operations()]).toEqual([all, ['Search']]);
  });

  test.each([[[]], [[compare(field('n', 'bigint'), '>', '0')]]])(
    'pages without reading a document twice',
    async (filter) => {
      const { rows, ids, records } = await readAll(source, { filter, identify: true }, { pageSize: 70 });
      expect([numbers(rows), new Set(ids).size, records()]).toEqual([all, count, count]);
    },
  );

  test('reads no more than it is asked for, and the same rows each time', async () => {
    const [five, ten] = [5, 10].map((expectedRows) => startReading(source, { expectedRows }));
    expect(await five?.reader.advance(5)).toBe(true);
    expect(five?.operations()).toEqual(['Search']);
    await Promise.all([five?.reader.advance(5), ten?.reader.advance(10)]);
    expect([five?.rows, five?.records()]).toEqual([ten?.rows, 10]);
    await Promise.all([five?.reader.close(), ten?.reader.close()]);
  });

  test.each(['n', 'price', 'name', 'at'])('the top ten by %s read about ten', async (column) => {
    const { reader, rows, records, operations } = startReading(source, {
      order: [descending(column)],
      expectedRows: 10,
    });
    expect(await reader.advance(10)).toBe(true);
    expect(numbers(rows).slice(-10)).toEqual(all.slice(-10));
    expect(records()).toBeLessThanOrEqual(12);
    expect(operations()).toEqual(['Search']);
  });

  test.each([
    ['a value above ignore_above', { type: 'keyword', ignore_above: 3 }, ['b', 'c', 'aaaa', 'd']],
    ['the value that missing ones sort as', { type: 'long' }, [null, '9223372036854775807', null, null]],
  ])('an ordered read goes to the end over %s', async (_, mapping, values) => {
    const odd = await cluster.table(
      { v: mapping },
      values.map((v) => ({ v })),
    );
    const { reader, rows } = startReading(odd, { order: [ascending('v')] });
    expect([await reader.advance(1), rows.length]).toEqual([false, 4]);
  });

  test.each([
    ['scaled_float', { type: 'scaled_float', scaling_factor: 100 }, (n: number) => n + 0.5],
    ['date with a coarse format', { type: 'date', format: 'yyyy/MM/dd||epoch_millis' }, (n: number) => n * 1000],
    ['date_nanos', { type: 'date_nanos' }, (n: number) => new Date(n * 1000)],
  ])('a sorted read of a %s skips nothing', async (_, v, valueAt) => {
    const documents = [...all.slice(0, 12).map((n) => ({ v: valueAt(n) })), {}, {}];
    const odd = await cluster.open(await cluster.create({ properties: { v } }, documents, { number_of_shards: 3 }));
    const order = [{ ...descending('v'), nullsFirst: false }];
    const { reader, rows } = startReading(odd, { order }, { pageSize: 2 });
    expect(await reader.advance(11)).toBe(true);
    expect(numbers(rows.slice(0, 11))).toEqual(all.slice(1, 12));
    await reader.close();
  });

  test('does not see writes made once it has a point in time', async () => {
    const name = await cluster.create({}, [{ v: 1 }, { v: 2 }, { v: 3 }, { v: 4 }]);
    const { reader, rows } = startReading(await cluster.open(name), {});
    await reader.advance(1);
    await reader.advance(1);
    await call('DELETE', `${name}/_doc/4`);
    await load(name, [{ v: 5 }], 5);
    await reader.advance(Infinity);
    expect(numbers(rows)).toEqual([1, 2, 3, 4]);
  });

  test('keeps within a small result window', async () => {
    const name = await cluster.create(
      {},
      all.slice(0, 25).map((n) => ({ n })),
      { max_result_window: 10 },
    );
    expect((await readAll(await cluster.open(name), {})).rows).toHaveLength(25);
  });

  test('no page is larger than the page size, whatever the routing', async () => {
    const documents = all.slice(0, 20).map((n) => ({ _routing: `r${n}` }));
    const routed = await cluster.open(await cluster.create({}, documents, { number_of_shards: 5 }));
    const { rows, usage } = await readAll(routed, {}, { pageSize: 2 });
    expect([numbers(rows), Math.max(...usage.map(({ records }) => records))]).toEqual([all.slice(0, 20), 2]);
  });

  test('a refused turn ends the read, and its point in time is released all the same', async () => {
    const turn = <T>(send: () => Promise<T>) =>
      relay.openPits.size === 0 ? send() : Promise.reject(new Error('over budget'));
    await expect(readAll(source, {}, { pageSize: 400, turn })).rejects.toThrow('over budget');
  });

  test('is a scan only if nothing is searched for', () => {
    const filters = [[], [{ kind: 'opaque', text: 'f(n)' } as const], [oneOf(field('group'), 'g1')]];
    expect(filters.map((filter) => source.planScan(requestFor({ filter }), false).scans)).toEqual([true, true, false]);
  });

  test('is a scan too if what is searched for excludes next to nothing', () => {
    const [n, name] = [field('n', 'bigint'), field('name')];
    const either = (...operands: Predicate[]): Predicate => ({ kind: 'or', operands });
    const scans = (predicate: Predicate) => source.planScan(requestFor({ filter: [predicate] }), false).scans;
    const wide = [isNull(n, true), noneOf(n, '1'), like(name, '%'), like(name, '_%'), compare(name, '>=', '')];
    wide.push(either(oneOf(n, '1'), isNull(n, true)), either(compare(n, '<', '5'), compare(n, '>=', '5')));
    expect(wide.filter((predicate) => !scans(predicate))).toEqual([]);
    expect([isNull(n), like(name, 'a%'), compare(n, '>', '5')].filter(scans)).toEqual([]);
  });

  test('counts without documents', async () => {
    const { context, records } = metered();
    expect([await source.countRows?.([oneOf(field('group'), 'g1')], context), records()]).toEqual([200, 0]);
  });
});

describe('looking up', () => {
  test('one key is one request for its documents alone', async () => {
    const { ids, operations, records } = await lookUp(source, [field('name')], [[['name 1007']]]);
    expect([ids, operations(), records()]).toEqual([['7'], ['Search'], 1]);
  });

  test('a full batch of composite keys fetches no other combination', async () => {
    const keyFields = [field('at', 'timestamptz'), field('group')];
    const batchSize = source.lookups?.plan({ ...requestFor({}), keyFields }, 1000)?.batchSize ?? 0;
    const keys = all.slice(0, batchSize).map((n) => [new Date(n * 1000).toISOString().replace('Z', '000Z'), 'g1']);
    const { rows, records } = await lookUp(source, keyFields, [keys]);
    const wanted = all.filter((n) => n <= batchSize && n % 3 === 1);
    expect([numbers(rows), records()]).toEqual([wanted, wanted.length]);
  });

  test('pages through keys with many documents', async () => {
    const { rows, records } = await lookUp(
      source,
      [field('group')],
      [[['g0']], [['g1'], ['g2']]],
      {},
      { pageSize: 90 },
    );
    expect([numbers(rows), records()]).toEqual([all, count]);
  });

  test('sends nothing for keys that cannot exist', async () => {
    expect((await lookUp(source, [field('n', 'bigint')], [[['1'.repeat(30)]]])).operations()).toEqual([]);
  });

  test('fetches values above ignore_above once, with the first batch', async () => {
    const long = 'x'.repeat(300);
    const odd = await cluster.table({}, [{ k: 'a' }, { k: 'b' }, { k: long }, { k: 'c' }, {}]);
    const { ids, operations, records } = await lookUp(odd, [field('k')], [[['a']], [['b']], [[long]]]);
    expect([ids, operations().length, records()]).toEqual([['1', '2', '3'], 3, 3]);
  });

  test('is not offered on analysed text', async () => {
    const odd = await cluster.table({ k: { type: 'text' } }, []);
    expect(odd.lookups?.plan({ ...requestFor({}), keyFields: [field('k')] }, 1)).toBeUndefined();
  });
});

describe('trouble', () => {
  const shards = { total: 3, successful: 2, failed: 0 };
  const alter = (operation: string, change: object) => {
    relay.intercept = async (request, forward) =>
      request.operation === operation ? { body: withSearchAltered((await forward()).body, change) } : undefined;
  };

  test.each([
    ['search', { timed_out: true }],
    ['search', { _shards: shards }],
    ['search', { _shards: { ...shards, failed: 1 } }],
    ['open_pit', { _shards: shards }],
  ])('a partial answer to %s (%j) is an error', async (operation, change) => {
    alter(operation, change);
    await expect(readAll(source, {}, { pageSize: 100 })).rejects.toThrow('partial result');
    await expect(lookUp(source, [field('group')], [[['g0']]], {}, { pageSize: 100 })).rejects.toThrow('partial result');
    await expect(aggregate(source, { groups: [{ column: 'group' }] }, { pageSize: 2 })).rejects.toThrow(
      'partial result',
    );
  });

  test.each(['open_pit', 'search'])('an abort during %s releases the point in time', async (operation) => {
    const controller = new AbortController();
    relay.intercept = (request) => void (request.operation === operation && controller.abort(new Error('stop')));
    await expect(readAll(source, {}, { pageSize: 100, signal: controller.signal })).rejects.toThrow('stop');
  });

  test('a meter that throws ends the read', async () => {
    const meter = () => {
      throw new Error('over budget');
    };
    await expect(readAll(source, {}, { pageSize: 100, meter })).rejects.toThrow('over budget');
  });

  test('an overloaded cluster is asked again', async () => {
    let refusals = 1;
    relay.intercept = ({ operation }) =>
      operation === 'search' && refusals-- > 0 ? { status: 429, body: {} } : undefined;
    expect((await readAll(source, {})).rows).toHaveLength(count);
  });

  test('a missing permission is named', async () => {
    const error = { type: 'security_exception', reason: 'no permissions for [indices:data/read/search]' };
    relay.intercept = () => ({ status: 403, body: { error } });
    await expect(readAll(source, {})).rejects.toMatchObject({
      code: SqlState.insufficientPrivilege,
      message: `OpenSearch at ${relay.url} answered 403: ${error.reason}`,
    });
  });

  test('without scripts, rows are read instead', async () => {
    const odd = await cluster.table({ v: { type: 'keyword', ignore_above: 9 } }, [{ v: 'b' }, { v: 'a' }], {
      url: relay.url,
    });
    relay.intercept = ({ body }) =>
      body.includes('"script"') ? { status: 400, body: { error: 'no scripts' } } : undefined;
    expect((await aggregate(odd, { groups: [{ column: 'v' }] })).rows).toBeUndefined();
    const { reader, rows } = startReading(odd, { order: [ascending('v')] });
    expect([await reader.advance(1), rows.length]).toEqual([false, 2]);
  });
});
