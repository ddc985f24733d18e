// Many connections that each look up one order after another.
import assert from 'node:assert/strict';
import { percentile } from '../../sandbox/percentile.js';
import { times } from '../../sandbox/random.js';
import { Usage } from '../../sandbox/usage.js';
import { startChild } from '../child.js';
import { centsOf, columnsOf, type RowAt } from '../generated/answers.js';
import type { TableSpec } from '../generated/tables.js';
import { assertFound, bySql, distinctKeys, type Lookup, orderBySdk, orderColumns, orderSql } from '../lookups.js';
import { count, figure, table } from '../markdown.js';
import { isChosen } from '../options.js';
import { connect, startServer, tunedDynamoClient } from '../parties.js';
import { progress, ratio, type Section, type Verdict } from '../section.js';
import { startStandIn } from '../stores.js';

interface Party {
  readonly name: string;
  /** One for each connection. */
  readonly lookups: readonly Lookup[];
  readonly usage: Usage;
  /** Adds up all amounts, in cents. */
  scan(): Promise<number>;
}

interface Outcome {
  readonly perSecond: number;
  readonly p50: number;
  readonly p99: number;
  readonly cpuEach: number;
  readonly scannedPerSecond: number;
}

interface Workload {
  readonly rowAt: RowAt;
  readonly totalCents: number;
  nextKey(): string;
  takeRecords(): Promise<number>;
}

const phases = [
  { name: 'lookups alone', scanning: false },
  { name: 'during a scan', scanning: true },
];
const items = 200_000;
/** Node goes on compiling for about so many. */
const warmUpLookups = 12_000;

export const loadSection: Section = async (bench) => {
  const { options, cleanup } = bench;
  const orders: TableSpec = { name: 'orders', kind: 'orders', items, customers: options.customers, seed: options.seed };
  const standIn = await startStandIn([orders], bench);
  const [dynamodb] = standIn.urls;
  const { pgspan, connection, usage } = await startServer({}, { dynamodb, opensearch: undefined, prefix: '' }, bench);
  const connections = await Promise.all(times(options.connections, () => connect(pgspan, cleanup)));
  const client = tunedDynamoClient(dynamodb, cleanup);

  // On the lookups' own event loop the scan would starve them, and make the baseline easy to beat.
  const askScanner = startChild('bare-scan.ts', [dynamodb], cleanup);
  const bare: Party = {
    name: 'bare SDK',
    lookups: connections.map(() => orderBySdk(client)),
    usage: new Usage(process.pid),
    scan: () => askScanner(orders.name),
  };
  const ours = (['simple', 'extended'] as const).map(
    (protocol): Party => ({
      name: protocol,
      lookups: connections.map((each) => bySql(each, protocol, orderSql)),
      usage,
      scan: async () => centsOf((await connection.query('SELECT sum(amount) FROM dynamodb.orders')).rows[0].sum),
    }),
  );
  const amountAt = columnsOf(orders, ['amount']);
  const workload: Workload = {
    rowAt: columnsOf(orders, orderColumns),
    totalCents: times(items, (at) => centsOf(amountAt(at)[0])).reduce((sum, cents) => sum + cents),
    nextKey: distinctKeys(items),
    takeRecords: async () => (await standIn.takeCounts()).records,
  };

  const warm = new Set<Party>();
  const rows: string[][] = [];
  const verdicts: Verdict[] = [];
  for (const { scanning } of phases.filter((phase) => isChosen(options, phase))) {
    const nameOf = (party: Party): string => party.name + (scanning ? ', during a scan' : '');
    const measure = async (party: Party): Promise<Outcome> => {
      progress(nameOf(party));
      if (!warm.has(party)) await warmUp(party, workload);
      warm.add(party);
      if (scanning) await party.scan();
      const outcome = await drive(party, workload, options.seconds, scanning);
      rows.push([nameOf(party), ...cellsOf(outcome, scanning)]);
      return outcome;
    };
    const baseline = await measure(bare);
    for (const party of ours) {
      const { perSecond, p50, p99 } = await measure(party);
      verdicts.push(
        ratio(`${nameOf(party)}: throughput ÷ bare SDK's`, perSecond, baseline.perSecond, ['at least', 0.7]),
        ratio(`${nameOf(party)}: p99 ÷ p50`, p99, p50, ['under', 2]),
      );
    }
  }
  const titles = [`${options.connections} connections`, 'Lookups a second', 'p50', 'p99', 'CPU', 'Scanned a second'];
  return { figures: `${table(titles, rows)}\n\npgspan's peak RSS: ${count(usage.peakMegabytes())} MB.`, verdicts };
};

async function warmUp({ lookups }: Party, { nextKey }: Workload): Promise<void> {
  let left = warmUpLookups;
  const lookUp = async (lookup: Lookup): Promise<void> => {
    while (left-- > 0) await lookup(nextKey());
  };
  await Promise.all(lookups.map(lookUp));
}

async function drive(party: Party, workload: Workload, seconds: number, scanning: boolean): Promise<Outcome> {
  await workload.takeRecords();
  const cpuBefore = party.usage.cpuMilliseconds();
  const start = performance.now();
  const goesOn = (): boolean => performance.now() < start + seconds * 1000;
  const latencies: number[] = [];

  async function lookUp(lookup: Lookup): Promise<void> {
    while (goesOn()) {
      const key = workload.nextKey();
      const sent = performance.now();
      const rows = await lookup(key);
      latencies.push(performance.now() - sent);
      assertFound(rows, key, workload.rowAt);
    }
  }
  async function scan(): Promise<void> {
    while (scanning && goesOn()) assert.equal(await party.scan(), workload.totalCents);
  }
  async function lookUpOnAll(): Promise<Outcome> {
    await Promise.all(party.lookups.map(lookUp));
    const elapsed = (performance.now() - start) / 1000;
    return {
      perSecond: latencies.length / elapsed,
      p50: percentile(latencies, 50),
      p99: percentile(latencies, 99),
      cpuEach: (party.usage.cpuMilliseconds() - cpuBefore) / latencies.length,
      scannedPerSecond: ((await workload.takeRecords()) - latencies.length) / elapsed,
    };
  }
  const [outcome] = await Promise.all([lookUpOnAll(), scan()]);
  return outcome;
}

/** During a scan the CPU time is not the lookups' alone. */
function cellsOf({ perSecond, p50, p99, cpuEach, scannedPerSecond }: Outcome, scanning: boolean): string[] {
  const rest = scanning ? ['', count(scannedPerSecond)] : [`${figure(cpuEach)} ms`, ''];
  return [count(perSecond), `${figure(p50)} ms`, `${figure(p99)} ms`, ...rest];
}
