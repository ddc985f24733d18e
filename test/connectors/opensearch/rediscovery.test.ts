import { describe, expect, onTestFinished, test } from 'vitest';
import type { SchemaDeclaration } from '../../../catalog/declarations.js';
import { SqlState } from '../../../catalog/errors.js';
import { matchesPattern } from '../../../catalog/naming.js';
import { type RelayOptions, startRelay } from '../../../sandbox/relay.js';
import { openSearchUrl } from '../../support/opensearch.js';
import { insert } from './changes.js';
import { call, idsWhere, load, never, typesOf, useCluster } from './harness.js';

const cluster = useCluster();
const mapped = (types: Record<string, string>) => ({
  properties: Object.fromEntries(Object.entries(types).map(([name, type]) => [name, { type }])),
});
const declared = (name: string) => ({ name, source: name, columns: [], flatten: false, keys: {} });
const denial = { status: 403, body: { error: { type: 'security_exception', reason: 'no permissions' } } };

/** A schema behind a relay. All names are given and shown without the stem that keeps tests apart. */
async function schema(settings: { include?: string[]; exclude?: string[]; tables?: string[] } = {}) {
  const stem = cluster.newName();
  const relay = await startRelay(openSearchUrl());
  onTestFinished(() => relay.close());
  const { include = ['*'], exclude = [], tables = [] } = settings;
  const full = (names: string[]) => names.map((name) => stem + name);
  const declaration: Partial<SchemaDeclaration> = {
    include: full(include),
    exclude: full(exclude),
    tables: full(tables).map(declared),
  };
  const connector = cluster.connect(declaration, relay.url, { retrySeconds: 0 });
  return {
    stem,
    relay,
    create: (name: string, mappings = {}, documents: Record<string, unknown>[] = []) =>
      cluster.create(mappings, documents, {}, stem + name),
    drop: (name: string) => call('DELETE', stem + name),
    alias: (alias: string, action: 'add' | 'remove', ...indexes: string[]) =>
      call('POST', '_aliases', { actions: [{ [action]: { indices: full(indexes), alias: stem + alias } }] }),
    async discover(only?: string[]) {
      const { sources, unreadable } = await connector.discover(never, only && new Set(full(only)));
      const short = (name: string) => name.slice(stem.length);
      const tables = Object.fromEntries(sources.map((source) => [short(source.table.name), source]));
      const errors = Object.fromEntries(unreadable.map(({ table, error }) => [short(table), error.code]));
      return { tables, names: Object.keys(tables), errors };
    },
  };
}

/** As the security plugin does, refuses a request whose names and patterns reach the index. */
function forbidding(index: string): RelayOptions['intercept'] {
  return ({ path }) => {
    const entries = decodeURIComponent(path).split(/[/,?]/);
    const reaches = (prefix: string) => entries.some((entry) => matchesPattern(entry, prefix + index));
    return reaches('') && !reaches('-') ? denial : undefined;
  };
}

describe('a user who may see only some indexes', () => {
  test.each([
    [{ include: ['people', 'missing'] }, {}],
    [{ include: ['people*'], exclude: ['people_private'] }, {}],
    [{ include: ['*'], exclude: ['*private', 'missing'] }, {}],
    [{ include: ['*'], exclude: ['*'], tables: ['people'] }, {}],
    [{ include: ['people', 'people_private'] }, { people_private: SqlState.insufficientPrivilege }],
    [{ include: ['people', '*private'] }, { '*private': SqlState.insufficientPrivilege }],
  ])('sees them with %j', async (settings, errors) => {
    const { create, relay, discover } = await schema(settings);
    await create('people');
    relay.intercept = forbidding(await create('people_private'));
    const found = await discover();
    expect([found.names, found.errors]).toEqual([['people'], errors]);
    expect(relay.log.some(({ status }) => status === denial.status)).toBe(Object.keys(errors).length > 0);
  });

  test('keeps the tables of a pattern that a new index spoils', async () => {
    const { create, relay, discover } = await schema({ include: ['people*', 'orders'] });
    await create('people');
    await create('orders');
    await discover();
    relay.intercept = forbidding(await create('people_private'));
    const { names, errors } = await discover();
    expect([names, Object.keys(errors)]).toEqual([['orders', 'people'], ['people*']]);
  });
});

