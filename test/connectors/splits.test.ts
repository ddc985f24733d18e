import { once } from 'node:events';
import { MessageChannel, Worker } from 'node:worker_threads';
import { DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { defaultLimits, noLimits, owner } from '../../catalog/access.js';
import { ownContext, type ScanPlan } from '../../catalog/read.js';
import type { Source } from '../../catalog/source.js';
import type { Row } from '../../catalog/table.js';
import { createConnector } from '../../connectors/registry.js';
import { newMemoryLimit } from '../../federation/engine/memory.js';
import { Budget, openAccount } from '../../federation/fetch/budget.js';
import { HourlyUse } from '../../federation/fetch/hourly-use.js';
import { Cleanup } from '../../sandbox/cleanup.js';
import { shop } from '../../sandbox/datasets/shop.js';
import { region } from '../../sandbox/environment.js';
import { loadStores } from '../../sandbox/load-stores.js';
import { configFor, type Endpoints } from '../../sandbox/pgspan.js';
import { startRelay } from '../../sandbox/relay.js';
import { parseConfig } from '../../src/config/load.js';
import { openSearchUrl } from '../support/opensearch.js';

const size = { customers: 300, orders: 1200 };
const fixture = shop(size);
const never = new AbortController().signal;
const cleanup = new Cleanup();
let endpoints: Endpoints;

beforeAll(async () => {
  endpoints = await loadStores(fixture, openSearchUrl(), cleanup);
});
afterAll(() => cleanup.run());

/** Discovers a table on this thread, and starts another thread that is told only the schema's configuration. */
async function open(store, table, settings = {}) {
  const { schemas } = parseConfig(stringify(configFor(fixture, endpoints, { [store]: settings })), {});
  const schema = schemas.find((each) => each.store === store);
  const connector = cleanup.use(await createConnector(schema));
  const source = (await connector.discover(never)).sources.find((each) => each.table.name === table);
  const worker = new Worker(new URL('./split-worker.js', import.meta.url), { workerData: { schema } });
  cleanup.defer(() => worker.terminate());
  const inThread = async (task, account = accountWith()) => {
    const { port1, port2: port } = new MessageChannel();
    worker.postMessage({ ...task, description: connector.describe(source), account, port }, [port]);
    const [{ rows, error }] = await once(port1, 'message');
    port1.close();
    return error ? Promise.reject(error) : rows;
  };
  return { source, inThread };
}

function accountWith(limits = {}, hourly = {}, hour = new HourlyUse()) {
  const role = { ...owner.role, hourly: { ...noLimits, ...hourly } };
  return openAccount({ ...defaultLimits, ...limits }, { role, hour, memory: newMemoryLimit(Infinity) });
}

async function readHere(source, plan, account = accountWith(), signal = never) {
  const budget = new Budget(account, signal);
  const context = { ...ownContext(signal, (usage) => budget.charge(usage)), turn: (send) => budget.turn(send) };
  const rows = [];
  const reader = source.read(plan, context, (page) => rows.push(...page.rows));
  await reader.advance(Infinity).finally(() => reader.close());
  return rows;
}

const sorted = (rows) => rows.map(String).sort();
const field = (column) => ({ column, path: [], type: 'text' });
const oneOf = (column, values) => ({ kind: 'in', field: field(column), values, negated: false });
const request = (columns, filter = []) => ({ columns, filter, identify: false, order: [] });

describe.each([
  { store: 'dynamodb', table: 'orders', key: 'orderId', other: 'amount', fewestSplits: 2 },
  { store: 'opensearch', table: 'customers', key: 'customerId', other: 'name', fewestSplits: 1 },
])('another thread that reads $store', ({ store, table, key, other, fewestSplits }) => {
  const records = size[table];
  let source: Source;
  let inThread: (task: object, account?: object) => Promise<Row[]>;
  let scan: ScanPlan;
  let all: Row[];

  beforeAll(async () => {
    ({ source, inThread } = await open(store, table));
    scan = source.planScan(request([key, other]), false);
    all = await readHere(source, scan);
  });

  test('gets every row once from the splits of a scan, each read alone', async () => {
    expect(all).toHaveLength(records);
    expect(scan.splits.length).toBeGreaterThanOrEqual(fewestSplits);
    const parts = await Promise.all(scan.splits.map((split) => inThread({ scan: { ...scan, splits: [split] } })));
    expect(sorted(parts.flat())).toEqual(sorted(all));
  });

  test('reads by key, with the keys in the plan or given later', async () => {
    const wanted = all.slice(0, 3);
    const keys = wanted.map(([value]) => [value]);
    const byKey = source.planScan(request([key, other], [oneOf(key, keys.flat())]), false);
    const lookup = source.lookups.plan({ ...request([key, other]), keyFields: [field(key)] }, 3, false);
    const account = accountWith();
    expect(sorted(await inThread({ scan: byKey }, account))).toEqual(sorted(wanted));
    expect(sorted(await inThread({ lookup, keys }, account))).toEqual(sorted(wanted));
    expect(new Budget(account, never).spent.records).toBe(6);
  });

  test('runs a pushed aggregate', async () => {
    const aggregate = source.aggregates.plan({ filter: [], groups: [], measures: [{ kind: 'rows' }] }, false);
    expect(await inThread({ aggregate })).toEqual([[String(records)]]);
  });

  test('is given a plan that holds nothing but plain data', () => {
    const plan = source.planScan(request([key], [oneOf(key, [all[0][0]])]), false);
    for (const each of [scan, plan]) expect(structuredClone(each)).toStrictEqual(each);
  });

  test("spends the statement's budget, together with the main thread", async () => {
    const account = accountWith({ records: records * 1.5 });
    expect(await inThread({ scan }, account)).toHaveLength(records);
    await expect(readHere(source, scan, account)).rejects.toMatchObject({ code: '53400' });
    const { requests } = new Budget(account, never).spent;
    await expect(inThread({ scan }, account)).rejects.toMatchObject({ code: '53400' });
    expect(new Budget(account, never).spent.requests).toBe(requests);
  });

  test("spends the role's hour, together with the main thread", async () => {
    const hour = new HourlyUse();
    const ofRole = () => accountWith({}, { records: records * 1.5 }, hour);
    expect(await inThread({ scan }, ofRole())).toHaveLength(records);
    expect(hour.total('records')).toBe(records);
    await expect(readHere(source, scan, ofRole())).rejects.toThrow(/records an hour/);
  });
});

test("what another thread reads counts against the table's rate limit on the main thread", async () => {
  const relay = cleanup.use(await startRelay(endpoints.dynamodb));
  const settings = { endpoint: relay.url, max_read_units_per_second: 1, sample_size: 1, include: ['orders'] };
  const [limited, unrelated] = await Promise.all([0, 1].map(() => open('dynamodb', 'orders', settings)));
  const client = new DynamoDBClient({ endpoint: endpoints.dynamodb, region });
  const Item = { orderId: { S: 'large' }, status: { S: 'x'.repeat(390_000) } };
  await client.send(new PutItemCommand({ TableName: 'orders', Item })).finally(() => client.destroy());
  const planOn = ({ source }) => source.planScan(request(['orderId'], [oneOf('orderId', ['large'])]), false);

  // The item costs about 48 units, which takes as many seconds to pay off.
  expect(await limited.inThread({ scan: planOn(limited) })).toEqual([['large']]);
  const stop = new AbortController();
  const waiting = readHere(limited.source, planOn(limited), accountWith(), stop.signal);
  expect(await readHere(unrelated.source, planOn(unrelated))).toEqual([['large']]);
  await relay.idle();
  stop.abort(new Error('still waiting'));
  await expect(waiting).rejects.toThrow('still waiting');
  expect(relay.log.filter(({ body }) => body.includes('"large"'))).toHaveLength(2);
});
