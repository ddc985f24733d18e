import type { PlanNode } from '../postgres/plan/nodes.js';

/** What staging knows of the rows in one feed. */
export interface FedRelation {
  readonly device: number;
  readonly feedOid: number;
  /** The store table or materialized view. A table function has none. */
  readonly parentOid: number | undefined;
  /** An estimate, unless it `isComplete`. */
  readonly rows: number;
  readonly isComplete: boolean;
  /** The columns that hold a misfit. Columns count from one. */
  readonly misfitColumns: readonly number[];
  /** The chance that two of its rows agree in these columns. */
  agreement(columns: readonly number[]): number;
}

/** Undefined for a node that scans no feed. */
export type RelationOf = (node: PlanNode) => FedRelation | undefined;
