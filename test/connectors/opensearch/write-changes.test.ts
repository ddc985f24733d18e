// The store changes between a write's read and its commit, or just before one of the commit's requests.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import type { Change } from '../../../catalog/writing.js';
import { type Relay, startRelay } from '../../../sandbox/relay.js';
import { openSearchUrl } from '../../support/opensearch.js';
import { alteration, commit, insert, insertion, stored } from './changes.js';
import { call, load, never, useCluster } from './harness.js';

const cluster = useCluster();
const properties = { name: { type: 'keyword' }, n: { type: 'long' } };
const pipeline = `${cluster.prefix}pipeline`;
let relay: Relay;
beforeAll(async () => {
  relay = await startRelay(openSearchUrl());
  await call('PUT', `_ingest/pipeline/${pipeline}`, { processors: [{ set: { field: 'name', value: 'piped' } }] });
});
beforeEach(() => {
  relay.intercept = undefined;
});
afterAll(async () => {
  await relay.close();
  await call('DELETE', `${cluster.prefix}*`);
  await call('DELETE', `_ingest/pipeline/${pipeline}`);
});

const open = async (name: string) => {
  const { sources } = await cluster.connect({ include: [name] }, relay.url).discover(never);
  return sources[0];
};

/** Resolves to the SQLSTATE, or to `done`. */
function commitAfter(event: () => Promise<unknown>, moment: string, change: Change) {
  relay.intercept = async ({ operation }) => {
    if (operation !== moment) return undefined;
    relay.intercept = undefined;
    await event();
    return undefined;
  };
  return commit(change).then(
    () => 'done',
    ({ code }) => code,
  );
}

async function makeAgain(name: string, documents: Record<string, unknown>[], mappings = {}) {
  await call('DELETE', name);
  await cluster.create({ properties, ...mappings }, documents, {}, name);
}

async function aliasOn(index: string) {
  const alias = cluster.newName();
  await call('PUT', `${index}/_alias/${alias}`);
  return alias;
}

test.each([
  ['update', 'get_index'],
  ['delete', 'get_index'],
  ['delete', 'mget'],
  ['update', 'bulk'],
  ['delete', 'bulk'],
] as const)(
  'an index made again keeps the document that has the number of the one to %s (%s)',
  async (kind, moment) => {
    const name = await cluster.create({ properties }, [{ name: 'old' }]);
    const change = await alteration(await open(name), kind, '1', { n: '1' });
    expect(await commitAfter(() => makeAgain(name, [{ name: 'new' }]), moment, change)).toBe('40001');
    expect(await stored(change.source, '1')).toEqual({ name: 'new' });
  },
);

test('an index made again with the same document, after the last check, leaves the write in doubt', async () => {
  const name = await cluster.create({ properties }, [{ name: 'a' }]);
  const change = await alteration(await open(name), 'delete', '1');
  expect(await commitAfter(() => makeAgain(name, [{ name: 'a' }]), 'bulk', change)).toBe('40003');
});

test('a document that was sent in a binary format is recognised', async () => {
  const name = await cluster.create({ properties });
  // CBOR for {"f": 1.1, "b": h'01', "d": 1.10}, with a float of 32 bits and a decimal.
  const body = Buffer.from('a36166fa3f8ccccd616241016164c48221186e', 'hex');
  const headers = { 'content-type': 'application/cbor' };
  expect((await fetch(`${openSearchUrl()}/${name}/_doc/1`, { method: 'PUT', headers, body })).status).toBe(201);
  await commit(await alteration(await open(name), 'delete', '1'));
  expect(await call('GET', `${name}/_count`)).toMatchObject({ count: 0 });
});

const awkward =
  '{"z":1.10,"2":1e2,"1":-0.0,"a.b":0.12345678901234567890123,"a":{"c":[[],{},null]},"big":123456789012345678901234,' +
  '"long":9007199254740993,"far":1e400,"half":"\\ud800\\u0000","__proto__":{"x":1}}';

async function awkwardDocument() {
  const name = await cluster.create({ dynamic: false, properties });
  const url = `${openSearchUrl()}/${name}`;
  const headers = { 'content-type': 'application/json' };
  const put = (body: string) => fetch(`${url}/_doc/1`, { method: 'PUT', headers, body });
  expect((await put(awkward)).status).toBe(201);
  const change = await alteration(await open(name), 'update', '1', { n: '1' });
  return { change, put, fetched: async () => (await fetch(`${url}/_doc/1`)).text() };
}

test('a document is recognised however its numbers and keys are spelled, and is written once', async () => {
  const { change, fetched } = await awkwardDocument();
  await commit(change);
  expect(await fetched()).toMatch(/"_version":2,.*"z":1\.10,"a\.b":0\.12345678901234567890123,/);
});

test("a conflict just before the write leaves the other client's document untouched", async () => {
  const { change, put, fetched } = await awkwardDocument();
  expect(await commitAfter(() => put('{"z":2.50}'), 'bulk', change)).toBe('40001');
  expect(await fetched()).toMatch(/"_version":2,.*"_source":\{"z":2\.50\}/);
});

