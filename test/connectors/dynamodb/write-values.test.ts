import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { arrayLiteral } from '../../../catalog/values/array-literal.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { timestampAt } from '../../../catalog/values/time.js';
import type { Contents } from '../../../catalog/writing.js';
import { column, declare, is, lookUp, read, request, text, times } from './harness.js';
import { change, commit, insert, WritableStore, writerOf } from './write-harness.js';

const store = new WritableStore();
const bytes = Uint8Array.of(0, 255);
const S = (S: string) => ({ S });
const N = (N: string) => ({ N });

describe('a versioned read', () => {
  it('ends each row with the whole item, in text that Postgres can hold', async () => {
    await store.create('versions', { key: ['id:S'] }, [{ id: 'a', odd: 'x\0y', raw: { B: bytes } }]);
    const source = await store.open('versions');
    const wanted = request(['id'], [], { versioned: true });
    const { rows } = await lookUp(source, { ...wanted, keyFields: [text('id')] }, [[['a']]]);
    expect(rows).toEqual([['a', '{"id":{"S":"a"},"odd":{"S":"x\\u0000y"},"raw":{"B":"AP8="}}']]);
    expect((await read(source, wanted)).rows).toEqual(rows);
  });
});

describe('an update', () => {
  it('keeps stored types, and whatever it does not set', async () => {
    const item = {
      id: S('a'),
      tags: { SS: ['x'] },
      list: { L: [S('x')] },
      code: N('7'),
      label: N('8'),
      price: S('1.5'),
      epoch: N('5'),
      iso: S('2020-01-01T00:00:00Z'),
      doc: { M: { set: { NS: ['1'] }, raw: { B: bytes }, moved: { L: [S('a'), { B: bytes }] }, n: N('1') } },
      gone: S('x'),
      other: { BS: [bytes] },
    };
    await store.create('types', { key: ['id:S'] }, [item]);
    const source = await store.open('types', {
      columns: [
        column('list', 'text', { array: true }),
        column('code', 'text'),
        column('label', 'text'),
        column('price', 'numeric'),
        column('epoch', 'timestamptz', { format: 'epoch_seconds' }),
        column('iso', 'timestamptz'),
      ],
    });
    const time = '2031-01-05T10:00:00.000000Z';
    const doc = '{"n": 12345678901234567890.10, "raw": "AP8=", "set": [1], "moved": ["AP8="]}';
    const set = { tags: ['y'], list: ['y', 'y', null], code: '9', label: '09', price: '2', epoch: time, iso: time };
    await commit(change(source, ['a'], { ...set, doc, gone: null }));
    const { gone: _, ...kept } = item;
    expect(await store.items('types')).toEqual([
      {
        ...kept,
        tags: { SS: ['y'] },
        list: { L: [S('y'), S('y'), { NULL: true }] },
        code: N('9'),
        label: S('09'),
        price: S('2'),
        epoch: N('1925373600'),
        iso: S('2031-01-05T10:00:00Z'),
        doc: { M: { ...item.doc.M, moved: { L: [{ B: bytes }] }, n: N('12345678901234567890.1') } },
      },
    ]);
  });

  it('makes missing parents, and leaves the siblings that others have written', async () => {
    await store.create('nested', { key: ['id:S'] }, [{ id: 'a' }]);
    const at = (name: string, ...path: (string | number)[]) => column(name, 'text', { path });
    const source = await store.open('nested', {
      columns: [at('city', 'm', 'at', 'city'), at('zip', 'm', 'at', 'zip'), at('first', 'l', 0), at('third', 'l', 2)],
    });
    const late = await change(source, ['a'], { zip: '0' });
    await commit(change(source, ['a'], { city: 'Oslo', first: 'x' }));
    await expect(commit(late)).rejects.toMatchObject({ code: '40001' });

    const zip = await change(source, ['a'], { zip: '1' });
    await commit(change(source, ['a'], { city: 'Rome', first: null }));
    await commit(zip);
    expect(await store.items('nested')).toEqual([
      { id: S('a'), m: { M: { at: { M: { city: S('Rome'), zip: S('1') } } } }, l: { L: [{ NULL: true }] } },
    ]);
    await expect(commit(change(source, ['a'], { third: 'x' }))).rejects.toThrow(/reaches position 2/);

    const orphan = await change(source, ['a'], { zip: null });
    await store.put('nested', [{ id: 'a' }]);
    await expect(commit(orphan)).rejects.toMatchObject({ code: '40001' });
  });

  it('changes just the attributes that differ in _extra', async () => {
    await store.create('extra', { key: ['id:S'] }, []);
    const source = await store.open('extra');
    await store.put('extra', [{ id: 'a', set: { SS: ['x'] }, n: 1, gone: true }]);
    await commit(change(source, ['a'], { _extra: '{"set": ["x"], "n": 2, "constructor": null}' }));
    expect(JSON.parse(store.relay.log.at(-1)?.body ?? '').UpdateExpression).toBe('SET #2=:3,#4=:4 REMOVE #3');
    expect(Object.entries((await store.items('extra'))[0] ?? {})).toEqual(
      Object.entries({ id: S('a'), set: { SS: ['x'] }, n: N('2'), constructor: { NULL: true } }),
    );
  });

  it('sends a member named __proto__', async () => {
    const source = await store.open('extra');
    const _extra = '{"__proto__":{"__proto__":1}}';
    // dynalite cannot store it.
    store.relay.intercept = () => ({ body: {} });
    await commit(insert(source, { id: 'proto', _extra }));
    expect(store.relay.log.at(-1)?.body).toContain('"__proto__":{"M":{"__proto__":{"N":"1"}}}');
  });
});

