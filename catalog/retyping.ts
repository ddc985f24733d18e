import type { Column, ScalarType } from './table.js';
import { fits } from './values/convert.js';
import { isList, type Stored } from './values/stored.js';

/** How a discovered column changes its type. Values only ever widen it, so it cannot flap with the luck of a sample. */

export type Typed = Pick<Column, 'type' | 'array' | 'dimensions'>;

/** What discovery makes of an attribute or field. */
export interface FoundType extends Typed {
  /** In the store's own spelling. */
  readonly name: string;
  readonly comment?: string;
  /** What the store's own schema says of its type, where it says anything. A refresh follows a change of this. */
  readonly definition?: string;
  /** Its sampled values, without nulls. */
  readonly sample?: () => readonly Stored[];
}

interface Retypable extends Column {
  readonly declared: boolean;
  readonly definition?: string;
}

/** A wider type that a stored value asks of its column. */
interface Widening extends Typed {
  /** Only the range or precision of a number grows, so every statement on the column stays valid. */
  readonly isHarmless: boolean;
}

/** Each holds all values of those before it. */
export const wideningNumbers: readonly ScalarType[] = ['smallint', 'integer', 'bigint', 'numeric'];

/** A refresh in the background takes one misfit, or fewer than this share of the sampled values, for strays. */
const strayShare = 0.1;

/** The column after a refresh has sampled it again. */
export function retyped<C extends Retypable>(column: C, found: FoundType, background: boolean): C {
  const { definition, comment } = found;
  const as = ({ type, array, dimensions }: Typed): C => ({ ...column, type, array, dimensions, definition });
  if (definition !== undefined && definition !== column.definition) {
    const array = found.array || (column.array && column.type === found.type);
    return { ...as({ ...found, array }), comment: column.name === found.name ? comment : column.comment };
  }
  const wider = wideningOf(column, found);
  if (!wider) return column;

  const values = found.sample?.() ?? [];
  const misfits = values.filter((value) => !isHeld(value, column, found)).length;
  // Lists may have been seen beyond the sample.
  if (!background) return misfits > 0 || (found.array && !column.array) ? as(wider) : column;
  const areStrays = misfits < values.length && (misfits < 2 || misfits < strayShare * values.length);
  return misfits > 0 && (wider.isHarmless || !areStrays) ? as(wider) : column;
}

/**
 * The wider types that reads of one table have found its discovered columns to need. A connector keeps one for as long
 * as the table lives, and applies it when that table is described again by name, as a `TableChanged` causes.
 */
export class Widenings {
  private readonly byColumn = new Map<string, Typed>();

  /** `found` is the type that discovery would give a value that does not fit. Undefined if the value stays a misfit. */
  note(column: Retypable, found: Typed): Widening | undefined {
    // `first` is the user's word that lists do not make an array of the column.
    const array = found.array && column.onError !== 'first';
    const wider = column.declared ? undefined : wideningOf(column, { ...found, array });
    if (!wider || (column.onError === 'null' && !wider.isHarmless)) return undefined;
    this.byColumn.set(column.name, commonType(this.byColumn.get(column.name) ?? wider, wider));
    return wider;
  }

  /** The columns with their wider types, which later refreshes keep. */
  apply<C extends Retypable>(columns: readonly C[]): C[] {
    const widened = columns.map((column) => {
      const { type, array, dimensions } = commonType(column, this.byColumn.get(column.name) ?? column);
      return type === column.type && array === column.array ? column : { ...column, type, array, dimensions };
    });
    this.byColumn.clear();
    return widened;
  }
}

function wideningOf(column: Typed, found: Typed): Widening | undefined {
  const { type, array, dimensions } = commonType(column, found);
  if (type === column.type && array === column.array) return undefined;
  return { type, array, dimensions, isHarmless: wideningNumbers.includes(type) && array === column.array };
}

/** The narrowest type that holds the values of both. */
function commonType(one: Typed, other: Typed): Typed {
  const types = [one.type, other.type];
  const array = one.array || other.array;
  if (one.type === other.type) return { type: one.type, array, dimensions: one.dimensions };
  if (types.some((type) => ['jsonb', 'bytea', 'vector'].includes(type))) return { type: 'jsonb', array: false };
  const widths = types.map((type) => wideningNumbers.indexOf(type));
  return { type: widths.includes(-1) ? 'text' : (wideningNumbers[Math.max(...widths)] as ScalarType), array };
}

function isHeld(value: Stored, column: Typed, found: Typed): boolean {
  // Only the store can read a date in a format of its own.
  if (column.type === found.type) return !isList(value) || value.filter((element) => element !== null).length <= 1;
  return fits(value, column);
}
