import { DeleteTableCommand } from '@aws-sdk/client-dynamodb';
import { expect, test } from 'vitest';
import type { Discovery } from '../../../catalog/connector.js';
import type { Source } from '../../../catalog/source.js';
import { column, declare, is, read, request, Store, signal, text, times } from './harness.js';

const store = new Store();
const byId = { key: ['id:S'] };
const tableNames = ({ sources }: Discovery) => sources.map(({ table }) => table.name);
const columnsOf = (source?: Source) =>
  source?.table.columns.map(({ name, type, array }) => `${name} ${type}${array ? '[]' : ''}`);

test('lists past the first hundred tables, and minds include and exclude', async () => {
  await Promise.all(times(105, (n) => store.create(`list${100 + n}`, byId, [])));
  const discovery = await store.connect({ include: ['list20*', 'list100'], exclude: ['*3'] }).discover(signal);
  expect(tableNames(discovery)).toEqual(['list100', 'list200', 'list201', 'list202', 'list204']);
});

test('long table names stay apart, the same at each start', async () => {
  for (const end of 'ab') await store.create('t'.repeat(70) + end, byId, []);
  const discover = async () => tableNames(await store.connect({ include: ['ttt*'] }).discover(signal));
  const names = await discover();
  expect(names.map(({ length }) => length)).toEqual([63, 63]);
  expect(await discover()).toEqual(names);
});

test('mixed types get the narrowest column that holds them all', async () => {
  await store.create('mixed', byId, [
    { id: 'a', code: 1, tags: 'x', body: 'x' },
    { id: 'b', code: 'x', tags: { SS: ['y'] }, body: { M: {} } },
  ]);
  expect(columnsOf(await store.open('mixed'))).toEqual([
    'id text',
    'body jsonb',
    'code text',
    'tags text[]',
    '_extra jsonb',
  ]);
});

test('the sample is bounded, and what it missed is in _extra', async () => {
  await store.create(
    'wide',
    { key: ['pk:S', 'n:N'] },
    times(500, (n) => ({ pk: 'p', n, coupon: n === 499 ? 'TEN' : undefined })),
  );
  store.relay.reset();
  const { sources } = await store.connect({ include: ['wide'], sampleSize: 40 }).discover(signal);
  expect(store.relay.counts().records).toBe(40);
  const result = await read(sources[0] as Source, request(['n', '_extra'], [is(text('_extra', 'coupon'), 'TEN')]));
  expect(result.lines).toEqual(['499|{"coupon":"TEN"}']);
});

test('attributes beyond the limit on columns are in _extra', async () => {
  await store.create('huge', byId, [{ id: 'a', ...Object.fromEntries(times(1599, (n) => [`a${1000 + n}`, n])) }]);
  const source = await store.open('huge');
  const names = source.table.columns.map(({ name }) => name);
  expect(names).toHaveLength(1599);
  expect((await read(source, request(['_extra']))).lines).toEqual(['{"a2597":1597,"a2598":1598}']);
  expect((await read(source, request(names.slice(0, -1)))).rows[0]?.at(-1)).toBe('1596');
});

test('flattening and declared paths', async () => {
  await store.create('deep', byId, [{ id: 'a', a_b: 'own', a: { M: { b: { N: '1' }, c: { L: [{ S: 'first' }] } } } }]);
  const source = await store.open('deep', {
    flatten: true,
    columns: [column('head', 'text', { path: ['a', 'c', 0] })],
  });
  const names = source.table.columns.map(({ name }) => name);
  expect(names).toEqual(['id', 'a', 'a_b', expect.stringMatching(/^a_b_\w{8}$/), 'a_c', 'head', '_extra']);
  expect((await read(source, request(names.slice(2), [is(text('head'), 'first')]))).lines).toEqual([
    'own|1|["first"]|first|null',
  ]);
});

test('a refresh follows the tables, adds columns, and widens those whose values have changed', async () => {
  await store.create('grow1', byId, [{ id: 'a', qty: 1, gone: true }]);
  await store.create('grow2', byId, []);
  const connector = store.connect({ include: ['grow*'] });
  await connector.discover(signal);
  await store.put('grow1', [{ id: 'a', qty: 'one', added: 'x' }]);
  await store.create('grow3', byId, []);
  await store.dynalite.client.send(new DeleteTableCommand({ TableName: 'grow2' }));
  const discovery = await connector.discover(signal);
  expect(tableNames(discovery)).toEqual(['grow1', 'grow3']);
  expect(columnsOf(discovery.sources[0])).toEqual([
    'id text',
    'gone boolean',
    'qty text',
    '_extra jsonb',
    'added text',
  ]);
});

