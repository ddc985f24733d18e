// One statement at a time, each for another key.
import type pg from 'pg';
import { percentile } from '../../sandbox/percentile.js';
import { times } from '../../sandbox/random.js';
import { Usage } from '../../sandbox/usage.js';
import { columnsOf, joinedRow, joinSql, type RowAt } from '../generated/answers.js';
import { customerIndex, type TableSpec } from '../generated/tables.js';
import {
  assertFound,
  bySql,
  distinctKeys,
  joinBySdk,
  type Lookup,
  orderBySdk,
  orderColumns,
  orderSql,
} from '../lookups.js';
import { figure, table } from '../markdown.js';
import { metered } from '../measure.js';
import { isChosen } from '../options.js';
import { connect, sdkClients, startServer } from '../parties.js';
import { progress, ratio, type Section, type Verdict } from '../section.js';
import { type Stores, startGeneratedStores } from '../stores.js';

/** One way to run a statement, and what its timed runs have cost so far. */
class Runner {
  readonly latencies: number[] = [];
  #cpu = 0;
  #requests = 0;

  constructor(
    readonly name: string,
    readonly lookups: readonly Lookup[],
    private readonly usage: Usage,
    private readonly rowAt: RowAt,
  ) {}

  get median(): number {
    return percentile(this.latencies, 50);
  }

  get cpuEach(): number {
    return this.#cpu / this.latencies.length;
  }

  /** On all its connections at once, to save time. */
  async warmUp(nextKey: () => string): Promise<void> {
    await Promise.all(this.lookups.map((lookup) => this.#run(lookup, times(warmUpEach, nextKey))));
  }

  async takeTurn(nextKey: () => string, stores: Stores): Promise<void> {
    const keys = times(statementsPerTurn, nextKey);
    const turn = await metered(stores, this.usage, () => this.#run(this.lookups[0] as Lookup, keys));
    this.latencies.push(...turn.result);
    this.#cpu += turn.cpu;
    this.#requests += turn.requests;
  }

  cells(): string[] {
    const durations = [this.median, percentile(this.latencies, 99), this.cpuEach].map((value) => `${figure(value)} ms`);
    return [this.name, ...durations, figure(this.#requests / this.latencies.length)];
  }

  async #run(lookup: Lookup, keys: readonly string[]): Promise<number[]> {
    const latencies: number[] = [];
    for (const key of keys) {
      const start = performance.now();
      const rows = await lookup(key);
      latencies.push(performance.now() - start);
      assertFound(rows, key, this.rowAt);
    }
    return latencies;
  }
}

const warmUpConnections = 50;
const warmUpEach = 100;
const statementsPerTurn = 50;

export const pointSection: Section = async (bench) => {
  const { options, cleanup } = bench;
  const { seed, customers } = options;
  const orders: TableSpec = { name: 'orders', kind: 'orders', items: options.orders, customers, seed };
  const opensearch = { customers: customerIndex(seed, customers) };
  const stores = await startGeneratedStores([orders], opensearch, bench);
  const { pgspan, usage } = await startServer({ opensearch }, stores, bench);
  const connections: pg.Client[] = await Promise.all(times(warmUpConnections, () => connect(pgspan, cleanup)));
  const clients = sdkClients(stores, cleanup);
  const statements = [
    {
      name: 'point lookup',
      sql: orderSql,
      bySdk: orderBySdk(clients.dynamodb),
      rowAt: columnsOf(orders, orderColumns),
    },
    { name: 'point join', sql: joinSql('orders', 'customers'), bySdk: joinBySdk(clients), rowAt: joinedRow(orders) },
  ];

  const nextKey = distinctKeys(orders.items);
  const rows: string[][] = [];
  const verdicts: Verdict[] = [];
  for (const { name, sql, bySdk, rowAt } of statements.filter((statement) => isChosen(options, statement))) {
    progress(name);
    const bare = new Runner(
      `${name}, bare SDK`,
      connections.map(() => bySdk),
      new Usage(process.pid),
      rowAt,
    );
    const ours = (['simple', 'extended'] as const).map((protocol) => {
      const lookups = connections.map((connection) => bySql(connection, protocol, sql));
      return new Runner(`${name}, ${protocol}`, lookups, usage, rowAt);
    });
    const runners = [bare, ...ours];
    for (const runner of runners) await runner.warmUp(nextKey);
    while (bare.latencies.length < options.statements) {
      for (const runner of runners) await runner.takeTurn(nextKey, stores);
    }
    rows.push(...runners.map((runner) => runner.cells()));
    for (const runner of ours) {
      verdicts.push(ratio(`${runner.name}: time ÷ bare SDK's`, runner.median, bare.median, ['at most', 1.25]));
      verdicts.push({ measure: `${runner.name}: CPU`, value: runner.cpuEach, unit: ' ms', target: ['under', 2] });
    }
  }
  return { figures: table(['Statement', 'p50', 'p99', 'CPU', 'Requests'], rows), verdicts };
};
