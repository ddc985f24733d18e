import type { Measure } from '../../../catalog/read.js';
import type { Value } from '../../../catalog/table.js';
import { type StoredObject, spellingOf } from '../../../catalog/values/stored.js';
import { everything } from '../dsl/query.js';
import { type AggregationResult, numberIn } from '../dsl/response.js';
import type { Operand } from '../pushdown/allow-list.js';
import { type Audit, documentCount, wholeNumbers } from '../pushdown/audits.js';
import { translatorFor } from '../pushdown/condition.js';
import { indexedValue } from './groups.js';

export interface Metric {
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

export function metricFor(kind: Exclude<Measure['kind'], 'rows'>, operand: Operand): Metric | undefined {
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
