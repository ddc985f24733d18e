import { expect, test } from 'vitest';
import type { AggregateRequest } from '../../../catalog/read.js';
import { aggregate, compare, field, load, oneOf, useCluster } from './harness.js';

const cluster = useCluster();
const byV = { groups: [{ column: 'v' }] };
const of = (...kinds: ('count' | 'sum' | 'min' | 'max')[]) => ({
  measures: kinds.map((kind) => ({ kind, column: 'v' })),
});
const truncated = (unit: 'day' | 'hour', timeZone: string) => ({
  groups: [{ column: 'v', truncate: { unit, timeZone } }],
});

test('counting by a dynamically mapped string is one request and its checks, without documents or estimates', async () => {
  const source = await cluster.table({}, [
    { v: 'NO', tier: 'gold' },
    { v: 'NO', tier: 'gold' },
    { tier: 'gold' },
    { v: 'SE', tier: 'tin' },
  ]);
  const { rows, usage, operations, records } = await aggregate(source, {
    ...byV,
    filter: [oneOf(field('tier'), 'gold')],
  });
  expect(rows).toEqual([
    [null, '1'],
    ['NO', '2'],
  ]);
  expect([operations(), records()]).toEqual([['Search', 'Search'], 2]);
  expect(JSON.stringify(usage)).not.toMatch(/cardinality/);
});

test('groups are paged to the last', async () => {
  const source = await cluster.table(
    {},
    Array.from({ length: 5200 }, (_, v) => ({ v: `k${v}` })),
  );
  expect(new Set((await aggregate(source, byV)).rows?.map(([key]) => key)).size).toBe(5200);
});

test('groups count as records, in the estimate too, and a total as none', async () => {
  const source = await cluster.table({ v: { type: 'keyword' } }, [{ v: 'a' }, { v: 'b' }, { v: 'c' }]);
  const estimate = (request: object) =>
    source.aggregates?.plan({ filter: [], groups: [], measures: [], ...request }, false);
  expect([estimate(byV)?.records, (await aggregate(source, byV)).records()]).toEqual([3, 3]);
  expect([estimate({})?.records, (await aggregate(source, {})).records()]).toEqual([0, 0]);
});

test('_doc_count does not inflate counts', async () => {
  const source = await cluster.table({ v: { type: 'keyword' } }, [{ v: 'a', _doc_count: 10 }]);
  expect((await aggregate(source, byV)).rows).toEqual([['a', '1']]);
});

type Case = [string, object, unknown[], Partial<AggregateRequest>, (string | null)[][]?];

/** The values arrive after discovery, so only the checks inside the search can know of them. */
async function summaryOf(mapping: object, values: unknown[], request: Partial<AggregateRequest>) {
  const source = await cluster.table({ v: mapping }, []);
  await load(
    source.table.name,
    values.map((v) => ({ v })),
  );
  return (await aggregate(source, request)).rows;
}

test.each<Case>([
  ['integers', { type: 'long' }, [2, '3', null], of('count', 'sum', 'min', 'max'), [['2', '5', '2', '3']]],
  ['no values', { type: 'long' }, [null], of('count', 'sum', 'min'), [['0', null, null]]],
  ['a malformed value as NULL', { type: 'long', ignore_malformed: true }, ['junk'], byV, [[null, '1']]],
  ['keys beyond 2^53', { type: 'long' }, ['9007199254740993'], byV, [['9007199254740993', '1']]],
  ['the extremes of floats', { type: 'float' }, [19.99, 0.1], of('min', 'max'), [['0.1', '19.99']]],
  [
    'a bound that floats lie on',
    { type: 'float' },
    [19.99, 20],
    { filter: [compare(field('v', 'double precision'), '>', '19.99')] },
    [['1']],
  ],
  [
    'nulls beside ignore_above',
    { type: 'keyword', ignore_above: 9 },
    ['a', null],
    byV,
    [
      [null, '1'],
      ['a', '1'],
    ],
  ],
  ['the latest date', { type: 'date' }, ['2024-03-01T10:00:00.250Z'], of('max'), [['2024-03-01T10:00:00.250000Z']]],
  [
    'days in a time zone',
    { type: 'date' },
    ['2024-03-30T23:30:00Z', '2024-03-31T21:30:00Z'],
    truncated('day', 'Europe/Oslo'),
    [['2024-03-30T23:00:00.000000Z', '2']],
  ],
])('the store summarizes %s', async (_, mapping, values, request, rows) => {
  expect(await summaryOf(mapping, values, request)).toEqual(rows);
});

test.each<Case>([
  ['a sum beyond 2^53', { type: 'long' }, ['9007199254740993', 2], of('sum')],
  ['a maximum beyond 2^53', { type: 'long' }, ['9007199254740993'], of('max')],
  ['a sum over a coerced fraction', { type: 'long' }, [5.7, 1], of('sum')],
  [
    'a count that a coerced fraction would join',
    { type: 'integer' },
    [5.7],
    { filter: [oneOf(field('v', 'integer'), '5')] },
  ],
  ['a sum of floats', { type: 'double' }, [0.1, 0.2, 0.3], of('sum')],
  ['a maximum that the index rounded', { type: 'float' }, [0.100000002], of('max')],
  ['a date below the millisecond', { type: 'date' }, ['2024-03-01T10:00:00.000400Z'], of('max')],
  ['groups over an array', { type: 'keyword' }, [['a', 'b']], byV],
  ['groups over a long value', { type: 'keyword', ignore_above: 2 }, ['long'], byV],
  ['groups over a NUL', { type: 'keyword' }, ['a\0'], byV],
  ['groups over a normalizer', { type: 'keyword', normalizer: 'lowercase' }, ['A'], byV],
  ['groups over null_value', { type: 'keyword', null_value: 'none' }, [null], byV],
  ['groups over both zeros', { type: 'double' }, ['-0.0', 0], byV],
  ['a day whose midnight comes twice', { type: 'date' }, ['2024-11-03T12:00:00Z'], truncated('day', 'America/Havana')],
  ['an offset as a time zone', { type: 'date' }, ['2024-03-01'], truncated('day', '+05')],
])('rows are read for %s', async (_, mapping, values, request) => {
  expect(await summaryOf(mapping, values, request)).toBeUndefined();
});
