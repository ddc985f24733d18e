import { DeleteItemCommand } from '@aws-sdk/client-dynamodb';
import { expect, test } from 'vitest';
import type { ColumnDeclaration } from '../../../catalog/declarations.js';
import { TableChanged } from '../../../catalog/errors.js';
import type { Source } from '../../../catalog/source.js';
import { column, declare, descending, instant, is, lookUp, read, request, signal, text, times } from './harness.js';
import { change, commit, insert, WritableStore } from './write-harness.js';

const store = new WritableStore();
const uuid = (n: number) => `0000000${n}-abcd-4000-a000-00000000000f`;
const upper = (n: number) => uuid(n).toUpperCase();
const uuidField = { column: 'id', path: [], type: 'uuid' } as const;
const at = (hour: number) => `2031-01-05T${hour}:00:00.000000Z`;
let tables = 0;

async function open(key: string[], items: Parameters<typeof store.put>[1], columns: ColumnDeclaration[], keys = {}) {
  const name = `table${tables++}`;
  await store.create(name, { key }, items);
  const connector = store.connect({ include: [], tables: [declare(name, { columns, keys })], sampleSize: 20 });
  const discover = async () => (await connector.discover(signal)).sources[0] as Source;
  return { name, discover, source: await discover() };
}

test.each<[ColumnDeclaration['type'], object, string | number, string, string, string | number]>([
  ['uuid', {}, uuid(1), uuid(1), uuid(2), uuid(2)],
  ['uuid', {}, upper(1), uuid(1), uuid(2), upper(2)],
  ['integer', {}, '7', '7', '8', '8'],
  ['bigint', {}, '00007', '7', '18', '00018'],
  ['numeric', {}, '1.50', '1.5', '2', '2.00'],
  ['boolean', {}, 'true', 'true', 'false', 'false'],
  ['bytea', {}, 'a', '\\x61', '\\x62', 'b'],
  ['double precision', {}, 0.1, '0.1', '2.5', 2.5],
  ['date', {}, '2031-01-05', '2031-01-05', '2031-01-06', '2031-01-06'],
  ['timestamptz', {}, '2031-01-05T10:00:00Z', at(10), at(11), '2031-01-05T11:00:00Z'],
  ['timestamptz', {}, '2031-01-05 12:00:00.000+02:00', at(10), at(11), '2031-01-05 13:00:00.000+02:00'],
  ['timestamptz', { format: 'epoch_seconds' }, 1925373600, at(10), at(11), 1925377200],
])('a key declared %s %j and stored as %j is still the key', async (type, more, stored, value, added, spelled) => {
  const k = `k:${typeof stored === 'string' ? 'S' : 'N'}`;
  const field = { column: 'k', path: [], type };
  for (const key of [[k], ['p:S', k]]) {
    const { name, source } = await open(key, [{ p: 'p', k: stored, note: 'a' }], [column('k', type, more)]);
    const keyOf = (each: string) => ['p', each].slice(-key.length);
    expect(source.table.primaryKey).toEqual(keyOf('k'));
    const found = await read(source, request(['note'], [is(text('p'), 'p'), is(field, value)]));
    expect(found).toMatchObject({ lines: ['a'], records: 1, plan: { scans: false } });
    const joined = await lookUp(source, { ...request(['note']), keyFields: [text('p'), field] }, [[['p', value]]]);
    expect(joined.lines).toEqual(['a']);

    await commit(insert(source, { p: 'p', k: added }), change(source, keyOf(value), { note: 'b' }));
    await expect(commit(insert(source, { p: 'p', k: value }))).rejects.toMatchObject({ code: '23505' });
    await commit(change(source, keyOf(value), {}, { kind: 'delete' }));
    expect((await store.items(name)).map(({ k }) => k?.S ?? Number(k?.N))).toEqual([spelled]);
  }
});

test("an entity's part is a key under its declared type too", async () => {
  const { name, source } = await open(['pk:S'], [{ pk: `U#${upper(1)}` }], [column('id', 'uuid')], { pk: 'U#{id}' });
  await commit(insert(source, { id: uuid(2) }));
  expect(await read(source, request(['pk'], [is(uuidField, uuid(2))]))).toMatchObject({
    lines: [`U#${upper(2)}`],
    operations: ['BatchGetItem'],
  });
  expect(await store.items(name)).toHaveLength(2);
});

test('a key in the other case, or with another offset, is found and is not inserted twice', async () => {
  const ids = await open(['id:S'], [{ id: uuid(1) }], [column('id', 'uuid')]);
  await store.put(ids.name, [{ id: upper(2) }]);
  expect((await read(ids.source, request(['id'], [is(uuidField, uuid(2))]))).lines).toEqual([uuid(2)]);
  await expect(commit(insert(ids.source, { id: uuid(2) }))).rejects.toMatchObject({ code: '23505' });

  const events = await open(['p:S', 'at:S'], [{ p: 'p', at: '2031-01-05T10:00:00Z' }], [column('at', 'timestamptz')]);
  await store.put(events.name, [{ p: 'p', at: '2031-01-06T01:00:00+14:00' }]);
  const eleven = [is(text('p'), 'p'), is(instant('at'), at(11))];
  expect((await read(events.source, request(['at'], eleven))).lines).toEqual([at(11)]);
  await expect(commit(insert(events.source, { p: 'p', at: at(11) }))).rejects.toMatchObject({ code: '23505' });
});

