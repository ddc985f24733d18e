import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { ScalarType } from '../../../catalog/table.js';
import { literalPrefix, parseLike } from '../../../catalog/values/like.js';
import type { EpochFormat } from '../../../catalog/values/time.js';
import { anyOf, nothing } from '../dsl/query.js';
import type { FieldKind, IndexedField, Layout } from '../mapping/layout.js';

export type Leaf = Extract<Predicate, { field: Field }>;

/** A field of the index, seen as values of a Postgres type. */
export interface Operand {
  readonly field: IndexedField;
  readonly type: ScalarType;
  /** Set for a timestamp that an integer field holds. */
  readonly epoch: EpochFormat | undefined;
  /**
   * Why the index's values may be others than the column's. It can then find candidates, but not rule any out by a
   * match, nor sort or count.
   */
  readonly loose: string | undefined;
}

/** The types whose order and equality an index of each kind shares, up to rounding. */
const comparableTypes: Record<FieldKind, readonly ScalarType[]> = {
  keyword: ['text'],
  text: ['text'],
  integer: ['smallint', 'integer', 'bigint', 'numeric'],
  float: ['double precision', 'numeric'],
  boolean: ['boolean'],
  date: ['timestamptz', 'date'],
};

/** What stands for the field in the index, or why nothing does. */
export function operandFor(
  column: PlacedColumn,
  { path, type }: Omit<Field, 'column'>,
  layout: Layout,
): Operand | string {
  if (column.path.length === 0) return 'what has no column is not mapped';
  if (column.path.some((step) => typeof step === 'number') || path.some((step) => /^\s*[+-]?\d+$/.test(step))) {
    return 'the index does not know positions in lists';
  }
  const indexed = layout.field(path.length === 0 ? layout.fieldPath(column.path) : [...column.path, ...path].join('.'));
  if (typeof indexed === 'string') return indexed;
  // A discovered column has NULL for a malformed value, as the index has. Any other may show that value.
  const showsMalformed = (column.declared || path.length > 0) && indexed.malformed !== nothing;
  const field = showsMalformed ? { ...indexed, unindexed: anyOf([indexed.unindexed, indexed.malformed]) } : indexed;

  const epoch = column.format === 'iso' ? undefined : column.format;
  const isTime = comparableTypes.date.includes(type);
  if (isTime && path.length > 0) return "a cast to a timestamp depends on the connection's time zone";
  const comparable =
    isTime && column.format ? epoch && field.kind === 'integer' : comparableTypes[field.kind].includes(type);
  if (!comparable) return `a ${field.type} field does not compare as ${type} does`;

  return { field, type, epoch: isTime ? epoch : undefined, loose: looseness(column, path, field) };
}

function looseness(column: PlacedColumn, path: readonly string[], field: IndexedField): string | undefined {
  if (path.length > 0) return 'the index does not tell a value from a list that holds it';
  if (column.array) return 'the index does not tell an empty list from none';
  return field.normalized ? 'a normalizer changes what is indexed' : field.surplus;
}

/** Why a search for this condition could miss a matching document. Undefined if it cannot. */
export function objectionTo(leaf: Leaf, { field, loose }: Operand, column: PlacedColumn): string | undefined {
  const negated = 'negated' in leaf && leaf.negated;
  if (leaf.kind === 'null') return leaf.field.path.length > 0 || (column.array && negated) ? loose : field.surplus;
  // LIKE 'north%' would find "old north mill", and = 'the' nothing.
  if (field.kind === 'text') return `${field.path} is analysed text without a keyword sub-field`;
  if (negated && loose) return loose;
  // With lower-casing, 'B' < 'a' turns round.
  if (field.normalized && leaf.kind !== 'in' && leaf.kind !== 'overlaps') return 'a normalizer changes what is indexed';
  if (column.array !== (leaf.kind === 'overlaps')) return 'the index does not keep the order of a list';
  if (leaf.kind === 'overlaps' || (leaf.kind === 'in' && leaf.field.inLists))
    return objectionToOverlap(leaf.values, field);
  return leaf.field.path.length > 0 && field.kind === 'keyword' ? objectionToJsonText(leaf) : undefined;
}

/** One indexed element is enough for `exists`, so a list with others that were skipped cannot be told apart. */
function objectionToOverlap(values: readonly string[], field: IndexedField): string | undefined {
  if (values.some((value) => value.length > field.ignoreAbove)) return 'a value is longer than ignore_above';
  return field.hasGaps ? `${field.name} lacks values that older documents hold` : undefined;
}

/** `#>>` gives a list as its JSON text and respells numbers, while the index holds the elements as they were written. */
function objectionToJsonText(leaf: Leaf): string | undefined {
  const isPlain =
    leaf.kind === 'in'
      ? leaf.values.every((value) => !/^[[{]/.test(value))
      : leaf.kind === 'like' && /^[^[{\d-]/.test(literalPrefix(parseLike(leaf.pattern) ?? []));
  return isPlain ? undefined : 'the text of a list or a number could match';
}
