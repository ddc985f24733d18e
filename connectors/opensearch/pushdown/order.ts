import type { SortKey } from '../../../catalog/read.js';
import { jsonText } from '../../../catalog/values/json.js';
import type { Stored, StoredObject } from '../../../catalog/values/stored.js';
import { range, terms } from '../dsl/query.js';
import type { IndexedField, Layout } from '../mapping/layout.js';
import type { TableModel } from '../mapping/table-model.js';
import { type Operand, operandFor } from './allow-list.js';
import { type Audit, allIndexed } from './audits.js';
import { integerLimits } from './numbers.js';

/** A sort that never contradicts the wanted order, provided that the audits pass. It may leave ties open. */
export interface Ordering {
  /** One clause for each of the leading keys of the wanted order. */
  readonly sort: readonly StoredObject[];
  readonly audits: readonly Audit[];
  /** Whether rows that the sort holds equal are equal in the wanted order too: always, or if the last key is NULL. */
  readonly tiesAreEqual: 'always' | 'if null' | 'never';
  /** The same text for the sort values of all rows that may tie. */
  rank(sortValues: readonly Stored[]): string;
}

/**
 * The sort values of missing dates, as numbers. With `_last`, shards are skipped by a bound that has been through the
 * field's format and may have lost its meaning there, and a date_nanos below zero leaves the search unanswered for
 * ever.
 */
const missingDates: Record<string, { readonly low: string; readonly high: string }> = {
  date: { low: '-9223372036854775808', high: '9223372036854775807' },
  date_nanos: { low: '0', high: '9223372036854775807' },
};

/** `_id` has no doc values, so to sort by it the cluster loads every id into its heap. */
const mostIdsSorted = 1_000_000;

/** The field behind a column, if its doc values stand for the column's values one by one. */
export function columnOperand(name: string, table: TableModel, layout: Layout): Operand | undefined {
  const column = table.column(name);
  const operand = operandFor(column, { path: [], type: column.type }, layout);
  if (typeof operand === 'string' || operand.loose || operand.epoch) return undefined;
  return operand.field.docValues && operand.field.type !== 'unsigned_long' ? operand : undefined;
}

/** Whether a sort by `_id` is pushed, which ORMs and BI tools add to every preview. */
function sortsById({ column }: SortKey, table: TableModel): boolean {
  return column === '_id' && table.column(column).type === 'text' && table.statistics.documents <= mostIdsSorted;
}

export function orderingFor(order: readonly SortKey[], table: TableModel, layout: Layout): Ordering | undefined {
  const sort: StoredObject[] = [];
  const audits: Audit[] = [];
  for (const key of order) {
    if (sortsById(key, table)) {
      sort.push({ _id: key.descending ? 'desc' : 'asc' });
      continue;
    }
    const operand = columnOperand(key.column, table, layout);
    if (!operand) return sort.length > 0 ? { sort, audits, tiesAreEqual: 'never', rank: exactRank } : undefined;

    const { field, type } = operand;
    sort.push(sortClause(field, key));
    audits.push(allIndexed(field));
    // A missing value sorts as the type's extreme, and ties with it.
    if (field.type === 'integer' || field.type === 'long') {
      audits.push({ kind: 'none', among: terms(field.name, integerLimits(field).map(String)) });
    }
    if (field.type === 'date_nanos') {
      audits.push({ kind: 'none', among: range(field.name, { lt: '1', format: 'epoch_millis' }) });
    }
    // Values that the index rounds together are in no order, so a further key cannot sort them.
    if (field.kind === 'float' || field.kind === 'date' || type === 'numeric') {
      const tiesAreEqual = sort.length === order.length ? 'if null' : 'never';
      return { sort, audits, tiesAreEqual, rank: field.type === 'date_nanos' ? millisecondRank : exactRank };
    }
  }
  return sort.length > 0 ? { sort, audits, tiesAreEqual: 'always', rank: exactRank } : undefined;
}

function sortClause({ name, type }: IndexedField, { descending, nullsFirst }: SortKey): StoredObject {
  const order = descending ? 'desc' : 'asc';
  const end = nullsFirst === descending ? 'high' : 'low';
  // Sorted as a field, it skips documents by comparing its values with their scaled form.
  if (type === 'scaled_float') {
    const source =
      'doc.containsKey(params.name) && doc[params.name].size() > 0 ? doc[params.name].value : params.missing';
    const missing = end === 'high' ? Number.MAX_VALUE : -Number.MAX_VALUE;
    return { _script: { type: 'number', order, script: { source, params: { name, missing } } } };
  }
  const missing = missingDates[type]?.[end] ?? (nullsFirst ? '_first' : '_last');
  return { [name]: { order, missing, unmapped_type: type } };
}

function exactRank(sortValues: readonly Stored[]): string {
  return jsonText(sortValues, String).replace(/(?<=[[,])-0\.0]$/, '0.0]');
}

/** Nanoseconds that differ may be one timestamp. Asking for `numeric_type: date` instead makes a sort skip documents. */
function millisecondRank(sortValues: readonly Stored[]): string {
  return exactRank(sortValues).replace(/\d{1,6}]$/, ']');
}
