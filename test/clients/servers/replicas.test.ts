import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { serialize } from 'pg-protocol';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { Cleanup } from '../../../sandbox/cleanup.js';
import { revenueByCountry } from '../../../sandbox/datasets/shop.js';
import { loadStores } from '../../../sandbox/load-stores.js';
import { freePort } from '../../../sandbox/loopback.js';
import { builtCli, configFor } from '../../../sandbox/pgspan.js';
import { times } from '../../../sandbox/random.js';
import { openSearchUrl } from '../../support/opensearch.js';
import { customerOf, type Order, orders, revenueRows } from '../expected.js';
import { fromDebian, shopData, shopSize } from '../harness.js';
import { librariesOf, scratchFolder, startServer } from './server.js';

interface Replica {
  readonly port: number;
  readonly healthPort: number;
  process: ChildProcess;
  start(): Promise<void>;
}

const balancerConfig = fileURLToPath(new URL('../../../examples/haproxy.cfg', import.meta.url));
const password = 'the same on both';
/** HAProxy chooses a replica by the client's address. */
const addresses = times(8, (at) => `127.0.0.${10 + at}`);
const cleanup = new Cleanup();
const clients = new Cleanup();
let first: Replica;
let second: Replica;
let balancerPort: number;

async function startReplica(config: object): Promise<Replica> {
  const [port, healthPort] = [await freePort(), await freePort()];
  const file = join(scratchFolder(cleanup), 'pgspan.yaml');
  const server = { port, metrics_port: healthPort, password, workers: 2 };
  writeFileSync(file, stringify({ ...config, server, log_level: 'error' }));
  const launch = () =>
    startServer([process.execPath, builtCli, 'serve', '--config', file], 'listening', cleanup, {}, {});
  return {
    port,
    healthPort,
    process: await launch(),
    async start() {
      this.process = await launch();
    },
  };
}

function socketFrom(localAddress: string): Socket {
  const socket = new Socket();
  const dial = socket.connect.bind(socket);
  return Object.assign(socket, { connect: (port: number, host: string) => dial({ port, host, localAddress }) });
}

async function connect(port: number, from = '127.0.0.1'): Promise<pg.Client> {
  const client = new pg.Client({ host: '127.0.0.1', port, user: 'pgspan', password, stream: () => socketFrom(from) });
  // A lost connection also fails the next query.
  client.on('error', () => {});
  await client.connect();
  clients.defer(() => client.end());
  return client;
}

async function rows(client: pg.Client, text: string, values: unknown[] = [], name?: string) {
  return (await client.query({ text, values, name, rowMode: 'array' })).rows;
}

function eventually(check: () => unknown) {
  return vi.waitFor(check, { timeout: 60_000, interval: 20 });
}

async function statementsOn({ port }: Replica): Promise<(string | null)[]> {
  const client = await connect(port);
  const running = await rows(client, 'SELECT statement FROM pgspan.activity WHERE pid <> pg_backend_pid()');
  await client.end();
  return running.flat();
}

async function cancel(client: pg.Client, port: number, from = '127.0.0.1'): Promise<void> {
  const { processID, secretKey } = client as unknown as { processID: number; secretKey: number };
  const socket = socketFrom(from).connect(port, '127.0.0.1');
  socket.resume().write(serialize.cancel(processID, secretKey));
  await once(socket, 'close');
}

/** Resolves once HAProxy's checks have found both replicas up. */
function untilBothServe() {
  return eventually(async () => {
    const probes = await Promise.all(addresses.map((from) => connect(balancerPort, from)));
    const served = [await statementsOn(first), await statementsOn(second)];
    await Promise.all(probes.map((probe) => probe.end()));
    for (const connections of served) expect(connections).not.toEqual([]);
  });
}

beforeAll(async () => {
  const root = await fromDebian('haproxy', ['haproxy', 'liblua5.3-0', 'libopentracing-c-wrapper0', 'libopentracing1']);
  const config = configFor(shopData, await loadStores(shopData, openSearchUrl(), cleanup));
  first = await startReplica(config);
  second = await startReplica(config);
  balancerPort = await freePort();
  const env = {
    ...librariesOf(root),
    LISTEN: `127.0.0.1:${balancerPort}`,
    FIRST: `127.0.0.1:${first.port}`,
    FIRST_HEALTH: String(first.healthPort),
    SECOND: `127.0.0.1:${second.port}`,
    SECOND_HEALTH: String(second.healthPort),
  };
  await startServer([join(root, 'usr/sbin/haproxy'), '-W', '-f', balancerConfig], 'Loading success', cleanup, env, {});
  await untilBothServe();
});
afterEach(() => clients.run());
afterAll(() => cleanup.run());

test('replicas that start on the same tables agree on every object id', async () => {
  const ids = `SELECT 'relation', oid, relname FROM pg_class UNION ALL SELECT 'type', oid, typname FROM pg_type
    UNION ALL SELECT 'role', oid, rolname FROM pg_roles UNION ALL SELECT 'schema', oid, nspname FROM pg_namespace ORDER BY 1, 2`;
  const listed = await rows(await connect(first.port), ids);
  expect(listed.flat()).toContain('orders');
  expect(await rows(await connect(second.port), ids)).toEqual(listed);
});

