import { call, textConstant } from '../../postgres/plan/builders.js';
import { edited, withNodes } from '../../postgres/plan/edits.js';
import type { Plan } from '../../postgres/plan/statement.js';
import { fillerOf } from '../analysis/fields.js';
import type { ReadChoice } from '../choices.js';
import { buildPlanTree, type TableByOid } from '../plan-tree.js';
import { beforeMarks } from './misfit-marks.js';

/**
 * Keeps the rows of a read that stops early apart from those that the table's other references put into the feed, since
 * nothing is looked up for those. Its rows bear a mark in the filler column, and each scan takes only those with its own.
 *
 * It precedes misfit checks, so that a scan fails for no misfit in another's rows.
 */
export function withRowMarks(plan: Plan, markedReads: readonly ReadChoice[]): Plan {
  if (markedReads.length === 0) return plan;
  const marks = markedReads.map(markOf);
  const marked: TableByOid = (oid) =>
    markedReads.find(({ reference }) => reference.table.feedOid === oid)?.reference.table;
  const edits = buildPlanTree(plan, marked).scans.map((scan) => {
    const mark = marks.find((each) => each === String(scan.relation)) ?? '';
    const isOwn = call('textEquals', beforeMarks(fillerOf(scan)), textConstant(mark));
    return [scan, edited(scan, { conditions: [isOwn, ...scan.conditions] })] as const;
  });
  return withNodes(plan, edits);
}

export function markOf(choice: ReadChoice): string | undefined {
  const stopsEarly =
    choice.kind === 'limit' || (choice.kind === 'lookup' && choice.access.request.rowsPerKey !== undefined);
  return stopsEarly && choice.reference.shared ? String(choice.reference.scans[0]?.relation) : undefined;
}
