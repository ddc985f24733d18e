import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { SqlState, TableChanged } from '../../catalog/errors.js';
import type { Source } from '../../catalog/source.js';
import { listenOnLoopback } from '../../sandbox/loopback.js';
import { type RunningPgspan, startPgspan } from '../../sandbox/pgspan.js';
import { type Answer, type Relay, type StoreAnswer, startRelay } from '../../sandbox/relay.js';
import { aggregate, call, field, lookUp, readAll, startReading, useCluster } from '../connectors/opensearch/harness.js';
import { openSearchUrl } from '../support/opensearch.js';

type Fault = (forward: () => Promise<StoreAnswer>) => Answer | undefined | Promise<Answer | undefined>;

const cluster = useCluster();
const all = Array.from({ length: 60 }, (_, at) => at + 1);
const documents = all.map((n) => ({ n, group: `g${n % 4}` }));
const numbers = (rows: readonly (readonly unknown[])[]) => rows.map(([id]) => Number(id)).sort((a, b) => a - b);
const pages = { pageSize: 25 };
let relay: Relay;
let patient: Source;
let hasty: Source;

const refuse =
  (status: number, type: string): Fault =>
  () => ({ status, body: { error: { type, reason: type } } });
const forever = () => new Promise<never>(() => {});
const faults: [string, Fault, string][] = [
  ['429', refuse(429, 'rejected_execution_exception'), SqlState.insufficientResources],
  ['500 from a lost node', refuse(500, 'node_disconnected_exception'), SqlState.systemError],
  ['502 from a proxy', () => ({ status: 502, body: '<html>Bad Gateway</html>' }), SqlState.connectionFailure],
  ['a missing shard', refuse(503, 'search_phase_execution_exception'), SqlState.systemError],
  ['a reset', () => Promise.reject(new Error('reset')), SqlState.connectionFailure],
  ['half an answer', () => ({ body: '{"hits":{"hits":[{"_id":"1"' }), SqlState.connectionFailure],
  [
    'an expired token',
    () => ({ status: 403, body: { message: 'The security token is expired' } }),
    SqlState.invalidAuthorization,
  ],
];

beforeAll(async () => {
  relay = await startRelay(openSearchUrl());
  const name = await cluster.create({}, documents, { number_of_shards: 2 });
  patient = await cluster.open(name, { url: relay.url });
  hasty = await cluster.open(name, { url: relay.url, connection: { retrySeconds: 1 } });
});
afterEach(async () => {
  relay.intercept = undefined;
  await expect.poll(() => relay.openPits.size, { timeout: 30_000 }).toBe(0);
});
afterAll(() => relay.close());

/** A TCP relay in front of the other, for what happens below HTTP. */
async function startWire() {
  const sockets = new Set<Socket>();
  const wire = { url: '', sockets, cutNextAnswer: false, restart };
  const server = createServer((socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    const upstream = connect(Number(new URL(relay.url).port), '127.0.0.1');
    pipeline(socket, upstream, () => {});
    upstream.on('data', (chunk) => {
      if (!(wire.cutNextAnswer && chunk.includes('"hits"'))) return void socket.write(chunk);
      wire.cutNextAnswer = false;
      socket.end(chunk.subarray(0, -50));
    });
  });
  const port = await listenOnLoopback(server);
  wire.url = `http://127.0.0.1:${port}`;
  onTestFinished(() => void server.close());

  async function restart() {
    server.close();
    for (const socket of sockets) socket.destroy();
    await once(server, 'close');
    setTimeout(() => server.listen(port, '127.0.0.1'), 300);
  }
  return wire;
}

describe.each(faults)('%s', (_, fault, code) => {
  test('on the first try of every request loses and doubles nothing', async () => {
    const failed = new Set<string>();
    relay.intercept = ({ path, body }, forward) =>
      failed.delete(path + body) ? undefined : failed.add(path + body) && fault(forward);
    expect(numbers((await readAll(patient, {}, pages)).rows)).toEqual(all);
    const keys = [[['g0'], ['g1'], ['g2']], [['g3']]];
    expect(numbers((await lookUp(patient, [field('group')], keys, {}, pages)).rows)).toEqual(all);
    const { rows } = await aggregate(patient, { groups: [{ column: 'group' }] }, { pageSize: 3 });
    expect(rows).toEqual([0, 1, 2, 3].map((group) => [`g${group}`, '15']));
  });

  test('that lasts is an error', async () => {
    relay.intercept = ({ operation }, forward) => (operation === 'search' ? fault(forward) : undefined);
    const reads = [readAll(hasty, {}, pages), aggregate(hasty, {})];
    await Promise.all(reads.map((read) => expect(read).rejects.toMatchObject({ code })));
  });
});

test('too many buckets are not asked for twice', async () => {
  relay.reset();
  relay.intercept = ({ operation }, forward) =>
    operation === 'search' ? refuse(503, 'too_many_buckets_exception')(forward) : undefined;
  expect((await aggregate(patient, { groups: [{ column: 'group' }] })).rows).toBeUndefined();
  expect(relay.counts().operations.search?.requests).toBe(1);
});

