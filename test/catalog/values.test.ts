import { describe, expect, test } from 'vitest';
import type { ScalarType } from '../../catalog/table.js';
import { arrayElements, arrayLiteral } from '../../catalog/values/array-literal.js';
import { compareDecimals, compareText } from '../../catalog/values/compare.js';
import { converterFor } from '../../catalog/values/convert.js';
import { matchesLike, parseLike } from '../../catalog/values/like.js';
import { Misfit } from '../../catalog/values/misfit.js';
import { ExactNumber, type Stored } from '../../catalog/values/stored.js';
import { epochOf, timestampFromEpoch } from '../../catalog/values/time.js';

const exact = (text: string) => new ExactNumber(text);
const convert = (type: ScalarType, value: Stored) => converterFor({ type, array: false })(value);

describe('conversion', () => {
  test.each<[ScalarType, Stored, string | null]>([
    ['text', exact('1.50'), '1.50'],
    ['text', ['only'], 'only'],
    ['text', [], null],
    ['numeric', '+1.50e1', '15'],
    ['numeric', 1e21, '1000000000000000000000'],
    ['bigint', exact('-9223372036854775808'), '-9223372036854775808'],
    ['integer', '5.0', '5'],
    ['real', 0.1, '0.10000000149011612'],
    ['double precision', exact('-0.0'), '-0'],
    ['boolean', 'false', 'false'],
    ['bytea', 'a\0\ud800', '\\x6100eda080'],
    ['timestamptz', '2024-02-29 23:30-01:00', '2024-03-01T00:30:00.000000Z'],
    ['timestamptz', '2024-01-01T23:59:59.9999999Z', '2024-01-02T00:00:00.000000Z'],
    ['date', '2024-02-29', '2024-02-29'],
    ['uuid', 'ABCDEF00-0000-0000-0000-000000000000', 'abcdef00-0000-0000-0000-000000000000'],
    ['jsonb', { a: [exact('1.50'), Uint8Array.of(255)] }, '{"a":[1.50,"/w=="]}'],
  ])('to %s takes %j', (type, value, wanted) => {
    expect(convert(type, value)).toBe(wanted);
  });

  test.each<[ScalarType, Stored]>([
    ['text', ['a', 'b']],
    ['text', {}],
    ['text', '\ud800'],
    ['numeric', ''],
    ['integer', 5.7],
    ['smallint', 32768],
    ['bigint', exact('9223372036854775808')],
    ['real', 1e-60],
    ['double precision', exact('1e400')],
    ['boolean', 1],
    ['timestamptz', '2023-02-29'],
    ['timestamptz', 1700000000],
    ['date', '2024-02-29T10:00:00Z'],
    ['jsonb', { 'a\0': 1 }],
  ])('to %s refuses %j', (type, value) => {
    expect(() => convert(type, value)).toThrow(Misfit);
  });
});

test('epoch numbers go to timestamps and back', () => {
  expect(timestampFromEpoch('-0.000001', 'epoch_seconds')).toBe('1969-12-31T23:59:59.999999Z');
  expect(epochOf('1969-12-31T23:59:59.999999Z', 'epoch_millis')).toBe('-0.001');
  expect(timestampFromEpoch('1700000000000', 'epoch_seconds')).toBeUndefined();
});

test('array literals keep any text', () => {
  const texts = ['', 'NULL', 'a,"b"\\', '{\n}'];
  expect(arrayElements(arrayLiteral([null, ...texts]))).toEqual(texts);
});

test('text is ordered by UTF-8 bytes, and decimals by all their digits', () => {
  expect(['😀', '～', 'a', ''].sort(compareText)).toEqual(['', 'a', '～', '😀']);
  expect(compareDecimals('9007199254740993', '9007199254740992')).toBeGreaterThan(0);
});

test.each([
  ['_', '😀', true],
  ['%a_', 'aab', true],
  ['a\\%', 'ab', false],
  ['%', '', true],
  [`${'%a'.repeat(50)}b`, 'a'.repeat(1000), false],
])('LIKE %s', (pattern, text, matches) => {
  expect(matchesLike(parseLike(pattern) ?? [], text)).toBe(matches);
});
