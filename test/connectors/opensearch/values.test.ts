import { describe, expect, test } from 'vitest';
import type { ColumnDeclaration } from '../../../catalog/declarations.js';
import { compare, field, idsWhere, load, oneOf, readAll, typesOf, useCluster, valuesOf } from './harness.js';

const cluster = useCluster();

function declared(name: string, type: ColumnDeclaration['type'], rest: Partial<ColumnDeclaration> = {}) {
  return { name, type, array: false, path: [name], ...rest };
}

describe('numbers', () => {
  test('keep every digit, in columns and inside objects', async () => {
    const source = await cluster.table({ v: { type: 'long' }, u: { type: 'unsigned_long' }, o: { enabled: false } }, [
      '{"v":9007199254740993,"u":18446744073709551615,"o":{"x":0.12345678901234567890123456789012345678,"y":1.50}}',
    ]);
    expect((await readAll(source, { columns: ['v', 'u', 'o'] })).rows).toEqual([
      ['9007199254740993', '18446744073709551615', '{"x":0.12345678901234567890123456789012345678,"y":1.50}'],
    ]);
    expect(await idsWhere(source, oneOf(field('v', 'bigint'), '9007199254740993'))).toEqual(['1']);
    expect(await idsWhere(source, oneOf(field('v', 'bigint'), '9007199254740992'))).toEqual([]);
  });

  test('in a keyword field keep their spelling, whatever else is selected', async () => {
    const source = await cluster.table({ k: { type: 'keyword' } }, ['{"k":1.50}', '{"k":7}', '{"k":true}']);
    expect(await valuesOf(source, 'k')).toEqual(['1.50', '7', 'true']);
    expect(await idsWhere(source, oneOf(field('k'), '1.50'))).toEqual(['1']);
  });

  test('with a fraction make a dynamically mapped long numeric', async () => {
    const name = await cluster.create({}, [{ price: 5 }]);
    await load(name, [{ price: 5.7 }, { price: '6' }], 2);
    const source = await cluster.open(name);
    expect(typesOf(source).price).toBe('numeric');
    expect(await valuesOf(source, 'price')).toEqual(['5', '5.7', '6']);
    expect(await idsWhere(source, compare(field('price', 'numeric'), '>', '5'))).toEqual(['2', '3']);
  });
});

describe('dates', () => {
  test.each([
    [undefined, '"2024-03-01T10:00:00.123456+02:00"', '2024-03-01T08:00:00.123456Z'],
    [undefined, '2024', '2024-01-01T00:00:00.000000Z'],
    [undefined, '20240301', '1970-01-01T05:37:20.301000Z'],
    [undefined, '-31536000001', '1968-12-31T23:59:59.999000Z'],
    [undefined, '"2024-03"', '2024-03-01T00:00:00.000000Z'],
    [undefined, '"2024-03-01T10:00:00.999999999Z"', '2024-03-01T10:00:00.999999Z'],
    ['epoch_millis', '1924992000000', '2031-01-01T00:00:00.000000Z'],
    ['epoch_second', '1924992000.123456', '2031-01-01T00:00:00.123456Z'],
    ['dd.MM.yyyy HH:mm:ss.SSSSSS', '"01.02.2024 10:00:00.202456"', '2024-02-01T10:00:00.202456Z'],
    ['yyyy-dd-MM', '"2024-01-02"', '2024-02-01T00:00:00.000000Z'],
    ['basic_week_date', '"2020W011"', '2019-12-30T00:00:00.000000Z'],
  ])('in format %s read %s as %s, and are found by it', async (format, stored, timestamp) => {
    const source = await cluster.table({ at: { type: 'date', format } }, [`{"at":${stored}}`, '{}']);
    expect(await valuesOf(source, 'at')).toEqual([timestamp, null]);
    expect(await idsWhere(source, oneOf(field('at', 'timestamptz'), timestamp))).toEqual(['1']);
  });

  test('can be declared on a number of seconds, and are still searched for', async () => {
    const columns = [declared('at', 'timestamptz', { format: 'epoch_seconds' })];
    const source = await cluster.table({ at: { type: 'long' } }, [{ at: 60 }, { at: 120 }, { at: 180 }], { columns });
    const filter = [compare(field('at', 'timestamptz'), '>', '1970-01-01T00:02:30.000000Z')];
    const { rows, records } = await readAll(source, { columns: ['at'], filter });
    expect([rows, records()]).toEqual([[['1970-01-01T00:03:00.000000Z']], 1]);
  });
});