test('a search that hangs is sent again, and one that always does is an error', async () => {
  const source = await cluster.open(patient.table.name, { url: relay.url, connection: { retrySeconds: 3 } });
  let hangs = 1;
  relay.intercept = ({ operation }) => (operation === 'search' && hangs-- > 0 ? forever() : undefined);
  expect(numbers((await readAll(source, {}, pages)).rows)).toEqual(all);
  hangs = Infinity;
  await expect(readAll(hasty, {})).rejects.toMatchObject({ code: SqlState.connectionFailure });
});

test('a search that is merely slow may outlast the deadline', async () => {
  const source = await cluster.open(patient.table.name, { url: relay.url, connection: { retrySeconds: 2 } });
  relay.intercept = ({ operation, body }) =>
    operation === 'search' && !body.includes('match_none') ? sleep(2200, undefined) : undefined;
  expect(numbers((await readAll(source, {})).rows)).toEqual(all);
});

test('an answer that is cut off is asked for again, as is one from a cluster that restarts', async () => {
  const wire = await startWire();
  const source = await cluster.open(patient.table.name, { url: wire.url });
  wire.cutNextAnswer = true;
  expect([numbers((await readAll(source, {}, pages)).rows), wire.cutNextAnswer]).toEqual([all, false]);
  await wire.restart();
  expect(numbers((await readAll(source, {}, pages)).rows)).toEqual(all);
});

test('a cancelled search closes its socket, and a closed connector all the others', async () => {
  const wire = await startWire();
  const connector = cluster.connect({ include: [patient.table.name] }, wire.url);
  const controller = new AbortController();
  const [source] = (await connector.discover(controller.signal)).sources;
  const idle = wire.sockets.size;
  relay.intercept = ({ operation }) => {
    if (operation !== 'search') return undefined;
    controller.abort(new Error('stop'));
    return forever();
  };
  await expect(readAll(source as Source, {}, { signal: controller.signal })).rejects.toThrow('stop');
  await expect.poll(() => wire.sockets.size).toBeLessThan(idle);
  await connector.close();
  await expect.poll(() => wire.sockets.size).toBe(0);
});

test('a cancel does not wait for a point in time that is slow to open, yet releases it', async () => {
  const controller = new AbortController();
  const reading = readAll(patient, {}, { ...pages, signal: controller.signal });
  relay.reset();
  relay.intercept = async ({ operation }) => {
    if (operation !== 'open_pit') return undefined;
    controller.abort(new Error('stop'));
    await reading.catch(() => {});
  };
  await expect(reading).rejects.toThrow('stop');
  await expect.poll(() => relay.counts().operations.close_pit, { timeout: 30_000 }).toBeDefined();
});

test('a lost point in time is an error', async () => {
  const { reader } = startReading(patient, {}, pages);
  await reader.advance(30);
  await call('DELETE', '_search/point_in_time', { pit_id: [...relay.openPits] });
  await expect(reader.advance(Infinity)).rejects.toMatchObject({ code: SqlState.serializationFailure });
});

test.each([
  ['an index', (name: string) => name],
  ['one index of a pattern', (name: string) => `${name}*`],
])('%s that is dropped during a read is an error', async (_, targetOf) => {
  const name = await cluster.create({}, documents);
  await cluster.create({}, documents, {}, `${name}-other`);
  const { reader } = startReading(await cluster.open(targetOf(name), { url: relay.url }), {}, pages);
  await reader.advance(30);
  await call('DELETE', name);
  await expect(reader.advance(Infinity)).rejects.toMatchObject({ code: expect.stringMatching(/42P01|40001/) });
});

test('an index that was dropped before a read is a change of its table', async () => {
  const source = await cluster.table({}, documents);
  await call('DELETE', source.table.name);
  await expect(readAll(source, {})).rejects.toBeInstanceOf(TableChanged);
});

test('a shard that cannot be allocated is an error, never a shorter answer', async () => {
  const stem = cluster.newName();
  await cluster.create({}, documents, {}, `${stem}1`);
  const source = await cluster.open(`${stem}*`, { url: relay.url, connection: { retrySeconds: 2 } });
  await call('PUT', `${stem}2?wait_for_active_shards=0`, {
    settings: { 'routing.allocation.require._name': 'nowhere' },
  });
  const reads = [readAll(source, {}), readAll(source, {}, pages), aggregate(source, {})];
  await Promise.all(reads.map((read) => expect(read).rejects.toMatchObject({ code: SqlState.systemError })));
});

describe('through the server', () => {
  let server: RunningPgspan;

  beforeAll(async () => {
    const opensearch = {
      store: 'opensearch',
      url: relay.url,
      exclude: ['*'],
      tables: { t: { source: patient.table.name } },
    };
    server = await startPgspan({ version: 1, server: { workers: 1 }, schemas: { opensearch } });
  });
  afterAll(() => server.close());

  test.each([
    ['a time-out', 'SET statement_timeout = 2000', () => {}],
    ['a disconnect', '', (client: pg.Client) => client.connection.stream.destroy()],
  ])('%s in the middle of a read releases its point in time', async (_, setup, interrupt) => {
    const client = await server.connect();
    await client.query(`SET pgspan.page_size = 10; ${setup}`);
    relay.reset();
    relay.intercept = ({ body, operation }) => {
      if (operation !== 'search' || !body.includes('"pit"')) return undefined;
      interrupt(client);
      return forever();
    };
    await expect(client.query('SELECT * FROM t')).rejects.toThrow();
    await expect.poll(() => relay.counts().operations.close_pit, { timeout: 5000 }).toBeDefined();
    await client.end();
  });
});
