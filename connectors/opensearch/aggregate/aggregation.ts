import type { AggregateRequest } from '../../../catalog/read.js';
import type { Query } from '../dsl/query.js';
import type { Layout } from '../mapping/layout.js';
import type { TableModel } from '../mapping/table-model.js';
import type { Operand } from '../pushdown/allow-list.js';
import { type Audit, allIndexed, noBlanks, oneValue } from '../pushdown/audits.js';
import { filterFor } from '../pushdown/filter.js';
import { columnOperand } from '../pushdown/order.js';
import { type Grouping, groupingFor } from './groups.js';
import { type Metric, metricFor, rowCount } from './metrics.js';

/** An aggregate request in the terms of OpenSearch. */
export interface Aggregation {
  /** Every document that may match. The audits run over these. */
  readonly candidates: Query;
  /** The documents that do match, if the audits pass. */
  readonly matching: Query;
  readonly groupings: readonly Grouping[];
  readonly metrics: readonly Metric[];
  readonly audits: readonly Audit[];
}

/** Undefined if no audit could prove the index's answer to be Postgres's. */
export function aggregationFor(request: AggregateRequest, table: TableModel, layout: Layout): Aggregation | undefined {
  const { superset, exact } = filterFor(request.filter, table, layout);
  if (!exact) return undefined;

  const audits: Audit[] = [...exact.audits];
  const using = <Part>(column: string, build: (operand: Operand) => Part | undefined): Part | undefined => {
    const operand = columnOperand(column, table, layout);
    if (operand) audits.push(oneValue(operand.field), allIndexed(operand.field), noBlanks(operand.field));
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
    audits: [...audits, ...[...groupings, ...metrics].flatMap((part) => part.audits)],
  };
}
