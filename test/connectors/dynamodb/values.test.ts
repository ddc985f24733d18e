import { expect, test } from 'vitest';
import type { Predicate } from '../../../catalog/predicate.js';
import { column, compare, count, is, lookUp, numeric, read, request, Store, text, times } from './harness.js';

const store = new Store();
const byId = { key: ['id:S'] };

test('every DynamoDB type survives exactly', async () => {
  const digits = '1234567890123456789012345678.9012345678';
  const item = {
    id: 'a',
    big: { N: digits },
    bytes: { B: Uint8Array.of(0, 255) },
    control: 'a\t\n\\"\u0001😀',
    empty: { M: {} },
    flag: false,
    map: { M: { n: { N: '9007199254740993' }, l: { L: [{ NULL: true }, { B: Uint8Array.of(1) }, { NS: ['1.50'] }] } } },
    nothing: null,
    numbers: { NS: ['7', '1e2'] },
    words: { SS: ['a,b', '"'] },
  };
  await store.create('types', byId, [item]);
  const source = await store.open('types');
  const { columns } = source.table;
  const { rows } = await read(source, request(columns.map(({ name }) => name)));
  expect(columns.map(({ name, type, array }, at) => [name, type + (array ? '[]' : ''), rows[0]?.[at]])).toEqual([
    ['id', 'text', 'a'],
    ['big', 'numeric', digits],
    ['bytes', 'bytea', '\\x00ff'],
    ['control', 'text', item.control],
    ['empty', 'jsonb', '{}'],
    ['flag', 'boolean', 'false'],
    ['map', 'jsonb', '{"n":9007199254740993,"l":[null,"AQ==",[1.5]]}'],
    ['nothing', 'text', null],
    ['numbers', 'numeric[]', '{"7","100"}'],
    ['words', 'text[]', '{"a,b","\\""}'],
    ['_extra', 'jsonb', null],
  ]);
});

test('long numbers and binary serve as join keys', async () => {
  const items = ['9007199254740992', '9007199254740993'].map((N) => ({ n: { N }, b: { B: Uint8Array.of(200) } }));
  await store.create('keys', { key: ['n:N', 'b:B'] }, items);
  const wanted = { ...request(['n']), keyFields: [numeric('n'), { column: 'b', path: [], type: 'bytea' as const }] };
  const keys = [
    ['9007199254740993', '\\xc8'],
    ['1', '\\x'],
  ];
  expect((await lookUp(await store.open('keys'), wanted, [keys])).lines).toEqual(['9007199254740993']);
});

test('any attribute name can be read and filtered on', async () => {
  const names = ['constructor', 'a.b', 'size', '#0', ':0', 'ctid', '_extra', 'x'.repeat(70)];
  await store.create('names', byId, [
    { id: 'a', ...Object.fromEntries(names.map((name) => [name, 'v'])) },
    { id: 'b' },
  ]);
  const source = await store.open('names');
  const columns = source.table.columns.slice(1, -1).map(({ name }) => name);
  expect(columns).toHaveLength(names.length);
  expect((await read(source, request(columns))).lines).toEqual(
    [null, 'v'].map((value) => names.map(() => `${value}`).join('|')),
  );
  expect(
    (
      await read(
        source,
        request(
          ['id'],
          columns.map((name) => is(text(name), 'v')),
        ),
      )
    ).lines,
  ).toEqual(['a']);
});

test('an attribute called __proto__ is data', async () => {
  await store.create('proto', byId, [{ id: 'a', marker: { M: { marker: { B: Uint8Array.of(1) } } } }]);
  // dynalite loses the name.
  store.relay.intercept = async (_, forward) => {
    const answer = await forward();
    return { ...answer, body: answer.body.replaceAll('marker', '__proto__') };
  };
  const source = await store.open('proto');
  expect((await read(source, request(['__proto__', '_extra']))).rows).toEqual([['{"__proto__":"AQ=="}', null]]);
});

test('a pushed filter keeps the values that convert', async () => {
  await store.create('mixed', byId, [
    { id: 'a', code: 5, qty: '7.0' },
    { id: 'b', code: { L: [{ S: '5' }] }, qty: { NS: ['7'] } },
    { id: 'c', code: '6', qty: 8 },
    { id: 'd', code: { L: [] }, qty: null },
  ]);
  const source = await store.open('mixed', { columns: [column('code', 'text'), column('qty', 'integer')] });
  const ids = async (predicate: Predicate) => (await read(source, request(['id'], [predicate]))).lines;
  expect(await ids(is(text('code'), '5'))).toEqual(['a', 'b']);
  expect(await ids(compare({ ...numeric('qty'), type: 'integer' }, '<', '7.5'))).toEqual(['a', 'b']);
  expect(await ids({ kind: 'null', field: text('code'), negated: false })).toEqual(['d']);
  expect(await ids({ kind: 'in', field: text('code'), values: ['5'], negated: true })).toEqual(['c']);
});

test('a count reads the rows, to include one-element lists and sets that the sample missed', async () => {
  await store.create('late', byId, [{ id: 'a', state: 'open' }]);
  const source = await store.open('late');
  await store.put('late', [
    { id: 'b', state: { SS: ['open'] } },
    { id: 'c', state: { L: [{ S: 'open' }] } },
    { id: 'd', state: 'shut' },
  ]);
  const filter = [is(text('state'), 'open')];
  expect(await count(source, filter)).toBeUndefined();
  expect((await read(source, request([], filter))).rows).toHaveLength(3);
});

test('a misfit is an error with its remedy, behind a filter too', async () => {
  await store.create('misfit', byId, [{ id: 'a', qty: 'many', note: 'a\0b' }]);
  const source = await store.open('misfit', { columns: [column('qty', 'numeric')] });
  await expect(read(source, request(['id'], [compare(numeric('qty'), '>', '1')]))).rejects.toMatchObject({
    message: expect.stringMatching(/dynamodb\.misfit.*id = "a".*"qty"/),
    fields: { hint: expect.stringContaining('qty: { type: "text" }') },
  });
  await expect(read(source, request(['note']))).rejects.toThrow(/NUL/);
});

test('conditions on nested paths and sets are sent', async () => {
  const items = times(6, (n) => ({
    id: `i${n}`,
    box: { M: { kg: n === 5 ? { S: '1' } : { N: `${n}` } } },
    zones: { NS: [`${n}`, '99'] },
  }));
  await store.create('nested', byId, items);
  const source = await store.open('nested');
  expect(await read(source, request(['id'], [is(numeric('box', 'kg'), '1')]))).toMatchObject({
    lines: ['i1', 'i5'],
    plan: { verdicts: [{ trust: 'superset' }] },
  });
  expect(
    (await read(source, request(['id'], [{ kind: 'overlaps', field: numeric('zones'), values: ['2'] }]))).lines,
  ).toEqual(['i2']);
  expect(source.planScan(request(['id'], [is(text('box', '0'), 'x')])).verdicts).toMatchObject([{ trust: 'local' }]);
});
