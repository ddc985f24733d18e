import { type ErrorFields, SqlError, SqlState, TableChanged } from '../errors.js';
import type { Column, OnError, Row, Value } from '../table.js';
import { Misfit, type MisfitPlace, misfitError, unlessMisfit } from './misfit.js';

/**
 * A misfit fails only a statement that needs it, so a read may deliver it in its row, marked. The mark is a NUL, which
 * no value can hold, and JSON follows it.
 */

export interface MarkedMisfit {
  readonly error: {
    readonly code: string;
    readonly message: string;
    readonly fields: ErrorFields;
    /** Set if the column can widen for the value. The error is then a `TableChanged` with this reason. */
    readonly widening?: string | undefined;
  };
  /** Set if the column widens as soon as the value is read, even by a statement that does not need it. */
  readonly widensAtOnce?: boolean | undefined;
  /** What the attribute holds: "an object". */
  readonly found: string;
  /** Set if even `IS NULL` has no sure answer. */
  readonly mayBeNull: boolean;
  /** The substitute under each `on_error` that has one for this misfit. */
  readonly substitutes: { readonly [choice in OnError]?: Value | null };
}

export function isMarked(value: Value | null | undefined): value is Value & { readonly marked: true } {
  return value?.charCodeAt(0) === 0;
}

export function marked(misfit: MarkedMisfit): Value {
  return `\0${JSON.stringify(misfit)}`;
}

export function misfitIn(value: Value): MarkedMisfit {
  return JSON.parse(value.slice(1));
}

export function errorOf({ error: { code, message, fields, widening } }: Pick<MarkedMisfit, 'error'>): SqlError {
  const { schema = '', table: name = '' } = fields;
  return widening ? new TableChanged({ schema, name }, widening) : new SqlError(code, message, fields);
}

/** Where a misfit lies, and what `Widenings.note` has said of it. */
export interface MisfitReport extends MisfitPlace {
  readonly wider?: (Pick<Column, 'type' | 'array'> & { readonly isHarmless: boolean }) | undefined;
}

/** Reads a record's columns. A misfit is marked if `marks` is set, and otherwise throws its error. */
export function recordDecoder<Record extends object, Context = void>(
  readers: readonly ((record: Record, context: Context) => Value | null)[],
  report: (record: Record, column: number) => MisfitReport,
  marks: boolean,
): (record: Record, context: Context) => Row {
  return (record, context) => {
    const row = new Array<Value | null>(readers.length);
    for (let at = 0; at < readers.length; at++) {
      const read = readers[at] as (typeof readers)[number];
      try {
        row[at] = read(record, context);
      } catch (error) {
        if (!(error instanceof Misfit)) throw error;
        const misfit = describe(error, report(record, at), () => read(storable(record), storable(context)));
        if (!marks) throw errorOf(misfit);
        row[at] = marked(misfit);
      }
    }
    return row;
  };
}

function describe(misfit: Misfit, report: MisfitReport, readReplaced: () => Value | null): MarkedMisfit {
  const { found, first } = misfit;
  const { column, wider } = report;
  const { code, message, fields } = misfitError(misfit, report);
  const widening =
    wider && `the column "${column.name}" holds ${found}, and becomes ${wider.type}${wider.array ? '[]' : ''}`;
  const replace = code === SqlState.characterNotInRepertoire ? unlessMisfit(readReplaced) : undefined;
  return {
    error: { code, message, fields, widening },
    widensAtOnce: wider?.isHarmless,
    found,
    // OpenSearch takes "" for no number.
    mayBeNull: found === '""',
    substitutes: wider?.isHarmless ? {} : { null: null, first: first && unlessMisfit(first), replace },
  };
}

/** A copy with U+FFFD for each NUL and each half of a surrogate pair, in names too. */
function storable<T>(data: T): T {
  if (typeof data === 'string') return data.toWellFormed().replaceAll('\0', '\ufffd') as T;
  if (Array.isArray(data)) return data.map(storable) as T;
  if (data instanceof Map) return new Map(storable([...data])) as T;
  const isPlain = typeof data === 'object' && data !== null && Object.getPrototypeOf(data) === Object.prototype;
  return isPlain ? (Object.fromEntries(storable(Object.entries(data))) as T) : data;
}
