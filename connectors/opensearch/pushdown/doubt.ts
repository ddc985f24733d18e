import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { SortKey } from '../../../catalog/read.js';
import { wideningNumbers } from '../../../catalog/retyping.js';
import { allOf, anyOf, not, type Query, terms } from '../dsl/query.js';
import type { Layout } from '../mapping/layout.js';
import type { TableModel } from '../mapping/table-model.js';
import { filterFor } from './filter.js';
import { columnOperand } from './order.js';

/**
 * An integer field takes 9.5 and indexes 9, so a search for `p > 9` passes over it, and a sort ties it with 9. A
 * discovered column must widen for such a value. The documents that could hide one from a read are in doubt.
 */
export interface Doubt {
  readonly among: Query;
  /** The columns in which those documents must hold whole numbers. */
  readonly columns: readonly string[];
}

/** Whether the column is of an integer type only because no fraction has been met in it. */
export function mayHideFractions({ declared, type }: PlacedColumn): boolean {
  return !declared && type !== 'numeric' && wideningNumbers.includes(type);
}

/** The field as it would be once its column has widened for a fraction. */
export function widened(field: Field, table: TableModel): Field {
  return mayHideFractions(table.column(field.column)) ? { ...field, type: 'numeric' } : field;
}

/** The documents that the filter's search leaves out, and would fetch if its integer columns were numeric. */
export function filterDoubt(filter: readonly Predicate[], table: TableModel, layout: Layout): Doubt | undefined {
  const columns = new Set<string>();
  const widen = (predicate: Predicate): Predicate => {
    if (predicate.kind === 'opaque') return predicate;
    if ('operands' in predicate) return { ...predicate, operands: predicate.operands.map(widen) };
    const field = widened(predicate.field, table);
    const isWhole =
      predicate.kind === 'in' && !predicate.negated && !predicate.values.some((value) => value.includes('.'));
    if (field === predicate.field || isWhole) return predicate;
    const [narrow, wide] = [predicate, { ...predicate, field }];
    const [before, after] = [narrow, wide].map((leaf) => JSON.stringify(filterFor([leaf], table, layout).superset));
    if (before === after) return narrow;
    columns.add(field.column);
    return wide;
  };
  const wider = filter.map(widen);
  if (columns.size === 0) return undefined;
  const [searched, wanted] = [filter, wider].map((each) => filterFor(each, table, layout).superset) as [Query, Query];
  return { among: allOf([wanted, not(searched)]), columns: [...columns] };
}

/**
 * The documents that tie in the index with the last one of a sorted page, and that a fraction would put before it.
 * `lastValues` has that document's indexed value of each sort key.
 */
export function tieDoubt(
  query: Query,
  order: readonly SortKey[],
  lastValues: readonly (string | null | undefined)[],
  table: TableModel,
  layout: Layout,
): Doubt | undefined {
  return eitherDoubt(
    order.map(({ column, descending }, at) => {
      const value = lastValues[at];
      if (!value || !mayHideFractions(table.column(column))) return undefined;
      // Truncation goes towards zero, so a hidden fraction lies further from zero than the indexed value.
      const sortsBefore = descending ? Number(value) >= 0 : Number(value) <= 0;
      const field = sortsBefore ? columnOperand(column, table, layout)?.field : undefined;
      return field && { among: allOf([query, terms(field.name, [value])]), columns: [column] };
    }),
  );
}

export function eitherDoubt(candidates: readonly (Doubt | undefined)[]): Doubt | undefined {
  const doubts = candidates.filter((doubt) => doubt !== undefined);
  if (doubts.length <= 1) return doubts[0];
  return {
    among: anyOf(doubts.map(({ among }) => among)),
    columns: [...new Set(doubts.flatMap(({ columns }) => columns))],
  };
}
