import fc from 'fast-check';
import { expect, test } from 'vitest';
import { arrayLiteral } from '../../../catalog/values/array-literal.js';
import { timestampAt } from '../../../catalog/values/time.js';
import type { Contents } from '../../../catalog/writing.js';
import { alteration, insert, insertion, stored, update, writerOf } from './changes.js';
import { never, readAll, useCluster, valuesOf } from './harness.js';

const cluster = useCluster();
const date = (format?: string) => ({ type: 'date', format });

const text = fc.string({ unit: 'binary' }).filter((each) => !each.includes('\0'));
const integer = (min: bigint, max: bigint) => fc.bigInt(min, max).map(String);
const float = (max: number) =>
  fc.double({ min: -max, max, noNaN: true }).map((n) => (Object.is(n, -0) ? '-0' : `${n}`));
const time = (from: string, to: string, stepMillis: number, maxMicros = 0) =>
  fc
    .tuple(fc.integer({ min: Date.parse(from), max: Date.parse(to) }), fc.nat(maxMicros))
    .map(([millis, micros]) => timestampAt(Math.floor(millis / stepMillis) * stepMillis, micros) ?? '');
const [first, last] = ['0001-01-01', '9999-12-31'];

const fields: Record<string, [object, fc.Arbitrary<Contents>]> = {
  keyword: [{ type: 'keyword', ignore_above: 5 }, text],
  tags: [{ type: 'keyword' }, fc.array(fc.option(text))],
  byte: [{ type: 'byte' }, integer(-128n, 127n)],
  long: [{ type: 'long' }, integer(-(2n ** 63n), 2n ** 63n - 1n)],
  unsigned: [{ type: 'unsigned_long' }, integer(0n, 2n ** 64n - 1n)],
  double: [{ type: 'double' }, float(Number.MAX_VALUE)],
  half: [{ type: 'half_float' }, float(65_519)],
  flag: [{ type: 'boolean' }, fc.boolean().map(String)],
  bytes: [{ type: 'binary' }, fc.uint8Array().map((bytes) => `\\x${Buffer.from(bytes).toString('hex')}`)],
  json: [{ enabled: false }, fc.dictionary(text, fc.oneof(text, fc.integer())).map((each) => JSON.stringify(each))],
  iso: [date(), time(first, last, 1, 999)],
  nanos: [{ type: 'date_nanos' }, time('1970-01-01', '2262-01-01', 1, 999)],
  millis: [date('epoch_millis'), time('1970-01-01', last, 1, 999)],
  seconds: [date('epoch_second'), time(first, last, 1000)],
  day: [date('dd/MM/yyyy'), time(first, last, 86_400_000)],
  basic: [date('basic_date_time'), time(first, last, 1)],
  micros: [date("yyyy-MM-dd'T'HH:mm:ss.SSSSSSZ"), time(first, last, 1, 999)],
  mixed: [date('yyyy-MM-dd||yyyy-MM-dd HH:mm:ss||epoch_millis'), time('1971-01-01', last, 500)],
};

test('whatever is inserted or updated reads back the same', async () => {
  const columns = Object.keys(fields);
  const properties = Object.fromEntries(Object.entries(fields).map(([name, [property]]) => [name, property]));
  const source = await cluster.table(properties, [], {
    columns: [{ name: 'tags', type: 'text', array: true, path: ['tags'] }],
  });
  const model = Object.fromEntries(Object.entries(fields).map(([name, [, values]]) => [name, fc.option(values)]));
  const rows = fc.sample(fc.record(model), { seed: 7, numRuns: 400 });
  const edits = fc.sample(fc.record(model, { requiredKeys: [] }), { seed: 8, numRuns: 40 });
  const writer = writerOf(source);

  const insertions = rows.map((row, id) => insertion(source, { _id: String(id), ...row }));
  expect(await writer.apply(insertions, { signal: never })).toEqual([]);
  const updates = await Promise.all(
    edits.map((edit, id) => alteration(source, 'update', String(id), edit as Record<string, Contents>)),
  );
  expect(await writer.apply(updates, { signal: never })).toEqual([]);
  await writer.publish([source]);

  const read = (await readAll(source, { columns: ['_id', ...columns] })).rows;
  const shown = (value: Contents | undefined) => (Array.isArray(value) ? arrayLiteral(value) : value);
  expect(read.sort((left, right) => Number(left[0]) - Number(right[0]))).toEqual(
    rows.map((row, id) => [String(id), ...columns.map((name) => shown({ ...row, ...edits[id] }[name]))]),
  );
});

test('a date that was an epoch number stays one, unless it would be read as a year', async () => {
  const source = await cluster.table({ at: date() }, [{ at: 1e12 }, { at: '1000000000000' }, { at: '2001-01-01' }]);
  for (const id of ['1', '2', '3']) await update(source, id, { at: '2031-01-05T10:00:00.000000Z' });
  expect(await Promise.all(['1', '2', '3'].map((id) => stored(source, id)))).toEqual([
    { at: 1925373600000 },
    { at: '1925373600000' },
    { at: '2031-01-05T10:00:00.000Z' },
  ]);
  await update(source, '1', { at: '1970-01-01T00:00:02.000000Z' });
  expect((await valuesOf(source, 'at'))[0]).toBe('1970-01-01T00:00:02.000000Z');
});

test('check refuses what would not read back, and names the column', async () => {
  const properties = {
    byte: { type: 'byte', ignore_malformed: true },
    unsigned: { type: 'unsigned_long' },
    half: { type: 'half_float' },
    double: { type: 'double' },
    day: date('yyyy-MM-dd'),
    words: date('d MMMM yyyy'),
    nanos: { type: 'date_nanos' },
    kind: { type: 'constant_keyword', value: 'k' },
    other: { type: 'alias', path: 'double' },
    geo: { properties: { town: { type: 'keyword' } } },
  };
  const source = await cluster.open(await cluster.create({ dynamic: 'strict', properties }));
  const cases = [
    ['byte', '128', '22003'],
    ['unsigned', '-1', '22003'],
    ['unsigned', '18446744073709551616', '22003'],
    ['half', '65520', '22003'],
    ['double', 'NaN', '22003'],
    ['double', '-Infinity', '22003'],
    ['day', '2031-01-05T10:00:00.000000Z', '22008'],
    ['day', 'infinity', '22008'],
    ['words', '2031-01-05T00:00:00.000000Z', '22008'],
    ['nanos', '1969-12-31T00:00:00.000000Z', '22008'],
    ['kind', 'x', '22000'],
    ['kind', null, '22000'],
    ['other', '1', '0A000'],
    ['geo', 'null', '22000'],
    ['geo', '[{"zip": 1}]', '22000'],
    ['_extra', '{"x": 1}', '22000'],
  ] as const;
  for (const [column, value, code] of cases) {
    const check = async () => writerOf(source).check(insertion(source, { _id: '1', kind: 'k', [column]: value }));
    await expect(check(), `${column} = ${value}`).rejects.toMatchObject({ code, fields: { column } });
  }
  await insert(source, { _id: '1', kind: 'k', other: '1.5', double: '1.5' });
  expect(await stored(source, '1')).toEqual({ kind: 'k', double: 1.5 });
});