test.each([{ include: ['people'] }, { include: ['*'], exclude: ['*'] }])(
  'a declared alias of one index has no _index with %j',
  async (settings) => {
    const { create, alias, discover } = await schema({ ...settings, tables: ['people_now'] });
    await create('v1');
    await alias('people_now', 'add', 'v1');
    expect((await discover()).tables.people_now.table.primaryKey).toEqual(['_id']);
  },
);

describe('a table that is gone', () => {
  test('is left out without an error, unless it is declared', async () => {
    const { create, alias, drop, discover, stem } = await schema({ tables: ['declared'] });
    for (const name of ['kept', 'deleted', 'closed1', 'closed2', 'declared']) await create(name);
    await alias('ofdeleted', 'add', 'deleted');
    await alias('ofclosed', 'add', 'closed1', 'closed2');
    await alias('removed', 'add', 'kept');
    expect((await discover()).names).toHaveLength(8);

    await Promise.all([drop('deleted'), drop('declared'), alias('removed', 'remove', 'kept')]);
    await call('POST', `${stem}closed*/_close`);
    const { names, errors } = await discover();
    expect([names, errors]).toEqual([['kept'], { declared: SqlState.undefinedTable }]);
    await call('POST', `${stem}closed*/_open`);
    expect((await discover()).names).toEqual(['closed1', 'closed2', 'kept', 'ofclosed']);
  });

  test('between its listing and its survey fails no other', async () => {
    const { create, drop, discover, relay } = await schema();
    await Promise.all([create('kept'), create('deleted')]);
    relay.intercept = async ({ operation }) => {
      if (operation !== 'msearch') return undefined;
      relay.intercept = undefined;
      await drop('deleted');
    };
    const { names, errors } = await discover();
    expect([names, errors]).toEqual([['kept'], {}]);
  });
});

describe('a table is described from scratch', () => {
  const fresh = { _id: 'text', b: 'text', _extra: 'jsonb' };

  test.each([
    ['readable', undefined],
    ['denied', denial],
  ])('once its index is made again, with its settings %s', async (_, answer) => {
    const { create, drop, discover, relay } = await schema();
    relay.intercept = ({ operation }) => (operation === 'settings' ? answer : undefined);
    await create('t', mapped({ a: 'long', b: 'long' }), [{ _routing: 'r', b: 1 }]);
    expect((await discover()).tables.t.table.primaryKey).toEqual(['_id', '_routing']);
    await drop('t');
    await create('t', mapped({ b: 'keyword' }));
    expect(typesOf((await discover()).tables.t)).toEqual(fresh);
  });

  test('once its index is made again with the same mapping', async () => {
    const { create, drop, discover } = await schema();
    await create('t', mapped({ b: 'keyword' }), [{ _routing: 'r', b: ['x', 'y'] }]);
    await discover();
    await drop('t');
    await create('t', mapped({ b: 'keyword' }));
    expect(typesOf((await discover()).tables.t)).toEqual(fresh);
  });

  test('once its alias has moved, but not while an index remains', async () => {
    const { create, alias, discover } = await schema({ include: ['t'] });
    await create('blue', mapped({ a: 'long' }));
    await create('green', mapped({ b: 'keyword' }));
    await create('red', mapped({ b: 'keyword' }));
    await alias('t', 'add', 'blue');
    expect((await discover()).tables.t.table.primaryKey).toEqual(['_id']);
    await alias('t', 'add', 'green');
    expect((await discover()).tables.t.table.primaryKey).toEqual(['_id', '_index']);
    await alias('t', 'remove', 'blue');
    expect(Object.keys(typesOf((await discover()).tables.t))).toEqual(['_id', 'a', '_extra', '_index', 'b']);
    await alias('t', 'add', 'red');
    await alias('t', 'remove', 'green');
    expect(typesOf((await discover()).tables.t)).toEqual(fresh);
  });

  test('once its pattern has only new indexes, but not while it has none', async () => {
    const { create, drop, discover } = await schema({ include: [], tables: ['day*'] });
    const columns = async () => Object.keys(typesOf((await discover()).tables['day*']));
    await create('day1', mapped({ a: 'long' }));
    await discover();
    await drop('day1');
    expect(await columns()).toEqual(['_id', '_index', 'a', '_extra']);
    await create('day2', mapped({ b: 'long' }));
    expect(await columns()).toEqual(['_id', '_index', 'b', '_extra']);
  });
});