test('a refresh reads no more than the first discovery, and keeps its sample if it cannot read', async () => {
  await store.create(
    'steady',
    byId,
    times(300, (n) => ({ id: `i${n}` })),
  );
  const connector = store.connect({ include: ['steady'], sampleSize: 40 });
  const discover = async () => {
    store.relay.reset();
    const { sources } = await connector.discover(signal);
    return { records: store.relay.counts().records, rows: sources[0]?.table.estimatedRows };
  };
  const first = await discover();
  expect(await discover()).toEqual({ records: 40, rows: first.rows });
  store.refuse('AccessDeniedException', (operation) => operation === 'Scan');
  expect(await discover()).toEqual({ records: 0, rows: first.rows });
});

test("the sample of a table with a rate limit ends after five seconds' worth", async () => {
  await store.create(
    'slow',
    byId,
    times(60, (n) => ({ id: `i${n}`, pad: 'x'.repeat(15_000) })),
  );
  store.relay.reset();
  const { sources } = await store.connect({ include: ['slow'] }, { maxReadUnitsPerSecond: 8 }).discover(signal);
  expect(columnsOf(sources[0])).toContain('pad text');
  expect(store.relay.counts().records).toBeLessThanOrEqual(24);
});

test('one unreadable table hides no other', async () => {
  for (const name of ['lock-describe', 'lock-scan']) await store.create(name, byId, [{ id: 'a', n: 1 }]);
  store.refuse('AccessDeniedException', (operation, body) =>
    body.includes(operation === 'Scan' ? 'lock-scan' : 'lock-describe'),
  );
  const { sources, unreadable } = await store.connect({ include: ['lock*'] }).discover(signal);
  expect(unreadable).toMatchObject([
    { table: 'lock-describe', error: { code: '42501', message: expect.stringContaining('dynamodb:DescribeTable') } },
  ]);
  expect(columnsOf(sources[0])).toEqual(['id text', '_extra jsonb']);
  expect((await read(sources[0] as Source, request(['_extra'], [is(text('id'), 'a')]))).lines).toEqual(['{"n":1}']);
});

test('declared tables need no permission to list', async () => {
  await store.create('known', byId, []);
  store.refuse('AccessDeniedException', (operation) => operation === 'ListTables');
  expect(tableNames(await store.connect({ tables: [declare('known')] }).discover(signal))).toEqual(['known']);
  await expect(store.connect().discover(signal)).rejects.toThrow(
    /DynamoDB at 127\.0\.0\.1:\d+ .* denied dynamodb:ListTables/,
  );
});

test('a store that drops connections is named', async () => {
  store.relay.intercept = () => Promise.reject(new Error('drop'));
  await expect(store.connect({}, { retrySeconds: 0 }).discover(signal)).rejects.toMatchObject({
    code: '08006',
    message: expect.stringContaining(`cannot reach DynamoDB at ${new URL(store.relay.url).host}`),
  });
});

test('a small table takes one round of requests after its description', async () => {
  await store.create('small', byId, [{ id: 'a' }, { id: 'b' }]);
  store.relay.reset();
  await store.connect({ include: ['small'] }).discover(signal);
  expect(
    store.relay.log
      .map(({ operation }) => operation)
      .filter((name) => name !== 'ListTables')
      .join(),
  ).toBe('DescribeTable,Scan,Scan,Scan,Scan');
});

test('timestamptz is proposed for ISO instants and the time-to-live attribute', async () => {
  await store.create('dated', byId, [
    { id: '2031-01-05T10:00:00Z', at: '2031-01-05T10:00:00+01:00', day: '2031-01-05', ends: 1924992000 },
  ]);
  store.relay.intercept = ({ operation }) =>
    operation === 'DescribeTimeToLive'
      ? { body: { TimeToLiveDescription: { TimeToLiveStatus: 'ENABLED', AttributeName: 'ends' } } }
      : undefined;
  const connector = store.connect({ include: ['dated'] });
  const [source] = (await connector.discover(signal)).sources;
  expect(await connector.proposeColumns(source, signal)).toEqual([
    column('at', 'timestamptz', { format: 'iso' }),
    column('ends', 'timestamptz', { format: 'epoch_seconds' }),
  ]);
});
