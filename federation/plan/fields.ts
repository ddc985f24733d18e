import type { Field } from '../../catalog/predicate.js';
import type { TimeUnit } from '../../catalog/read.js';
import type { Column, ScalarType } from '../../catalog/table.js';
import type { Builtins } from './builtins.js';
import { constantValues } from './constants.js';
import { argumentsOf, functionName, typeIdOf } from './expressions.js';
import { findTagged, type Item, type Node, numberOf } from './nodes.js';
import type { Scan } from './plan-tree.js';
import { isInteger, spelledAlike, typeIds, valueType } from './types.js';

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

export interface Truncation {
  readonly column: string;
  readonly unit: TimeUnit;
  /** Undefined for the connection's. */
  readonly timeZone: string | undefined;
}

export interface PrintedField {
  readonly field: Field;
  /** Text that does not match is no value of the field. */
  readonly spelling: RegExp;
}

export function columnOf(expression: Node, scan: Scan): Column | undefined {
  return expression.tag === 'VAR' ? scan.table.source.table.columns[numberOf(expression, 'varattno') - 1] : undefined;
}

export function columnsIn(item: Item, scan: Scan): readonly Column[] {
  const variables = findTagged(item, 'VAR');
  const takesWholeRow = variables.some((node) => numberOf(node, 'varattno') === 0);
  return takesWholeRow
    ? scan.table.source.table.columns
    : [...new Set(variables.flatMap((node) => columnOf(node, scan) ?? []))];
}

export function jsonPathOf(expression: Node, scan: Scan, builtins: Builtins): Omit<Field, 'type'> | undefined {
  const column = columnOf(expression, scan);
  if (column) return column.type === 'jsonb' && !column.array ? { column: column.name, path: [] } : undefined;
  const name = functionName(expression, builtins) ?? '';
  const [object, member, ...others] = argumentsOf(expression);
  if (!/^jsonb_(object_field|extract_path)(_text)?$/.test(name) || !object || !member || others.length > 0)
    return undefined;
  const parent = jsonPathOf(object, scan, builtins);
  const steps = constantValues(member);
  if (!parent || !steps || steps.length === 0 || steps.includes(null)) return undefined;
  // In a path, '0' is also a list's first element; after an arrow it never is.
  if (name.startsWith('jsonb_object_field') && /^\s*[+-]?\d/.test(steps[0] ?? '')) return undefined;
  return { column: parent.column, path: [...parent.path, ...(steps as string[])] };
}

/** The field whose value the expression has. For an array column, `array` is set. */
export function fieldOf(
  expression: Node,
  scan: Scan,
  builtins: Builtins,
): (Field & { readonly array?: true }) | undefined {
  const column = columnOf(expression, scan);
  if (column) return { column: column.name, path: [], type: column.type, ...(column.array && { array: true }) };

  const result = valueType(typeIdOf(expression));
  const [argument, ...others] = argumentsOf(expression);
  if (!result || result.array || !argument) return undefined;
  const path = result.type === 'text' ? jsonPathOf(expression, scan, builtins) : undefined;
  if (path) return { ...path, type: 'text' };

  const inner = others.length === 0 ? fieldOf(argument, scan, builtins) : undefined;
  if (!inner || inner.array) return undefined;
  if (expression.tag === 'RELABELTYPE') return inner.type === result.type ? inner : undefined;
  if (expression.tag === 'COERCEVIAIO') {
    // How text reads as a time depends on the connection's settings.
    const readsAlwaysAlike = isInteger(result.type) || ['numeric', 'double precision', 'boolean'].includes(result.type);
    return readsAlwaysAlike && inner.path.length > 0 && typeIdOf(argument) === typeIds.text
      ? { ...inner, type: result.type }
      : undefined;
  }
  const isCast = /^(int4|int8|numeric|float8)$/.test(functionName(expression, builtins) ?? '');
  return isCast && wideningCasts.get(inner.type)?.includes(result.type) ? inner : undefined;
}

/** Recognises `date_trunc(unit, column)` and `column::date`. */
export function truncationOf(expression: Node, scan: Scan, builtins: Builtins): Truncation | undefined {
  const name = functionName(expression, builtins);
  if (name !== 'date' && name !== 'date_trunc') return undefined;
  const args = argumentsOf(expression);
  const [unitArgument, instant, zoneArgument] = name === 'date' ? [undefined, ...args] : args;
  const column = instant && columnOf(instant, scan);
  const unitName = unitArgument ? constantValues(unitArgument)?.[0]?.toLowerCase() : 'day';
  const unit = timeUnits.find((known) => known === unitName);
  const timeZone = (zoneArgument && constantValues(zoneArgument)?.[0]) || undefined;
  if (column?.type !== 'timestamptz' || !unit || (zoneArgument && !timeZone)) return undefined;
  return { column: column.name, unit, timeZone };
}

/** Recognises `column::text`, for a column of exact numbers or of UUIDs. */
export function printedFieldOf(expression: Node, scan: Scan): PrintedField | undefined {
  const [argument] = argumentsOf(expression);
  const column = argument && columnOf(argument, scan);
  if (expression.tag !== 'COERCEVIAIO' || typeIdOf(expression) !== typeIds.text || !column || column.array) {
    return undefined;
  }
  const field = { column: column.name, path: [], type: column.type };
  if (column.type === 'uuid') return { field, spelling: spellings.uuid };
  return spelledAlike(column.type, 'numeric') ? { field, spelling: spellings.number } : undefined;
}