test.each([
  ['orders', 'orderId', shopSize.orders],
  ['customers', 'customerId', shopSize.customers],
])('slices of %s from either replica are together the table', async (table, key, count) => {
  const replicas = [await connect(first.port), await connect(second.port)];
  const sql = `SELECT ${key} FROM ${table} WHERE pgspan.slice($1, $2)`;
  const slices = await Promise.all(times(3, (at) => rows(replicas[at % 2] as pg.Client, sql, [at, 3])));
  const keys = slices.flat(2);
  expect([keys.length, new Set(keys).size]).toEqual([count, count]);
  for (const slice of slices) expect(slice).not.toEqual([]);
});

test('a prepared statement stays with its connection', async () => {
  const [one, other] = [await connect(first.port), await connect(second.port)];
  await one.query('PREPARE answer AS SELECT 1');
  await expect(other.query('EXECUTE answer')).rejects.toMatchObject({ code: '26000' });
  await other.query('PREPARE answer AS SELECT 2');
  expect([await rows(one, 'EXECUTE answer'), await rows(other, 'EXECUTE answer')]).toEqual([[[1]], [[2]]]);
});

test('a cancel key means nothing to the other replica', async () => {
  const [client, bystander] = [await connect(first.port), await connect(second.port)];
  const naps = [client, bystander].map((sleeper) => sleeper.query('SELECT pg_sleep(600)').catch(({ code }) => code));
  const bothAsleep = async () =>
    expect([await statementsOn(first), await statementsOn(second)]).toEqual(times(2, () => ['SELECT pg_sleep($1)']));
  await eventually(bothAsleep);
  await cancel(client, second.port);
  await bothAsleep();
  await Promise.all([cancel(client, first.port), cancel(bystander, second.port)]);
  expect(await Promise.all(naps)).toEqual(['57014', '57014']);
});

test('a cancel request finds its replica through HAProxy', async () => {
  for (const from of addresses) {
    const client = await connect(balancerPort, from);
    const nap = client.query('SELECT pg_sleep(600)').catch(({ code }) => code);
    await eventually(async () =>
      expect([...(await statementsOn(first)), ...(await statementsOn(second))]).toContain('SELECT pg_sleep($1)'),
    );
    await cancel(client, balancerPort, from);
    expect(await nap).toBe('57014');
  }
});

/** A prepared join, a result of many packets, and an aggregate over both stores, each with its right answer. */
function question(turn: number): { ask(client: pg.Client): Promise<unknown>; answer: unknown } {
  if (turn % 6 === 0) {
    return {
      ask: async (client) => (await rows(client, 'SELECT orderId FROM orders')).flat().sort(),
      answer: orders.map(({ orderId }) => orderId),
    };
  }
  if (turn % 6 === 3) {
    const sql = `SELECT country, orders::integer, revenue::float8 FROM (${revenueByCountry}) r ORDER BY 1`;
    return { ask: (client) => rows(client, sql), answer: revenueRows() };
  }
  const order = orders[(turn * 37) % orders.length] as Order;
  const sql = 'SELECT name FROM orders o JOIN customers c ON o.customerId = c.customerId WHERE orderId = $1';
  return { ask: (client) => rows(client, sql, [order.orderId], 'buyer'), answer: [[customerOf(order).name]] };
}

/** Asks until it is stopped, and after a failure connects again, as a pool would. */
function keepAsking(from: string, firstTurn: number, stop: AbortSignal) {
  const seen = { answers: [] as { given: unknown; right: unknown }[], failures: [] as string[] };
  async function run() {
    let client: pg.Client | undefined;
    for (let turn = firstTurn; !stop.aborted; turn++) {
      const { ask, answer } = question(turn);
      try {
        client ??= await connect(balancerPort, from);
        seen.answers.push({ given: await ask(client), right: answer });
      } catch (error) {
        seen.failures.push((error as pg.DatabaseError).code ?? (error as Error).message);
        client = undefined;
      }
    }
  }
  return { ...seen, ended: run() };
}

test.each([
  ['SIGTERM', 'stopped', () => first, [0, null]],
  ['SIGKILL', 'killed', () => second, [null, 'SIGKILL']],
] as const)('%s: clients go on, and get no wrong answer, when a replica is %s', async (signal, _, chosen, exit) => {
  const replica = chosen();
  const stop = new AbortController();
  const askers = addresses.map((from, at) => keepAsking(from, at, stop.signal));
  const untilAllGoOn = () => {
    const before = askers.map(({ answers }) => answers.length);
    return eventually(() =>
      expect(askers.filter(({ answers }, at) => answers.length < (before[at] ?? 0) + 3)).toEqual([]),
    );
  };
  try {
    await untilAllGoOn();
    await eventually(async () => expect(await statementsOn(replica)).toContain('SELECT orderId FROM orders'));
    replica.process.kill(signal);
    expect(await once(replica.process, 'exit')).toEqual(exit);
    await untilAllGoOn();
  } finally {
    stop.abort();
    await Promise.all(askers.map(({ ended }) => ended));
  }

  for (const { given, right } of askers.flatMap(({ answers }) => answers)) expect(given).toEqual(right);
  const failures = askers.flatMap((asker) => asker.failures);
  expect(failures).not.toEqual([]);
  for (const failure of failures) expect(failure).toMatch(/^(57P01|ECONNRESET|EPIPE)$|connection/i);
  // Those on the other replica notice nothing.
  expect(askers.some((asker) => asker.failures.length === 0)).toBe(true);

  await clients.run();
  await replica.start();
  await untilBothServe();
});