test('routing joins the key when it begins, or as soon as it is required', async () => {
  const { create, discover } = await schema();
  const later = await create('later', {}, [{}]);
  await create('required', { _routing: { required: true } });
  const { tables } = await discover();
  expect(tables.later.table.primaryKey).toEqual(['_id']);
  await insert(tables.required, { _id: '1', _routing: 'r' });
  expect(await idsWhere(tables.required)).toEqual(['1']);
  await load(later, [{ _routing: 'r' }], 2);
  expect((await discover()).tables.later.table.primaryKey).toEqual(['_id', '_routing']);
});

test('a table that cannot be described for a moment keeps its description, unless it is another by now', async () => {
  const { create, drop, discover, relay } = await schema();
  for (const name of ['kept', 'remade']) await create(name, mapped({ a: 'long' }));
  const before = await discover();
  await drop('remade');
  await create('remade');
  relay.intercept = ({ operation }) => (operation === 'msearch' ? { status: 503, body: {} } : undefined);
  const { tables, names, errors } = await discover();
  expect([names, Object.keys(errors)]).toEqual([['kept'], ['kept', 'remade']]);
  expect(tables.kept.table).toBe(before.tables.kept.table);
});

test('only the tables that are asked about are described again', async () => {
  const { create, drop, discover, relay, stem } = await schema();
  for (const name of ['asked', 'other', 'gone']) await create(name);
  await create('sourceless', { _source: { enabled: false } });
  await discover();
  for (const name of ['asked', 'other']) await load(stem + name, [{ added: 1 }]);
  await drop('gone');
  relay.reset();
  const { tables, names, errors } = await discover(['asked']);
  expect([names, Object.keys(errors)]).toEqual([['asked', 'other'], ['sourceless']]);
  expect([typesOf(tables.asked).added, typesOf(tables.other).added, relay.counts().records]).toEqual([
    'bigint',
    undefined,
    1,
  ]);
});

test('a cluster that forbids naming indexes in a body is asked about each table alone', async () => {
  const { create, discover, relay } = await schema();
  for (const name of ['a', 'b']) await create(name, {}, [{ k: 1 }, { k: 2 }, { k: [3, 4] }]);
  const error = { type: 'illegal_argument_exception', reason: 'explicit index in multi search is not allowed' };
  relay.intercept = ({ body }) => (/^\{"index":/m.test(body) ? { status: 400, body: { error } } : undefined);
  const { tables, errors } = await discover();
  expect([typesOf(tables.a).k, typesOf(tables.b).k, errors]).toEqual(['bigint[]', 'bigint[]', {}]);
});

describe('a sample', () => {
  const unindexed = { properties: { blob: { type: 'object', enabled: false } } };
  const megabyte = 'x'.repeat(2 ** 20);

  test('of large documents has fewer of them', async () => {
    const { create, discover, relay } = await schema();
    await create('large', unindexed, Array(20).fill({ blob: megabyte }));
    await create('small', {}, Array(30).fill({ k: 1 }));
    expect([(await discover()).names, relay.counts().records]).toEqual([['large', 'small'], 15 + 30]);
  });

  test('that proves too large shrinks, and fails no other', async () => {
    const { create, discover, relay } = await schema();
    const documents = Array.from({ length: 40 }, (_, at) => ({ n: at === 3 ? 0.5 : 1 }));
    for (const name of ['huge', 'small']) await create(name, mapped({ n: 'long' }), documents);
    relay.intercept = ({ path, body }) =>
      (path + body).includes('huge') && body.includes('"size":38')
        ? { body: { padding: megabyte.repeat(65) } }
        : undefined;
    const { tables, errors } = await discover();
    expect([typesOf(tables.huge).n, typesOf(tables.small).n, errors]).toEqual(['numeric', 'numeric', {}]);
  });
});
