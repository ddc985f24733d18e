import type { AggregateRequest } from '../../../catalog/read.js';
import type { IndexTable } from '../index-table.js';
import type { Layout } from '../layout.js';
import type { Operand } from '../pushdown/allow-list.js';
import { allIndexed, type Check, noBlanks, oneValue } from '../pushdown/checks.js';
import { filterFor } from '../pushdown/filter.js';
import { columnOperand } from '../pushdown/order.js';
import type { Query } from '../query.js';
import { type Grouping, groupingFor } from './groups.js';
import { type Metric, metricFor, rowCount } from './measures.js';

export interface SummaryPlan {
  /** Every document that may match. The checks run over these. */
  readonly candidates: Query;
  /** Those that do, if the checks pass. */
  readonly matching: Query;
  readonly groupings: readonly Grouping[];
  readonly metrics: readonly Metric[];
  readonly checks: readonly Check[];
}

/** Undefined if no check could prove the index's answer to be Postgres's. */
export function summaryPlanFor(request: AggregateRequest, table: IndexTable, layout: Layout): SummaryPlan | undefined {
  const { superset, exact } = filterFor(request.filter, table, layout);
  if (!exact) return undefined;

  const checks: Check[] = [...exact.checks];
  const using = <Part>(column: string, build: (operand: Operand) => Part | undefined): Part | undefined => {
    const operand = columnOperand(column, table, layout);
    if (operand) checks.push(oneValue(operand.field), allIndexed(operand.field), noBlanks(operand.field));
    return operand && build(operand);
  };
  const groupings = request.groups.map((group) => using(group.column, (operand) => groupingFor(group, operand)));
  const metrics = request.measures.map((measure) =>
    measure.kind === 'rows' || (measure.kind === 'count' && table.column(measure.column).path.join() === '_id')
      ? rowCount
      : using(measure.column, (operand) => metricFor(measure.kind, operand)),
  );
  if (!groupings.every((part) => part !== undefined) || !metrics.every((part) => part !== undefined)) return undefined;

  return {
    candidates: superset,
    matching: exact.query,
    groupings,
    metrics,
    checks: [...checks, ...[...groupings, ...metrics].flatMap((part) => part.checks)],
  };
}