describe('check', () => {
  it.each<[Record<string, Contents>, string, RegExp]>([
    [{ n: '1'.repeat(39) }, '22000', /cannot hold the number/],
    [{ n: 'NaN' }, '22000', /cannot hold the number/],
    [{ m: `{"a": [1e200]}` }, '22000', /cannot hold the number/],
    [{ m: 'null' }, '22000', /null/],
    [{ m: '{"": 1}' }, '22000', /empty name/],
    [{ m: `${'['.repeat(33)}${']'.repeat(33)}` }, '22000', /32 deep/],
    [{ m: '{"a": "x"}', m_a: 'y' }, '22000', /another column/],
    [{ tags: [] }, '22000', /set/],
    [{ tags: ['a', 'a'] }, '22000', /set/],
    [{ tags: ['a', null] }, '22000', /set/],
    [{ at: 'infinity' }, '22000', /years/],
    [{ id: '' }, '22000', /empty or too long/],
    [{ id: 'é'.repeat(1025) }, '22000', /empty or too long/],
    [{ rank: 'first' }, '22000', /must have the type N/],
    [{ _extra: '{"n": 1}' }, '22000', /column of its own/],
    [{ _extra: '[1]' }, '22000', /an object/],
    [{ m_a: 'x'.repeat(410_000) }, '54000', /400 KB/],
  ])('refuses case %#', async (columns, code, message) => {
    if (!(await store.items('checked').catch(() => undefined))) {
      const item = { id: 'a', n: 1, tags: { SS: ['a'] }, m: { M: { a: S('x') } } };
      await store.create('checked', { key: ['id:S'], global: { byRank: ['rank:N'] } }, [item]);
    }
    const declared = [column('rank', 'text'), column('at', 'timestamptz')];
    const source = await store.open('checked', { flatten: true, columns: declared });
    const check = () => writerOf(source).check(insert(source, { id: 'b', ...columns }));
    expect(check).toThrow(expect.objectContaining({ code, message: expect.stringMatching(message) }));
    expect(store.relay.log).toEqual([]);
  });

  it('refuses a condition that is too long to send', async () => {
    const names = times(200, (n) => `c${n}`);
    const source = await store.open('checked', { columns: names.map((name) => column(name, 'text')) });
    await commit(change(source, ['a'], { c0: 'x' }, { dependsOn: names.slice(0, 130) }));
    await expect(commit(change(source, ['a'], { c0: 'y' }, { dependsOn: names }))).rejects.toThrow(/4 KB/);
  });
});

