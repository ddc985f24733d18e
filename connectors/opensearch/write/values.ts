import { isUtf8 } from 'node:buffer';
import type { PlacedColumn } from '../../../catalog/columns.js';
import { SqlState } from '../../../catalog/errors.js';
import type { Value } from '../../../catalog/table.js';
import { parseExactly } from '../../../catalog/values/exact-json.js';
import { ExactNumber, type Stored } from '../../../catalog/values/stored.js';
import { timestampFromIso } from '../../../catalog/values/time.js';
import { Unfit } from '../../../catalog/write-errors.js';
import { isoLike } from '../../time-forms.js';
import { integerRanges, type Property } from '../mapping/mapping.js';
import { type TimeUsage, timeUsageOf } from '../mapping/table-model.js';
import { dateWriter, epochValue, isoText } from './date-formats.js';

/** The stored form of one value, which takes the place of `previous`. Throws `Unfit`. */
export type Encoder = (value: Value, previous: Stored | undefined) => Stored;

/** The least magnitudes that round to infinity. */
const floatLimits = new Map<string | undefined, number>([
  ['half_float', 65_520],
  ['float', 2 ** 128 - 2 ** 103],
]);

/** `property` is undefined for a field that the index does not map yet. */
export function encoderFor(column: PlacedColumn, property: Property | undefined, sampled?: TimeUsage): Encoder {
  switch (column.type) {
    case 'text':
      return (value, previous) => {
        (sampled ?? timeUsageOf(column, [previous ?? null]))?.forms?.check(column, value);
        return value;
      };
    case 'uuid':
      return (value) => value;
    case 'boolean':
      return (value) => value === 'true';
    case 'smallint':
    case 'integer':
    case 'bigint':
    case 'numeric':
      return numberEncoder(property);
    case 'real':
    case 'double precision': {
      const encode = numberEncoder(property);
      // Without its point, -0 loses its sign, and dynamic mapping makes a long of a whole number.
      return (value) => encode(value === '-0' || (!property && /^-?\d+$/.test(value)) ? `${value}.0` : value);
    }
    case 'bytea':
      return (value) => bytesText(Buffer.from(value.slice(2), 'hex'), property);
    case 'date':
    case 'timestamptz':
      return timeEncoder(column, property, sampled?.example);
    case 'jsonb':
    case 'vector':
      return parseJson;
  }
}

function numberEncoder(property: Property | undefined): (value: Value) => Stored {
  const type = property?.type;
  const [least, most] = integerRanges.get(type) ?? [];
  const [low, high] = [Number(least ?? -Infinity), Number(most ?? Infinity)];
  const limit = floatLimits.get(type) ?? Infinity;
  const isInRange = (value: Value, number: number): boolean => {
    if (least === undefined || most === undefined) return limit === Infinity || Math.abs(number) < limit;
    if (number > low && number < high) return true;
    return /^-?\d+$/.test(value) && BigInt(value) >= least && BigInt(value) <= most;
  };
  return (value) => {
    if (!/^-?\d/.test(value))
      throw new Unfit(`JSON has no number ${value}`, 'Write NULL in its place.', SqlState.numericOutOfRange);
    if (isInRange(value, Number(value))) return new ExactNumber(value);
    throw new Unfit(
      `${value} is out of range for a field of type ${type}`,
      'Map the field as a wider type.',
      SqlState.numericOutOfRange,
    );
  };
}

function bytesText(bytes: Buffer, property: Property | undefined): string {
  if (property?.type === 'binary') return bytes.toString('base64');
  if (isUtf8(bytes)) return bytes.toString();
  throw new Unfit(
    'the bytes are not UTF-8',
    'Only a field mapped as binary holds any bytes.',
    SqlState.characterNotInRepertoire,
  );
}

function timeEncoder(
  { type, format }: PlacedColumn,
  property: Property | undefined,
  example: string | undefined,
): Encoder {
  const isMapped = property?.type === 'date' || property?.type === 'date_nanos';
  const write = isMapped && !format ? dateWriter(property) : undefined;
  return (value, previous) => {
    const timestamp = timestampFromIso(value);
    if (timestamp === undefined) {
      throw new Unfit(`${value} is out of range`, 'Dates run from the year 1 to 9999.', SqlState.datetimeOverflow);
    }
    if (write) return write(timestamp, previous);
    if (format && format !== 'iso') return epochValue(timestamp, format) ?? null;
    const like = typeof previous === 'string' && previous !== '' ? previous : example;
    if (like !== undefined) return isoLike(timestamp, like);
    return type === 'date' ? value : isoText(timestamp);
  };
}

function parseJson(text: Value): Stored {
  const value = parseExactly(text) as Stored;
  if (value === null) throw new Unfit("JSON's null would be read back as NULL", 'Write NULL in its place.');
  return value;
}
