import { withConflictsIgnored } from '../../postgres/plan/edits.js';
import type { PlanEdit } from '../rule.js';

export interface ForConflictProbe {
  readonly probesConflicts: boolean;
}

/**
 * Turns an upsert into a statement that only shows which keys it takes: on an empty table, it inserts each of them once.
 * It is wanted by itself, for a plan that Postgres runs in place of the statement.
 */
export const conflictProbe: PlanEdit<ForConflictProbe> = {
  name: 'conflict probe',
  apply: (plan, { probesConflicts }) => (probesConflicts ? withConflictsIgnored(plan) : undefined),
};