test('the latest item of a partition is read alone, unless the partition has two spellings', async () => {
  const items = times(30, (n) => ({ id: uuid(1), n }));
  const { name, source } = await open(['id:S', 'n:N'], items, [column('id', 'uuid')]);
  const latest = request(['n'], [is(uuidField, uuid(1))], { order: descending('n'), expectedRows: 1 });
  expect(await read(source, latest, {}, 1)).toMatchObject({ lines: ['29'], records: 1, plan: { ordered: true } });
  await store.put(name, [{ id: upper(1), n: -1 }]);
  expect(await read(source, latest, {}, 1)).toMatchObject({ rows: { length: 31 }, more: false });
});

test('inserts into a busy day do not each read the day', async () => {
  const second = (n: number) => new Date(Date.UTC(2031, 0, 5, 10, 0, n)).toISOString();
  const items = times(300, (n) => ({ p: 'p', at: second(n) }));
  const { source } = await open(['p:S', 'at:S'], items, [column('at', 'timestamptz')]);
  store.relay.reset();
  for (let n = 300; n < 310; n++) await commit(insert(source, { p: 'p', at: second(n).replace('Z', '000Z') }));
  await expect(commit(insert(source, { p: 'p', at: at(10) }))).rejects.toMatchObject({ code: '23505' });
  expect(store.relay.counts().records).toBe(101);
});

test('discovery knows every spelling in a small table, beyond the sample', async () => {
  const items = times(100, (n) => ({ id: `${n}`.padStart(n % 25 === 1 ? 3 + Math.floor(n / 25) : 0, '0') }));
  const { source } = await open(['id:S'], items, [column('id', 'integer')]);
  const odd = ['1', '26', '51', '76'];
  const found = await read(source, request(['id'], [is({ column: 'id', path: [], type: 'integer' }, ...odd)]));
  expect(found).toMatchObject({ lines: odd, operations: ['BatchGetItem'] });
});

test('a time is held against the keys of a sparse index that the sample misses', async () => {
  const items = [...times(300, (n) => ({ id: `${n}` })), { id: 'due', team: 't', due: '2031-01-05T10:00:00Z' }];
  await store.create('sparse', { key: ['id:S'], global: { byDue: ['team:S', 'due:S'] } }, items);
  const source = await store.open('sparse', {}, { sampleSize: 1 });
  await expect(commit(insert(source, { id: 'new', due: '2031-01-05 11:00:00+00' }))).rejects.toThrow(/holds times/);
});

test('two spellings of one value take the primary key away, until one is deleted', async () => {
  const many = times(200, (n) => ({ id: uuid(1).replace('0000000', `1${String(n).padStart(6, '0')}`) }));
  const { name, source, discover } = await open(['id:S'], many, [column('id', 'uuid')]);
  await store.put(name, [{ id: uuid(1) }, { id: upper(1) }]);
  const one = request(['id'], [is(uuidField, uuid(1))]);
  for (const wanted of [one, request([])]) await expect(read(source, wanted)).rejects.toBeInstanceOf(TableChanged);
  for (const later of [await discover(), await discover()]) {
    expect(later.table.primaryKey).toEqual([]);
    expect((await read(later, one)).lines).toEqual([uuid(1), uuid(1)]);
  }
  await store.dynalite.client.send(new DeleteItemCommand({ TableName: name, Key: { id: { S: upper(1) } } }));
  expect((await discover()).table.primaryKey).toEqual(['id']);
});

test.each([
  ['0777', 'BatchGetItem'],
  ['7.77e2', 'Scan'],
])('the spelling %s fails the read that first meets it, and lookups then find it by a %s', async (id, path) => {
  const many = times(200, (n) => ({ id: `${n}` }));
  const { name, source, discover } = await open(['id:S'], many, [column('id', 'integer')]);
  await store.put(name, [{ id }]);
  expect((await read(source, request([]))).rows).toHaveLength(201);
  await expect(read(source, request(['id']))).rejects.toThrow(`record id = "${id}": it spells "id" in a way that`);
  const one = request(['id'], [is({ column: 'id', path: [], type: 'integer' }, '777')]);
  await expect(read(source, one)).rejects.toBeInstanceOf(TableChanged);
  expect(await read(await discover(), one)).toMatchObject({ lines: ['777'], plan: { path } });
});

test('an item that an index lacks fails one insert beside it, and the next has the table discovered again', async () => {
  const item = (hour: number) => ({ p: 'U#u', s: `AT#2031-01-05T${hour}:00:00.000Z` });
  await store.create('beside', { key: ['p:S', 's:S'], global: { byUser: ['g:S'] } }, [{ ...item(10), g: 'G#u' }]);
  const keys = { p: 'U#{user}', s: 'AT#{at}', g: 'G#{user}' };
  const tables = [declare('beside', { keys, columns: [column('at', 'timestamptz')] })];
  const connector = store.connect({ include: [], tables });
  const discover = async () => (await connector.discover(signal)).sources[0] as Source;
  const source = await discover();
  await store.put('beside', [item(11)]);

  const row = { user: 'u', at: at(12) };
  await expect(commit(insert(source, row))).rejects.toThrow('lacks fitting keys for the index "byUser"');
  await expect(commit(insert(source, row))).rejects.toBeInstanceOf(TableChanged);
  await commit(insert(await discover(), row));
  expect(await store.items('beside')).toHaveLength(3);
});
