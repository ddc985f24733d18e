import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { TableChanged } from '../../../catalog/errors.js';
import type { Source } from '../../../catalog/source.js';
import { senderFor } from '../../../sandbox/dynamodb/dynamo-calls.js';
import { dropDynamo } from '../../../sandbox/dynamodb/load-dynamodb.js';
import {
  compare,
  count,
  descending,
  is,
  lookUp,
  numeric,
  read,
  recorder,
  request,
  type Shape,
  Store,
  signal,
  text,
  times,
} from './harness.js';
import { change, commit, insert } from './write-harness.js';

const store = new Store();
const shape: Shape = { key: ['id:S', 'n:N'], global: { byTeam: ['team:S'] } };
const items = times(12, (n) => ({ id: `i${n % 3}`, n, team: `t${n % 2}`, note: 'old' }));
const id = is(text('id'), 'i1');
const team = is(text('team'), 't1');
let tables = 0;
let name: string;
let source: Source;

beforeEach(async () => {
  name = `things${tables++}`;
  await store.create(name, shape, items);
  source = await store.open(name);
});

async function remake(other: Shape, contents: Parameters<Store['put']>[1]) {
  await dropDynamo(store.dynalite.client, name);
  await store.create(name, other, contents);
}

/** Changes what DescribeTable says, as no call to dynalite can. */
function describeAs(edit: (table) => void) {
  store.relay.intercept = async (sent) => {
    if (sent.operation !== 'DescribeTable') return undefined;
    const { body } = await senderFor(store.dynalite.endpoint, sent)(sent.operation, JSON.parse(sent.body));
    edit(body.Table);
    return { body };
  };
}

const reads = {
  get: () => read(source, request(['note'], [id, is(numeric('n'), '1')])),
  query: () => read(source, request(['note'], [id])),
  latest: () => read(source, request(['note'], [id], { order: descending('n'), expectedRows: 1 }), {}, 1),
  index: () => read(source, request(['note'], [team])),
  scan: () => read(source, request(['note'])),
  filtered: () => read(source, request(['note'], [compare(numeric('n'), '>', '0')])),
  join: () => lookUp(source, { ...request(['note']), keyFields: [text('id')] }, [[['i1'], ['i2']]]),
};

describe.each<[string, () => Promise<unknown>]>([
  ['is deleted', () => dropDynamo(store.dynalite.client, name)],
  ['has lost its sort key', () => remake({ key: ['id:S'] }, [{ id: 'i1', team: 't1' }])],
  [
    'has another sort key, so that the old key repeats',
    () =>
      remake(
        { ...shape, key: ['id:S', 'at:S'] },
        times(2, (at) => ({ id: 'i1', n: 1, at: `${at}`, team: 't1' })),
      ),
  ],
  ['has a key of another type', () => remake({ ...shape, key: ['id:S', 'n:S'] }, [{ id: 'i1', n: '1', team: 't1' }])],
])('a table that %s', (_, alter) => {
  test('fails every kind of read', async () => {
    await alter();
    for (const run of Object.values(reads)) await expect(run()).rejects.toBeInstanceOf(TableChanged);
    await expect(count(source, [compare(numeric('n'), '>', '0')])).rejects.toBeInstanceOf(TableChanged);
  });
});

test.each([[[]], [[id]], [[team]]])('a read of %j joins no pages of two tables with the same key', async (filter) => {
  const { context, sink } = recorder({ pageSize: 2 });
  const reader = source.read(source.planScan(request(['note'], filter), false), context, sink);
  await reader.advance(2);
  await remake(
    shape,
    items.map((item) => ({ ...item, note: 'new' })),
  );
  await expect(reader.advance(Infinity)).rejects.toBeInstanceOf(TableChanged);
});

test('an index read that is held up while its table is made again fails, although the description overtook it', async () => {
  let described: () => void;
  const overtaken = new Promise<void>((resolve) => (described = resolve));
  store.relay.intercept = async ({ operation }, forward) => {
    if (operation === 'DescribeTable') return forward().finally(described);
    await overtaken;
    await sleep(50);
    await remake(shape, []);
    return undefined;
  };
  await expect(reads.index()).rejects.toBeInstanceOf(TableChanged);
});

test('a read of the table in one request describes nothing', async () => {
  for (const run of [reads.get, reads.query, reads.latest, reads.scan, reads.join]) await run();
  expect(store.relay.counts().operations.DescribeTable).toBeUndefined();
});

test('a statement that defers its checks describes the table once more, however many fetches it has', async () => {
  const deferredChecks = new Set<() => Promise<void>>();
  const { context, sink } = recorder({ pageSize: 2, deferredChecks });
  const lookup = source.lookups.open(
    source.lookups.plan({ ...request(['note']), keyFields: [text('team')] }, 1, false),
    context,
    sink,
  );
  const checkAll = () => Promise.all(Array.from(deferredChecks, (check) => check()));
  for (const key of ['t0', 't1', 't2']) await lookup.fetch([[key]]);
  await checkAll();
  await checkAll();
  expect(store.relay.counts().operations.DescribeTable?.requests).toBe(2);
  await remake(shape, items);
  await lookup.fetch([['t3']]);
  await expect(checkAll()).rejects.toBeInstanceOf(TableChanged);
});

test('on AWS, one description serves the reads of a moment', async () => {
  describeAs((table) => Object.assign(table, { TableArn: `arn:aws:dynamodb:eu-west-1:123456789012:table/${name}` }));
  source = await store.open(name);
  await Promise.all(times(20, reads.index));
  expect(store.relay.counts().operations).toMatchObject({ DescribeTable: { requests: 1 }, Query: { requests: 20 } });
});

