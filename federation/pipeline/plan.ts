import { extraColumn } from '../../catalog/table.js';
import type { Spool } from '../fetch/spool.js';
import type { Node } from '../plan/nodes.js';
import type { ChosenReads } from '../plan/planner.js';
import { withExtraDependencies } from '../write/extra-dependencies.js';
import { insertedRows } from '../write/inserted-rows.js';
import { StagedMisfits } from '../write/staged-misfits.js';
import { isScannedOnce, type Target, withoutRechecks } from '../write/target.js';
import type { BoundCopy, BoundRead, BoundStatement, BoundWrite } from './bind.js';
import type { Execution } from './execution.js';
import { checkJsonUse } from './json-use.js';
import { planReads } from './plan-reads.js';

/** The plan stage: chooses the reads of a statement, and for a write how its changes are worked out. */

export interface PlannedRead extends BoundRead {
  readonly reads: ChosenReads;
}

/** A write that Postgres runs on copies of the rows that it could touch. */
export interface PlannedRehearsal extends BoundStatement {
  readonly kind: 'rehearsal';
  readonly target: Target;
  /** Whether the statement is a whole transaction, and commits by itself. */
  readonly autocommit: boolean;
  /** COPY has `data`, and neither a plan nor reads. */
  readonly data?: Spool;
  readonly plan?: Node;
  readonly reads?: ChosenReads;
  readonly misfits?: StagedMisfits;
  /** Set if it names members of `_extra` that must be checked as it runs. */
  readonly isGuarded?: boolean;
}

/** A plain INSERT that need not be atomic. Its rows go from Postgres to the writer without a table between. */
export interface PlannedBulkInsert extends BoundStatement {
  readonly kind: 'bulk insert';
  readonly target: Target;
  /** Selects the rows to insert. */
  readonly rows: Node;
  readonly plan: Node;
  readonly reads: ChosenReads;
  readonly isGuarded: boolean;
}

export type Planned = PlannedRead | PlannedRehearsal | PlannedBulkInsert;

export async function plan(bound: BoundRead | BoundWrite | BoundCopy, execution: Execution): Promise<Planned> {
  const { scope, tables, signal } = execution;
  if (bound.kind === 'copy') {
    tables.toChange(bound.target.table.device, false);
    return { ...bound, kind: 'rehearsal', autocommit: await isAutocommit(bound, execution) };
  }
  if (bound.explain?.analyze !== false) await execution.views.prepare(bound.plan, signal);
  if (bound.kind === 'write') return planWrite(bound, execution);
  return { ...bound, reads: await planReads(bound.plan, tables, scope) };
}

async function planWrite(bound: BoundWrite, execution: Execution): Promise<Planned> {
  const { connection, scope, tables } = execution;
  const extra = await checkJsonUse(bound.plan, connection, scope, bound.target.dependsOn.includes(extraColumn));
  const target = extra ? withExtraDependencies(bound.target, extra) : bound.target;
  const changed = tables.toChange(target.table.device, isScannedOnce(bound.plan, target));
  const statement = withoutRechecks(extra?.guarded ?? bound.plan);
  const isGuarded = extra?.guarded !== undefined;
  const autocommit = await isAutocommit(bound, execution);

  // Temporary objects can bring rules, which make several plans of one statement.
  const mayStream = autocommit && !scope.settings.atomicWrites && !connection.lease.isDedicated;
  const rows = mayStream && insertedRows(tables.treeOf(statement), target, scope.settings);
  if (rows) {
    tables.dropVersions(target.table.device);
    return { ...bound, kind: 'bulk insert', target, rows, isGuarded, reads: await planReads(rows, tables, scope) };
  }
  const reads = await planReads(statement, tables, scope, changed);
  const misfits = new StagedMisfits(target.table, reads.tree);
  return { ...bound, kind: 'rehearsal', target, autocommit, reads, misfits, isGuarded };
}

/** EXPLAIN shows the reads of the statement as if it were sent by itself. */
async function isAutocommit({ explain }: BoundStatement, { connection, isLast }: Execution): Promise<boolean> {
  const { status, writes } = connection.transaction;
  return status === 'I' && writes.size === 0 && (explain !== undefined || isLast());
}

/** An INSERT that commits at once learns of a duplicate key from the store. Any other must look its keys up. */
export function looksUpConflicts({ target: { command }, autocommit }: PlannedRehearsal): boolean {
  return command === 'upsert' || (command === 'insert' && !autocommit);
}
