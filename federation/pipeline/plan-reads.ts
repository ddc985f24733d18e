import { setImmediate } from 'node:timers/promises';
import { readableColumns } from '../../catalog/grants.js';
import type { FetchScope } from '../fetch/scope.js';
import { filterOf } from '../plan/choices.js';
import { type ChosenReads, chooseReads, longestTurnMs, type Oracle } from '../plan/planner.js';
import type { Facts } from '../plan/rule.js';
import { selectValues } from '../postgres/plan/edits.js';
import { type Plan, writePlan } from '../postgres/plan/statement.js';
import type { Execution } from './request.js';

/** Runs the planner's rules for one statement, and takes their questions to Postgres and the stores. */

function oracleFor(scope: FetchScope): Oracle {
  return {
    async evaluate(expressions, plan) {
      const rows = await scope.host.select(writePlan(selectValues(expressions, plan)), 1, []).catch(() => undefined);
      return rows?.[0];
    },
    async count({ table: { source }, conditions }) {
      const filter = filterOf(conditions).filter(({ kind }) => kind !== 'opaque');
      return filter.length === 0 ? undefined : source.countRows?.(filter, scope.context()).catch(() => undefined);
    },
  };
}

export async function planReads(
  plan: Plan,
  { tables, scope, isPlannedAnew }: Execution,
  particulars: Omit<Facts, 'settings' | 'readableColumns'>,
): Promise<ChosenReads> {
  const { settings, role } = scope;
  const facts: Facts = {
    settings,
    readableColumns: (table) => readableColumns(role, table),
    isPlannedAnew: isPlannedAnew || particulars.target !== undefined,
    ...particulars,
  };
  const turnEnds = performance.now() + longestTurnMs;
  const tree = tables.treeOf(plan);
  if (performance.now() > turnEnds) await setImmediate();
  const reads = await chooseReads(tree, facts, oracleFor(scope));
  if (performance.now() > turnEnds) await setImmediate();
  return reads;
}