describe('on AWS, which serves no read while it makes a table again,', () => {
  beforeEach(async () => {
    describeAs((table) => Object.assign(table, { TableArn: `arn:aws:dynamodb:eu-west-1:123456789012:table/${name}` }));
    source = await store.open(name);
    const now = performance.now();
    vi.useFakeTimers({ toFake: ['performance'] }).advanceTimersByTime(now);
    return () => vi.useRealTimers();
  });

  test('a scan whose pages follow each other describes nothing, however long it takes', async () => {
    const meter = () => vi.advanceTimersByTime(400);
    expect((await read(source, request(['note']), { pageSize: 2, meter })).rows).toHaveLength(12);
    expect(Object.keys(store.relay.counts().operations)).toEqual(['Scan']);
  });

  test('a scan that has paused for a second joins no pages of two tables', async () => {
    const { context, sink } = recorder({ pageSize: 2 });
    const reader = source.read(source.planScan(request(['note']), false), context, sink);
    await reader.advance(2);
    await remake(shape, items);
    // Exactly a second can come out as less, since the clock starts at a fraction.
    vi.advanceTimersByTime(1001);
    await expect(reader.advance(Infinity)).rejects.toBeInstanceOf(TableChanged);
  });

  test('a scan notices an old key that repeats in different segments', async () => {
    const connector = store.connect({ include: [name], sampleSize: 2 });
    [source] = (await connector.discover(signal)).sources;
    const page = { Items: [{ id: { S: 'i1' }, n: { N: '1' } }], Count: 1, ScannedCount: 1 };
    store.relay.intercept = ({ operation }) => (operation === 'Scan' ? { body: page } : undefined);
    await expect(reads.scan()).rejects.toThrow('it has other keys');
  });
});

test('a read goes on while the table cannot be described', async () => {
  store.refuse('AccessDeniedException', (operation) => operation === 'DescribeTable');
  expect((await reads.index()).rows).toHaveLength(6);
});

test.each<[string, (index) => void]>([
  ['a sort key', (index) => index.KeySchema.push({ AttributeName: 'n', KeyType: 'RANGE' })],
  ['fewer attributes', (index) => Object.assign(index, { Projection: { ProjectionType: 'KEYS_ONLY' } })],
  ['a backfill', (index) => Object.assign(index, { Backfilling: false })],
  ['another name', (index) => Object.assign(index, { IndexName: 'other' })],
])('an index that is made again with %s fails its reads, and no others', async (_, edit) => {
  describeAs((table) => edit(table.GlobalSecondaryIndexes[0]));
  await expect(reads.index()).rejects.toThrow(/index "byTeam" is gone, or was made again/);
  expect((await read(source, request(['note']), { pageSize: 5 })).rows).toHaveLength(12);
});

test('a write overwrites no item of a table that has another key by then', async () => {
  const inserted = insert(source, { id: 'new', n: '1', note: 'taken' });
  const replaced = await change(source, ['i1', '1'], { note: 'taken' }, { kind: 'replace', dependsOn: [] });
  const updated = await change(source, ['i1', '1'], { team: 't0' });
  for (const [pending, item] of [
    [inserted, { note: 'taken', kept: 'yes' }],
    [replaced, { note: 'taken', id: 'other', kept: 'yes' }],
    [updated, { note: 'old', id: 'i1', n: 1, kept: 'yes' }],
  ] as const) {
    await remake({ key: ['note:S'] }, [item]);
    await expect(commit(pending)).rejects.toMatchObject({ code: pending === inserted ? '23505' : '40001' });
    expect((await read(await store.open(name), request(['kept']))).lines).toEqual(['yes']);
  }
});

describe('discovery', () => {
  const keyOf = ({ table }: Source) => `${table.primaryKey} of ${table.columns.map((column) => column.name)}`;

  test('starts afresh with a table that was made again, and leaves out one that is gone', async () => {
    const connector = store.connect({ include: [name] });
    await connector.discover(signal);
    await remake({ key: ['code:N'] }, [{ code: 1, label: 'x' }]);
    expect((await connector.discover(signal)).sources.map(keyOf)).toEqual(['code of code,label,_extra']);
    await dropDynamo(store.dynalite.client, name);
    expect(await connector.discover(signal)).toEqual({ sources: [], unreadable: [] });
  });

  test('keeps a table that cannot be described just now, and not one that is being deleted', async () => {
    const connector = store.connect({ include: [name] });
    const { sources } = await connector.discover(signal);
    store.refuse('AccessDeniedException', (operation) => operation === 'DescribeTable');
    expect((await connector.discover(signal)).sources[0]).toBe(sources[0]);
    describeAs((table) => Object.assign(table, { TableStatus: 'DELETING' }));
    expect(await connector.discover(signal)).toMatchObject({ sources: [], unreadable: [{ error: { code: '42P01' } }] });
  });

  test('describes only the tables that it is asked about', async () => {
    await store.create(`${name}b`, shape, []);
    const connector = store.connect({ include: [name, `${name}b`] });
    await connector.discover(signal);
    store.relay.reset();
    expect((await connector.discover(signal, new Set([name]))).sources).toHaveLength(2);
    expect(store.relay.counts().operations.DescribeTable?.requests).toBe(1);
  });

  test('keeps an entity whose index is dropped', async () => {
    const tables = [{ name: 'members', source: name, columns: [], flatten: false, keys: { id: 'i{k}', team: 't{t}' } }];
    const connector = store.connect({ include: [], tables });
    await connector.discover(signal);
    describeAs((table) => Object.assign(table, { GlobalSecondaryIndexes: undefined }));
    const [members] = (await connector.discover(signal)).sources;
    expect(await read(members, request(['k'], [is(text('t'), '1')]))).toMatchObject({
      rows: { length: 6 },
      operations: ['Scan'],
    });
  });
});
