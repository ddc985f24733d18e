import { expect, test } from 'vitest';
import type { Predicate } from '../../../catalog/predicate.js';
import {
  compare,
  type Document,
  field,
  idsWhere,
  isNull,
  like,
  noneOf,
  oneOf,
  readAll,
  requestFor,
  useCluster,
} from './harness.js';

const cluster = useCluster();
const text = field('v');
const integer = field('v', 'integer');
const double = field('v', 'double precision');
const time = field('v', 'timestamptz');
const keyword = { type: 'keyword' };
const textWithKeyword = (limit: number) => ({ type: 'text', fields: { keyword: { ...keyword, ignore_above: limit } } });
const lines = { type: 'nested', properties: { k: keyword } };

/** The trap, the mapping of `v`, its values, the condition, the matching ids, and how many documents that may cost. */
const traps: [string, object, unknown[], Predicate, string[], number][] = [
  ['negation and missing values', keyword, ['oak', 'elm', null, undefined], noneOf(text, 'oak', 'fir'), ['2'], 1],
  ['NOT LIKE and missing values', keyword, ['oak', 'elm', null], like(text, 'o%', true), ['2'], 1],
  ['IS NULL on text', { type: 'text' }, ['hello', '', undefined], isNull(text), ['3'], 1],
  [
    'ignore_above',
    textWithKeyword(8),
    ['plum', 'a very ripe plum', 'fig', undefined],
    like(text, '%plum%'),
    ['1', '2'],
    2,
  ],
  ['ignore_above in UTF-16 units', { ...keyword, ignore_above: 5 }, ['😀😀😀', 'a'], oneOf(text, '😀😀😀'), ['1'], 1],
  ['IS NULL above ignore_above', { ...keyword, ignore_above: 2 }, ['long', null], isNull(text), ['2'], 2],
  [
    'LIKE on analysed text',
    { type: 'text' },
    ['north mill', 'old north mill', 'North mill'],
    like(text, 'north%'),
    ['1'],
    3,
  ],
  [
    'a normalizer and equality',
    { ...keyword, normalizer: 'lowercase' },
    ['Foo', 'FOO', 'bar'],
    oneOf(text, 'Foo'),
    ['1'],
    2,
  ],
  ['a normalizer and order', { ...keyword, normalizer: 'lowercase' }, ['B', 'b'], compare(text, '<', 'a'), ['1'], 2],
  ['null_value and equality', { ...keyword, null_value: 'none' }, ['none', null, 'a'], oneOf(text, 'none'), ['1'], 2],
  ['null_value and IS NULL', { ...keyword, null_value: 'none' }, ['none', null], isNull(text), ['2'], 2],
  ['a numeric string', { type: 'integer' }, ['5', 6], oneOf(integer, '5'), ['1'], 1],
  ['a literal out of range', { type: 'integer' }, [1, undefined], compare(integer, '<', '3000000000'), ['1'], 1],
  ['a literal that cannot match', { type: 'integer' }, [2], oneOf(integer, '3000000000', '2.5'), [], 0],
  ['a price in a float', { type: 'float' }, [19.99, 20], oneOf(double, '19.99'), ['1'], 1],
  ['floats that round together', { type: 'float' }, [0.1, 0.100000002, 0.01], compare(double, '>', '0.1'), ['2'], 2],
  ['half_float', { type: 'half_float' }, [0.1, 2049], oneOf(double, '0.1'), ['1'], 1],
  ['scaled_float', { type: 'scaled_float', scaling_factor: 100 }, [1.004, 1, 0], compare(double, '>', '1'), ['1'], 2],
  ['negative zero', { type: 'double' }, ['-0.0', 0, -1], compare(double, '>=', '0'), ['1', '2'], 2],
  [
    'a date is not its whole day',
    { type: 'date' },
    ['2024-03-01', '2024-03-01T10:00:00Z'],
    oneOf(time, '2024-03-01T00:00:00.000000Z'),
    ['1'],
    1,
  ],
  [
    'less than a millisecond',
    { type: 'date' },
    ['2024-03-01T10:00:00Z', '2024-03-01T10:00:00.0004Z'],
    compare(time, '>', '2024-03-01T10:00:00.000000Z'),
    ['2'],
    2,
  ],
  [
    'date_nanos before 1970',
    { type: 'date_nanos' },
    ['2024-03-01'],
    compare(time, '>', '1960-01-01T00:00:00.000000Z'),
    ['1'],
    1,
  ],
  [
    'a field without index or doc values',
    { ...keyword, index: false, doc_values: false },
    ['a', null],
    isNull(text, true),
    ['1'],
    2,
  ],
  ['a field with doc values alone', { ...keyword, index: false }, ['a', 'b'], oneOf(text, 'a'), ['1'], 1],
  ['byte order', keyword, ['😀', '～', 'z'], compare(text, '>', '～'), ['1'], 1],
  ['wildcard characters', keyword, ['a*?\\b', 'axy\\b'], like(text, '%*?\\\\_'), ['1'], 1],
  [
    'a pattern too complex to search',
    keyword,
    [`a${'b'.repeat(25)}`, 'ab'],
    like(text, `%a${'_'.repeat(25)}`),
    ['1'],
    2,
  ],
  ['a very long bound', keyword, ['a', 'c'], compare(text, '<', 'b'.repeat(5000)), ['1'], 2],
  ['an empty OR', keyword, ['a'], { kind: 'or', operands: [] }, [], 0],
  [
    'an element of an array',
    textWithKeyword(256),
    [['a', 'b'], ['c'], 'b'],
    { kind: 'overlaps', field: text, values: ['b'] },
    ['1', '3'],
    2,
  ],
  [
    'a long element',
    textWithKeyword(3),
    [['a', 'long'], ['a']],
    { kind: 'overlaps', field: text, values: ['long'] },
    ['1'],
    2,
  ],
  [
    'an empty object',
    { properties: { town: keyword } },
    [{ town: 'Oslo' }, undefined, {}],
    isNull(field('v', 'jsonb'), true),
    ['1', '3'],
    3,
  ],
  [
    'a path',
    { properties: { town: keyword } },
    [{ town: 'Oslo' }, { town: 'Bern' }],
    oneOf(field('v', 'text', ['town']), 'Oslo'),
    ['1'],
    1,
  ],
  ['a path into nested', lines, [{ k: 'p' }], oneOf(field('v', 'text', ['k']), 'p'), ['1'], 1],
  [
    'a path into flat_object',
    { type: 'flat_object' },
    [{ n: 10 }],
    compare(field('v', 'integer', ['n']), '>', '9'),
    ['1'],
    1,
  ],
  ['ids that cannot exist', keyword, ['a', 'b'], oneOf(field('_id'), '', '2', 'x'.repeat(600)), ['2'], 1],
];

