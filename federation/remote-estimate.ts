import type { AccessPath } from '../catalog/read.js';
import type { PlanTree } from './plan/plan-tree.js';

/** What postgres_fdw with `use_remote_estimate` reads from the end of EXPLAIN's first line. */

/** It sets this on every connection, whereas its `application_name` can be configured. */
export const postgresFdwSearchPath = 'pg_catalog';

/** In Postgres's units, where postgres_fdw charges 100 for a round trip and 0.2 for a row. */
const requestCost = 100;
const recordCost = 0.2;

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function remoteEstimate({ root }: PlanTree, accesses: readonly AccessPath[]): string {
  const records = sum(accesses.map((access) => access.records));
  const cost = sum(accesses.map((access) => access.requests)) * requestCost + records * recordCost;
  // Postgres knows which nodes reduce rows, but not how few of them a read by key gives.
  const rows = Math.max(1, Math.round(Math.min(root.rows, records)));
  return `(cost=0.00..${cost.toFixed(2)} rows=${rows} width=${root.width})`;
}