describe('an entity', () => {
  const keys = { pk: 'U#{user}', sk: 'O#{order}', gpk: 'S#{state}', gsk: '{day}#{order}' };
  const lines = declare('lines', { source: 'app', keys: { pk: 'U#{user}', sk: 'O#{order}#L#{n}' } });
  const open = () => store.open('orders', { source: 'app', keys }, { tables: [lines] });
  const stored = async () => (await store.items('app')).find(({ sk }) => sk?.S === 'O#2');

  it('builds its keys, and keeps those of an index in step', async () => {
    const shape = { key: ['pk:S', 'sk:S'], global: { byState: ['gpk:S', 'gsk:S'] } };
    await store.create('app', shape, [{ pk: 'U#a', sk: 'O#1', user: 'a' }]);
    const source = await open();
    const base = { pk: S('U#b'), sk: S('O#2'), user: S('b') };
    await commit(insert(source, { user: 'b', order: '2', state: 'open', day: 'mon' }));
    expect(await stored()).toEqual({ ...base, gpk: S('S#open'), gsk: S('mon#2') });

    const stale = await change(source, ['b', '2'], { state: 'late' });
    await commit(change(source, ['b', '2'], { day: 'tue' }));
    await expect(commit(stale)).rejects.toMatchObject({ code: '40001' });
    expect(await stored()).toEqual({ ...base, gpk: S('S#open'), gsk: S('tue#2') });

    await expect(commit(change(source, ['b', '2'], { state: null }))).rejects.toThrow(/"day" would not read back/);
    await commit(change(source, ['b', '2'], { state: null, day: null }));
    expect(await stored()).toEqual(base);
  });

  it('spells a new date in a key as a date', async () => {
    await store.create('dated', { key: ['pk:S'], global: { byDue: ['due:S'], byDay: ['gpk:S'] } }, []);
    const columns = [column('due', 'date'), column('day', 'date')];
    const source = await store.open('dated', { keys: { pk: 'T#{id}', gpk: 'D#{day}' }, columns });
    await commit(insert(source, { id: '1', due: '2031-01-05', day: '2031-01-06' }));
    expect(await store.items('dated')).toEqual([{ pk: S('T#1'), due: S('2031-01-05'), gpk: S('D#2031-01-06') }]);
  });

  it('refuses keys that would not read back', async () => {
    const source = await open();
    await expect(commit(insert(source, { user: 'b', order: '3#L#1' }))).rejects.toThrow(/another's/);
    await expect(commit(insert(source, { user: 'b', order: '3', state: 'open' }))).rejects.toThrow(/"state"/);
    await expect(commit(insert(source, { user: 'b', order: '3', pk: 'U#c' }))).rejects.toThrow(/another column/);
    await expect(commit(change(source, ['b', '2'], { pk: 'U#c' }))).rejects.toMatchObject({ code: '0A000' });
    const loose = await store.open('loose', { source: 'app', keys: { pk: '{a}#{b}', sk: 'X' } });
    await expect(commit(insert(loose, { a: 'x#y', b: 'z' }))).rejects.toThrow(/"a" would not read back/);
    expect(store.writes).toEqual([]);
  });
});

it('reads back whatever was inserted, and whatever an update made of it', async () => {
  const decimal = fc
    .tuple(fc.bigInt({ min: -(10n ** 38n) + 1n, max: 10n ** 38n - 1n }), fc.integer({ min: -90, max: 80 }))
    .map(([digits, exponent]) => canonicalDecimal(`${digits}e${exponent}`) as string);
  const string = fc.oneof(fc.string({ unit: 'grapheme' }), fc.constantFrom('1', '1.0', 'true', 'AP8='));
  const time = fc
    .tuple(fc.integer({ min: -6e13, max: 2e14 }), fc.constantFrom(0, 1, 999))
    .map(([millis, micros]) => timestampAt(millis, micros) as string);
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(string, fc.integer(), fc.boolean()),
      fc.array(fc.option(tie('json')), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom('a', 'b', 'a.b', 'S'), fc.option(tie('json')), { noNullPrototype: true }),
    ),
  }));
  const kinds = [
    [column('text', 'text'), string],
    [column('numeric', 'numeric'), decimal],
    [column('bigint', 'bigint'), fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }).map(String)],
    [column('real', 'real'), fc.float({ min: 2 ** -100, max: 2 ** 100, noNaN: true }).map(String)],
    [column('boolean', 'boolean'), fc.boolean().map(String)],
    [column('bytea', 'bytea'), fc.uint8Array().map((each) => `\\x${Buffer.from(each).toString('hex')}`)],
    [column('iso', 'timestamptz'), time],
    [column('epoch', 'timestamptz', { format: 'epoch_seconds', path: ['m', 'at'] }), time],
    [column('day', 'date', { path: ['m', 'in', 'day'] }), time.map((each) => each.slice(0, 10))],
    [column('list', 'text', { array: true }), fc.array(fc.option(string), { maxLength: 3 })],
    [column('jsonb', 'jsonb'), json.map((value) => JSON.stringify(value))],
  ] as const;
  await store.create('random', { key: ['id:S'] }, []);
  const source = await store.open('random', { columns: kinds.map(([declared]) => declared) });
  const names = kinds.map(([{ name }]) => name);
  const row = fc.record<Record<string, Contents>>(
    Object.fromEntries(kinds.map(([{ name }, values]) => [name, fc.option<Contents>(values)])),
    { requiredKeys: [] },
  );
  const comparable = (value: Contents | undefined, at: number) => {
    if (typeof value !== 'string') return value ? arrayLiteral(value) : null;
    return names[at] === 'jsonb' ? JSON.parse(value) : value;
  };

  let rows = 0;
  const property = fc.asyncProperty(row, row, async (first, second) => {
    const id = String(rows++);
    const readsAs = async (expected: Record<string, Contents>) => {
      const found = await read(source, request(names, [is(text('id'), id)]));
      expect(found.rows[0]?.map(comparable)).toEqual(names.map((name) => expected[name]).map(comparable));
    };
    await commit(insert(source, { id, ...first }));
    await readsAs(first);
    await commit(change(source, [id], second, { dependsOn: names }));
    await readsAs({ ...first, ...second });
    await commit(change(source, [id], {}, { kind: 'delete', dependsOn: [...names, '_extra'] }));
  });
  const { PGSPAN_TEST_SEED = 1, PGSPAN_TEST_RUNS = 50 } = process.env;
  await fc.assert(property, { seed: Number(PGSPAN_TEST_SEED), numRuns: Number(PGSPAN_TEST_RUNS) });
  expect(await store.items('random')).toEqual([]);
});