test.each(traps)('%s', async (_, mapping, values, predicate, wanted, cost) => {
  const source = await cluster.table(
    { v: mapping },
    values.map((v): Document => ({ v })),
  );
  const { rows, records } = await readAll(source, { filter: [predicate] });
  expect({ ids: rows.flat().sort(), cost: records() }).toEqual({ ids: wanted, cost });
});

test('copy_to neither adds matches nor hides them', async () => {
  const source = await cluster.table({ v: keyword, w: { ...keyword, copy_to: 'v' } }, [
    { w: 'a' },
    { v: 'a' },
    { v: 'b', w: 'a' },
  ]);
  expect(await idsWhere(source, oneOf(text, 'a'))).toEqual(['2']);
  expect(await idsWhere(source, noneOf(text, 'a'))).toEqual(['3']);
  expect(await idsWhere(source, isNull(text))).toEqual(['1']);
});

test('a malformed value that a declared column holds is found', async () => {
  const columns = [{ name: 'v', type: 'bigint', array: false, path: ['v'] } as const];
  const source = await cluster.table({ v: { type: 'integer', ignore_malformed: true } }, [{ v: 3e9 }, { v: 1 }], {
    columns,
  });
  expect(await idsWhere(source, compare(field('v', 'bigint'), '>', '5'))).toEqual(['1']);
});

test('a copied value does not hide one above ignore_above', async () => {
  const properties = { v: { ...keyword, ignore_above: 3 }, w: { ...keyword, copy_to: 'v' } };
  const source = await cluster.table(properties, [{ v: 'long', w: 'a' }]);
  expect(await idsWhere(source, oneOf(text, 'long'))).toEqual(['1']);
});

test('conditions beyond the clause limit stay local', async () => {
  const source = await cluster.table({ v: keyword }, [{ v: 'a7' }, { v: 'b' }]);
  const operands = Array.from({ length: 1100 }, (_, at) => like(text, `a${at}%`));
  expect(await idsWhere(source, { kind: 'or', operands })).toEqual(['1']);
});

test('the plan says what is pushed, and why not', async () => {
  const source = await cluster.table({ v: keyword, memo: { type: 'text' }, o: { properties: { k: keyword } } }, []);
  const filter = [oneOf(text, 'a'), oneOf(field('memo'), 'a'), oneOf(field('o', 'text', ['k']), 'a')];
  expect(source.planScan(requestFor({ filter })).verdicts).toEqual([
    { trust: 'exact' },
    { trust: 'local', reason: 'memo is analysed text without a keyword sub-field' },
    { trust: 'superset', reason: 'only Postgres can test all of it' },
  ]);
});
