import type { AggregateRequest, Measure } from '../../../catalog/read.js';
import type { Value } from '../../../catalog/table.js';
import { type StoredObject, spellingOf } from '../../../catalog/values/stored.js';
import { everything, type Query } from '../dsl/query.js';
import { type AggregationResult, numberIn } from '../dsl/response.js';
import type { Layout } from '../mapping/layout.js';
import type { TableModel } from '../mapping/table-model.js';
import type { Operand } from '../pushdown/allow-list.js';
import { type Audit, allIndexed, documentCount, noBlanks, oneValue, wholeNumbers } from '../pushdown/audits.js';
import { translatorFor } from '../pushdown/condition.js';
import { filterFor } from '../pushdown/filter.js';
import { columnOperand } from '../pushdown/order.js';
import { type Grouping, groupingFor, indexedValue } from './groups.js';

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

interface Metric {
  readonly aggregation: StoredObject;
  readonly audits: readonly Audit[];
  /** Undefined for a result that may be inexact. */
  value(result: AggregationResult | undefined): Value | null | undefined;
  /** Further audits, of the documents behind these results. */
  auditsAfter?(values: readonly Value[]): readonly Audit[];
}

export const rowCount: Metric = counting(documentCount);

function counting(aggregation: StoredObject): Metric {
  return { aggregation, audits: [], value: (result) => String(numberIn(result)) };
}

function metricFor(kind: Exclude<Measure['kind'], 'rows'>, operand: Operand): Metric | undefined {
  const { field } = operand;
  if (kind === 'count') return counting({ value_count: { field: field.name } });
  // The sum of floats depends on the order, and the index holds them rounded.
  if (kind === 'sum') return field.kind === 'integer' ? integerSum(operand) : undefined;

  const isDouble = operand.type === 'double precision' && (field.type === 'double' || field.type === 'float');
  if (!isDouble && field.kind !== 'integer' && field.type !== 'date') return undefined;
  return {
    aggregation: { [kind]: { field: field.name } },
    audits: [],
    value: (result) =>
      result?.value === null ? null : result?.value === undefined ? undefined : indexedValue(result.value, operand),
    // Rounding keeps the order, so the true extreme is among the documents that the index holds equal to it.
    auditsAfter(values) {
      const { superset, exact } = translatorFor(operand).oneOf(values) ?? {};
      if (field.kind === 'integer') return [wholeNumbers(field, superset)];
      return exact?.audits ?? [{ kind: 'source', among: everything, field, holds: 'millis' }];
    },
  };
}

/** Metrics are doubles, which add integers exactly as long as no partial sum can pass 2^53. */
function integerSum(operand: Operand): Metric {
  const { field } = operand;
  return {
    aggregation: { stats: { field: field.name } },
    audits: [wholeNumbers(field)],
    value(result) {
      const { count, min, max, sum } = result ?? {};
      if (count === 0) return null;
      if (!(count && min && max && sum) || !indexedValue(min, operand) || !indexedValue(max, operand)) return undefined;
      const largest = Math.max(...[min, max].map((extreme) => Math.abs(Number(spellingOf(extreme)))));
      return count * largest < 2 ** 53 ? String(Number(spellingOf(sum))) : undefined;
    },
  };
}
