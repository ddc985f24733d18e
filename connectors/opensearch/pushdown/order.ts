import type { SortKey } from '../../../catalog/source.js';
import type { StoredObject } from '../../../catalog/values/stored.js';
import type { IndexTable } from '../index-table.js';
import type { Layout } from '../layout.js';
import { terms } from '../query.js';
import { type Operand, operandFor } from './allow-list.js';
import { allIndexed, type Check } from './checks.js';
import { integerLimits } from './numbers.js';

/** A sort that never contradicts the wanted order, provided that the checks pass. It may leave ties open. */
export interface Ordering {
  readonly sort: readonly StoredObject[];
  readonly checks: readonly Check[];
  /** Whether rows that the sort holds equal are equal in the wanted order too: always, or if the last key is NULL. */
  readonly tiesAreEqual: 'always' | 'if null' | 'never';
}

/** The field behind a column, if its doc values stand for the column's values one by one. */
export function columnOperand(name: string, table: IndexTable, layout: Layout): Operand | undefined {
  const column = table.column(name);
  const operand = operandFor(column, { path: [], type: column.type }, layout);
  if (typeof operand === 'string' || operand.loose || operand.epoch) return undefined;
  return operand.field.docValues && operand.field.type !== 'unsigned_long' ? operand : undefined;
}

export function orderingFor(order: readonly SortKey[], table: IndexTable, layout: Layout): Ordering | undefined {
  const sort: StoredObject[] = [];
  const checks: Check[] = [{ kind: 'none', among: layout.strangers }];
  for (const { column, descending, nullsFirst } of order) {
    const operand = columnOperand(column, table, layout);
    if (!operand) return sort.length > 0 ? { sort, checks, tiesAreEqual: 'never' } : undefined;

    const { field, type } = operand;
    sort.push({
      [field.name]: {
        order: descending ? 'desc' : 'asc',
        missing: nullsFirst ? '_first' : '_last',
        unmapped_type: field.type === 'scaled_float' ? 'double' : field.type,
        ...(field.type === 'date_nanos' && { numeric_type: 'date' }),
      },
    });
    checks.push(allIndexed(field));
    // A missing value sorts as the type's extreme, and ties with it.
    if (field.type === 'integer' || field.type === 'long') {
      checks.push({ kind: 'none', among: terms(field.name, integerLimits(field).map(String)) });
    }
    // Values that the index rounds together are in no order, so a further key cannot sort them.
    if (field.kind === 'float' || field.kind === 'date' || type === 'numeric') {
      return { sort, checks, tiesAreEqual: sort.length === order.length ? 'if null' : 'never' };
    }
  }
  return sort.length > 0 ? { sort, checks, tiesAreEqual: 'always' } : undefined;
}
