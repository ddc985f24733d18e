import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { SqlState } from '../../catalog/errors.js';
import type { Health, StatementReport } from '../../federation/observer.js';

const counters = [
  ['requests', 'pgspan_store_requests_total', 'Requests that statements sent to the stores.'],
  ['records', 'pgspan_store_records_total', 'Items scanned plus documents returned.'],
  ['bytes', 'pgspan_store_bytes_total', 'Bytes that the stores answered with.'],
  ['readUnits', 'pgspan_read_units_total', 'DynamoDB read units.'],
] as const;

const gauges: readonly (readonly [name: string, help: string, read: (health: Health) => number])[] = [
  ['pgspan_connections', 'Logged-in clients.', (health) => health.connections],
  ['pgspan_workers', 'Postgres workers.', (health) => health.workers],
  ['pgspan_busy_workers', 'Workers that a connection holds.', (health) => health.busyWorkers],
  ['pgspan_dedicated_workers', 'Workers outside the shared pool.', (health) => health.dedicatedWorkers],
  ['pgspan_max_dedicated_workers', 'server.max_dedicated_workers.', (health) => health.maxDedicatedWorkers],
  ['pgspan_memory_bytes', 'Memory that counts against server.max_memory_mb.', (health) => health.memoryBytes],
  ['pgspan_max_memory_bytes', 'server.max_memory_mb.', (health) => health.maxMemoryBytes],
  ['pgspan_waiting_statements', 'Statements that wait for a worker.', (health) => health.waitingStatements],
  ['pgspan_tables', 'Tables in the catalog.', (health) => health.tables],
  ['pgspan_unreachable_schemas', 'Schemas that failed the last refresh.', (health) => health.unreachableSchemas.length],
];

/** Not the SQLSTATE itself: a client can raise any code, and each would be a series for ever. */
function outcomeOf(code: string | undefined): string {
  if (code === undefined) return 'ok';
  if (code === SqlState.budgetExceeded) return 'over_budget';
  if (code === SqlState.insufficientPrivilege) return 'denied';
  if (code === SqlState.queryCanceled) return 'canceled';
  return /^(08|53|58|XX)/.test(code) ? 'fault' : 'error';
}

export interface Metrics {
  readonly registry: Registry;
  count(report: StatementReport): void;
}

/** Whoever reaches the port may read these, so none names a user, a table or a statement. */
export function createMetrics(health: () => Health | undefined): Metrics {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  for (const [name, help, read] of gauges) {
    const gauge: Gauge = new Gauge({ name, help, registers, collect: () => gauge.set(current(read)) });
  }
  const totals = counters.map(([key, name, help]) => ({ key, counter: new Counter({ name, help, registers }) }));
  const statements = new Counter({
    name: 'pgspan_statements_total',
    help: 'Statements that have ended.',
    labelNames: ['outcome'],
    registers,
  });
  const seconds = new Histogram({
    name: 'pgspan_statement_seconds',
    help: 'How long statements took.',
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300],
    registers,
  });

  function current(read: (health: Health) => number): number {
    const now = health();
    return now ? read(now) : 0;
  }

  return {
    registry,
    count(report): void {
      statements.inc({ outcome: outcomeOf(report.code) });
      seconds.observe(report.milliseconds / 1000);
      for (const { key, counter } of totals) counter.inc(report[key]);
    },
  };
}