describe('shapes', () => {
  test('a bare value in a multi-valued field is an array of one', async () => {
    const source = await cluster.table({ tags: { type: 'keyword' } }, [
      { tags: ['y', 'x', 'y'] },
      { tags: 'x' },
      { tags: [] },
      {},
    ]);
    expect(await valuesOf(source, 'tags')).toEqual(['{"y","x","y"}', '{"x"}', '{}', null]);
  });

  test('dotted keys and objects are read alike', async () => {
    const documents = [{ 'a.b': 1 }, { a: { b: 2 } }, { 'a.b': 3, a: { b: 4 } }, { a: [{ b: 5 }, { b: 6 }] }];
    const source = await cluster.table({ a: { properties: { b: { type: 'long' } } } }, documents, { flatten: true });
    expect(await valuesOf(source, 'a_b')).toEqual(['{"1"}', '{"2"}', '{"4","3"}', '{"5","6"}']);
    expect(await valuesOf(source, 'a')).toEqual(['{"b":1}', '{"b":2}', '{"b":[4,3]}', '[{"b":5},{"b":6}]']);
    expect(await valuesOf(source, '_extra')).toEqual([null, null, null, null]);
  });

  test('an object is the same however its dots and objects are mixed', async () => {
    const tree = { request: { method: 'GET', body: { bytes: 5, 'app.io/name': 'x' } }, version: '2' };
    // The bits of a number choose, for each inner object in turn, between an object and dotted keys.
    const spelled = (object, bits) =>
      Object.entries(object).flatMap(([name, value]) => {
        if (typeof value !== 'object') return [[name, value]];
        const members = spelled(value, bits >> 2);
        const plain = members.filter(([key]) => !key.includes('/'));
        const dotted = [[], plain, plain.slice(0, 1), plain.slice(1)][bits & 3];
        const inside = members.filter((member) => !dotted.includes(member));
        const whole = inside.length > 0 ? [[name, Object.fromEntries(inside)]] : [];
        return [...dotted.map(([key, member]) => [`${name}.${key}`, member]), ...whole];
      });
    const documents = Array.from({ length: 64 }, (_, bits) => Object.fromEntries(spelled({ http: tree }, bits)));
    const source = await cluster.open(await cluster.create({}, documents), { flatten: true });
    const { rows } = await readAll(source, { columns: ['http', 'http_request', 'http_request_body', '_extra'] });
    expect(rows.map((row) => row.map((text) => JSON.parse(text)))).toEqual(
      documents.map(() => [tree, tree.request, tree.request.body, null]),
    );
    expect(await idsWhere(source, oneOf(field('http_request_method'), 'GET'))).toHaveLength(64);
  });

  test('a path finds an object under dotted keys, in lists too, and other objects keep their keys', async () => {
    const columns = [
      declared('request', 'jsonb', { path: ['http', 'request'] }),
      declared('first', 'text', { path: ['http', 0, 'request', 'method'] }),
    ];
    const documents = [
      { 'http.request.method': 'GET', labels: { 'com.docker.project': 'a' } },
      { http: [{ 'request.method': 'PUT' }, { request: { method: 'POST' } }], 'labels.app.kubernetes.io/name': 'b' },
    ];
    const source = await cluster.open(await cluster.create({}, documents), { columns });
    expect((await readAll(source, { columns: ['request', 'labels'] })).rows).toEqual([
      ['{"method":"GET"}', '{"com.docker.project":"a"}'],
      ['[{"method":"PUT"},{"method":"POST"}]', '{"app.kubernetes.io/name":"b"}'],
    ]);
    expect(await valuesOf(source, 'first')).toEqual(['GET', 'PUT']);
  });

  test.each([[[]], [[null]], [[[]]], [['oak']], [['oak', null]]])('%j beside bare values makes no array', async (t) => {
    const fields = { t: { type: 'keyword' }, o: { properties: { n: { type: 'long' } } } };
    const documents = [{ t: 'ash', o: { n: 1 } }, { t: 'yew', o: [] }, { t }];
    const source = await cluster.table(fields, documents, { flatten: true });
    expect(typesOf(source)).toMatchObject({ t: 'text', o_n: 'bigint' });
    expect(await valuesOf(source, 't')).toEqual(['ash', 'yew', t[0] === 'oak' ? 'oak' : null]);
  });

  test('alias and constant fields have the values that searches see', async () => {
    const source = await cluster.table(
      { k: { type: 'keyword' }, also: { type: 'alias', path: 'k' }, c: { type: 'constant_keyword', value: 'eu' } },
      [{ k: 'a' }, { k: 'b' }],
    );
    const filter = [oneOf(field('also'), 'a'), oneOf(field('c'), 'eu')];
    expect((await readAll(source, { columns: ['also', 'c'], filter })).rows).toEqual([['a', 'eu']]);
  });

  test('unmapped fields of any name are in _extra', async () => {
    const name = await cluster.create(
      { dynamic: false, properties: { constructor: { type: 'keyword' }, raw: { type: 'binary' } } },
      ['{"__proto__":{"x":1.0},"raw":"AP8="}'],
    );
    const { rows } = await readAll(await cluster.open(name), { columns: ['constructor', 'raw', '_extra'] });
    expect(rows).toEqual([[null, '\\x00ff', '{"__proto__":{"x":1.0}}']]);
  });

  test('a column can be declared on a position in a list', async () => {
    const columns = [declared('second', 'integer', { path: ['parts', 1, 'w'] })];
    const source = await cluster.table({}, [{ parts: [{ v: 1 }, { w: 4 }] }, { parts: [{ w: 4 }] }], { columns });
    expect(await valuesOf(source, 'second')).toEqual(['4', null]);
  });
});