test.each([
  ['stays', 'done', { name: 'old', n: 1 }],
  ['is made again in between', '40001', { name: 'new' }],
])('a document is read again without waiting for the check of a known index, which %s', async (_, code, document) => {
  const name = await cluster.create({ properties }, [{ name: 'old' }]);
  const source = await open(name);
  await insert(source, { _id: '2' });
  const change = await alteration(source, 'update', '1', { n: '1' });
  relay.reset();
  const event = async () => {
    await expect.poll(() => relay.counts().operations.mget?.requests, { timeout: 20_000 }).toBe(1);
    if (code !== 'done') await makeAgain(name, [{ name: 'new' }]);
  };
  expect(await commitAfter(event, 'get_index', change)).toBe(code);
  expect(await call('GET', `${name}/_doc/1`)).toMatchObject({ _source: document, _version: code === 'done' ? 2 : 1 });
});

test('an index made again with a _source filter takes no update of an equal document', async () => {
  const name = await cluster.create({ properties }, [{ name: 'a' }]);
  const change = await alteration(await open(name), 'update', '1', { name: 'b' });
  const event = () => makeAgain(name, [{ name: 'a', n: 1 }], { _source: { excludes: ['n'] } });
  expect(await commitAfter(event, 'get_index', change)).toBe('0A000');
  expect(await call('GET', `${name}/_count?q=n:1`)).toMatchObject({ count: 1 });
});

test.each([
  ['update', 'get_index', '40001'],
  ['delete', 'get_index', '40001'],
  ['update', 'bulk', '40003'],
  ['insert', 'bulk', '40003'],
] as const)('an alias that moves is told of no %s to its old index (%s)', async (kind, moment, code) => {
  const create = () => cluster.create({ properties }, [{ name: 'a' }]);
  const [from, to] = [await create(), await create()];
  const alias = await aliasOn(from);
  const source = await open(alias);
  const change = kind === 'insert' ? insertion(source, { _id: '2' }) : await alteration(source, kind, '1', { n: '1' });
  const actions = [{ remove: { index: from, alias } }, { add: { index: to, alias } }];
  expect(await commitAfter(() => call('POST', '_aliases', { actions }), moment, change)).toBe(code);
  expect(await call('GET', `${to}/_source/1`)).toEqual({ name: 'a' });
  if (code === '40001') expect(await call('GET', `${from}/_source/1`)).toEqual({ name: 'a' });
});

test.each([
  ['2', 'get_index', '40001', 1],
  ['2', 'bulk', 'done', 2],
  ['1', 'bulk', '23505', 1],
])('a rollover doubles no key (_id %s, %s)', async (_id, moment, outcome, count) => {
  const index = await cluster.create({ properties }, [{ name: 'a' }]);
  const alias = cluster.newName();
  await call('PUT', `${index}/_alias/${alias}`, { is_write_index: true });
  const rollOver = () => call('POST', `${alias}/_rollover/${cluster.newName()}`);
  expect(await commitAfter(rollOver, moment, insertion(await open(alias), { _id }))).toBe(outcome);
  expect(await call('GET', `${alias}/_count`)).toMatchObject({ count });
});

test.each(['get_index', 'mget', 'bulk'])(
  'an index that is dropped from under its alias is a conflict (%s)',
  async (moment) => {
    const [index, other] = [
      await cluster.create({ properties }, [{ name: 'a' }]),
      await cluster.create({ properties }),
    ];
    const alias = await aliasOn(`${index},${other}`);
    const change = await alteration(await open(alias), 'update', '1', { n: '1' });
    expect(await commitAfter(() => call('DELETE', index), moment, change)).toBe('40001');
    expect(await call('GET', `${index}*`)).toEqual({});
  },
);

test.each([
  ['default_pipeline', 'get_index', '0A000', { name: 'a' }],
  ['default_pipeline', 'bulk', '40003', { name: 'a', n: 1 }],
  ['final_pipeline', 'bulk', '40003', { name: 'piped', n: 1 }],
])('a %s that appears right after a write alters no row unnoticed (%s)', async (setting, moment, code, document) => {
  const name = await cluster.create({ properties });
  const source = await open(name);
  await insert(source, { _id: '1', name: 'a' });
  const change = await alteration(source, 'update', '1', { n: '1' });
  expect(await commitAfter(() => call('PUT', `${name}/_settings`, { [setting]: pipeline }), moment, change)).toBe(code);
  expect(await stored(source, '1')).toEqual(document);
});

test('an insert does not rely on _id alone once custom routing has begun', async () => {
  const name = await cluster.create({ properties }, [], { number_of_shards: 2 });
  const source = await open(name);
  await insert(source, { _id: '1' });
  await load(name, [{ _id: '2', _routing: 'r' }]);
  await expect(insert(source, { _id: '2' })).rejects.toMatchObject({ code: '40001' });
  await makeAgain(name, [], { _routing: { required: true } });
  await expect(insert(source, { _id: '2' })).rejects.toMatchObject({ code: '40001' });
});
