import type { Field } from '../../../catalog/predicate.js';
import type { TimeUnit } from '../../../catalog/read.js';
import type { Column, ScalarType } from '../../../catalog/table.js';
import { relationColumn } from '../../postgres/plan/builders.js';
import { columnsWithin, type Expression, type Expressions } from '../../postgres/plan/expressions.js';
import { isInteger, spelledAlike, types } from '../../postgres/plan/types.js';
import { constantValues } from '../../postgres/plan/values.js';
import type { Scan } from '../plan-tree.js';

/** Recognises the expressions over a scan that a store can be asked about. */

/** Casts that change neither a value nor its order. */
const wideningCasts = new Map<ScalarType, readonly ScalarType[]>([
  ['smallint', ['integer', 'bigint', 'numeric']],
  ['integer', ['bigint', 'numeric']],
  ['bigint', ['numeric']],
  ['real', ['double precision']],
]);

const timeUnits: readonly TimeUnit[] = ['second', 'minute', 'hour', 'day', 'week', 'month', 'quarter', 'year'];

/** How Postgres prints these. It reads the patterns as JavaScript does. */
const spellings = {
  number: /^-?[0-9]+(?:[.][0-9]+)?$/,
  uuid: /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/,
} as const;

interface Truncation {
  readonly column: string;
  readonly unit: TimeUnit;
  /** Undefined for the connection's. */
  readonly timeZone: string | undefined;
}

interface PrintedField {
  readonly field: Field;
  /** Text that does not match is no value of the field. */
  readonly spelling: RegExp;
}

export function columnOf(expression: Expression | undefined, scan: Scan): Column | undefined {
  return expression?.kind === 'column' ? scan.table.source.table.columns[expression.number - 1] : undefined;
}

/** The scan's columns that the expressions use. A whole row uses them all. */
export function columnsIn(expressions: Expressions, scan: Scan): readonly Column[] {
  const used = columnsWithin(expressions);
  return used.some(({ number }) => number === 0)
    ? scan.table.source.table.columns
    : [...new Set(used.flatMap((column) => columnOf(column, scan) ?? []))];
}

/** The column that a feed has after those of its table. */
export function fillerOf({ relation, table }: Scan): Expression {
  return relationColumn(relation, table.source.table.columns.length + 1, types.text);
}

/** Recognises a jsonb column, and a member of one that constants name. */
export function jsonPathOf(expression: Expression, scan: Scan): Omit<Field, 'type'> | undefined {
  const column = columnOf(expression, scan);
  if (column) return column.type === 'jsonb' && !column.array ? { column: column.name, path: [] } : undefined;
  const { functionName = '', args } = expression;
  if (!/^jsonb_(object_field|extract_path)(_text)?$/.test(functionName) || args.length !== 2) return undefined;
  const parent = jsonPathOf(args[0] as Expression, scan);
  const steps = constantValues(args[1]);
  if (!parent || !steps || steps.length === 0 || steps.includes(null)) return undefined;
  // In a path, '0' is also a list's first element; after an arrow it never is.
  if (functionName.startsWith('jsonb_object_field') && /^\s*[+-]?\d/.test(steps[0] ?? '')) return undefined;
  return { column: parent.column, path: [...parent.path, ...(steps as string[])] };
}

/** The field whose value the expression has. For an array column, `array` is set. */
export function fieldOf(expression: Expression, scan: Scan): (Field & { readonly array?: true }) | undefined {
  const column = columnOf(expression, scan);
  if (column) return { column: column.name, path: [], type: column.type, ...(column.array && { array: true }) };

  const result = expression.type.value;
  const [argument, ...others] = expression.args;
  if (!result || result.array || !argument) return undefined;
  const path = result.type === 'text' ? jsonPathOf(expression, scan) : undefined;
  if (path) return { ...path, type: 'text' };

  const inner = others.length === 0 ? fieldOf(argument, scan) : undefined;
  if (!inner || inner.array) return undefined;
  if (expression.kind === 'relabel') return inner.type === result.type ? inner : undefined;
  if (expression.kind === 'text cast') {
    // How text reads as a time depends on the connection's settings.
    const readsAlwaysAlike = isInteger(result.type) || ['numeric', 'double precision', 'boolean'].includes(result.type);
    return readsAlwaysAlike && inner.path.length > 0 && argument.type === types.text
      ? { ...inner, type: result.type }
      : undefined;
  }
  const isCast = /^(int4|int8|numeric|float8)$/.test(expression.functionName ?? '');
  return isCast && wideningCasts.get(inner.type)?.includes(result.type) ? inner : undefined;
}

/** Recognises `date_trunc(unit, column)` and `column::date`. */
export function truncationOf({ functionName, args }: Expression, scan: Scan): Truncation | undefined {
  if (functionName !== 'date' && functionName !== 'date_trunc') return undefined;
  const [unitArgument, instant, zoneArgument] = functionName === 'date' ? [undefined, ...args] : args;
  const column = columnOf(instant, scan);
  const unitName = unitArgument ? constantValues(unitArgument)?.[0]?.toLowerCase() : 'day';
  const unit = timeUnits.find((known) => known === unitName);
  const timeZone = constantValues(zoneArgument)?.[0] || undefined;
  if (column?.type !== 'timestamptz' || !unit || (zoneArgument && !timeZone)) return undefined;
  return { column: column.name, unit, timeZone };
}

/** Recognises `column::text`, for a column of exact numbers or of UUIDs. */
export function printedFieldOf({ kind, type, args }: Expression, scan: Scan): PrintedField | undefined {
  const column = columnOf(args[0], scan);
  if (kind !== 'text cast' || type !== types.text || !column || column.array) return undefined;
  const field = { column: column.name, path: [], type: column.type };
  if (column.type === 'uuid') return { field, spelling: spellings.uuid };
  return spelledAlike(column.type, 'numeric') ? { field, spelling: spellings.number } : undefined;
}