describe('a value that ignore_malformed lets in', () => {
  const day = '2031-01-05T00:00:00.000000Z';
  test.each([
    [{ type: 'date' }, '2031-01-05', day, ['', 'junk', '2031-02-30']],
    [{ type: 'date', format: 'dd.MM.yyyy' }, '05.01.2031', day, ['', '2031-01-05']],
    [{ type: 'long' }, 5, '5', ['', 'junk', true]],
    [{ type: 'byte' }, 5, '5', [300]],
    [{ type: 'float' }, 1.5, '1.5', ['', 'NaN']],
    [{ type: 'ip' }, '10.0.0.1', '10.0.0.1', ['', 'localhost']],
  ])('is NULL in %j, and is shown in _extra', async (mapping, good, shown, bad) => {
    const documents = [good, 'format' in mapping ? good : [bad.at(-1), good], ...bad].map((v) => ({ v }));
    const source = await cluster.table({ v: { ...mapping, ignore_malformed: true } }, documents);
    const { type, array } = source.table.columns.find(({ name }) => name === 'v');
    expect([array, await valuesOf(source, 'v')]).toEqual([false, [shown, shown, ...bad.map(() => null)]]);
    expect(await idsWhere(source, { kind: 'null', field: field('v', type), negated: true })).toEqual(['1', '2']);
    expect(await idsWhere(source, { kind: 'null', field: field('v', type), negated: false })).toHaveLength(bad.length);
    expect((await valuesOf(source, '_extra')).map((text) => JSON.parse(text))).toEqual([
      ...documents.map((_ignored) => (_ignored.v === good ? null : { _ignored })),
    ]);
  });

  test('is shown by a column that is declared as text', async () => {
    const columns = [declared('raw', 'text', { path: ['v'] })];
    const source = await cluster.table({ v: { type: 'date', ignore_malformed: true } }, [{ v: 'junk' }], { columns });
    expect((await readAll(source, { columns: ['v', 'raw'] })).rows).toEqual([[null, 'junk']]);
  });
});

describe('a value that does not fit', () => {
  test.each([
    [{ type: 'keyword' }, ['a', 'b'], '2 values', 'v: { type: "text[]" }'],
    [{ type: 'long' }, '', '""', 'v: { type: "text" }'],
    [{ type: 'float' }, '', '""', 'v: { type: "text" }'],
    [{ type: 'long' }, '5.7', '"5.7"', 'v: { type: "numeric" }'],
    [{ type: 'long' }, 5.7, '5.7', 'v: { type: "numeric" }'],
    [{ type: 'keyword' }, 'a\0b', 'text with a NUL character', 'v: { type: "bytea" }'],
  ])('%j as %j names the record and the remedy', async (mapping, v, found, line) => {
    const type = ({ keyword: 'text', long: 'bigint', float: 'double precision' } as const)[mapping.type];
    const source = await cluster.table({ v: mapping }, [], { columns: [declared('v', type)] });
    await load(source.table.name, [{ v }], 7);
    await expect(valuesOf(source, 'v')).rejects.toMatchObject({
      message: expect.stringContaining(
        `opensearch.${source.table.name}, record _id = "7": attribute "v" holds ${found}`,
      ),
      fields: { hint: expect.stringContaining(line) },
    });
    expect(await valuesOf(source, '_id')).toEqual(['7']);
  });

  test('can be read as the remedy says', async () => {
    const source = await cluster.table({ v: { type: 'keyword' } }, [{ v: 'a\0b' }], {
      columns: [declared('v', 'bytea')],
    });
    expect(await valuesOf(source, 'v')).toEqual(['\\x610062']);
  });
});
