import type { TimeFormat } from '../declarations.js';
import type { ScalarType, Value } from '../table.js';
import { arrayLiteral } from './array-literal.js';
import { canonicalDecimal } from './decimal.js';
import { jsonText } from './json.js';
import { Misfit, storableText, unlessMisfit } from './misfit.js';
import { isList, isObject, type Stored, spellingOf } from './stored.js';
import { timestampFromEpoch, timestampFromIso } from './time.js';

/** Converts a stored value for its column. Throws `Misfit` where something would be lost. */
type Converter = (value: Stored | undefined) => Value | null;

/** Converts one value that is not null. Undefined if it does not fit. */
type ScalarConverter = (value: NonNullable<Stored>) => Value | undefined;

interface ColumnType {
  readonly type: ScalarType;
  readonly array: boolean;
  readonly format?: TimeFormat;
  readonly dimensions?: number;
}

/** `scalar` stands in for the type's own rule where a store has spellings of its own, such as a date format. */
export function converterFor(
  { type, array, format, dimensions }: ColumnType,
  scalar: ScalarConverter = scalarConverter(type, format),
): Converter {
  if (type === 'vector') return vectorConverter(dimensions);
  const one: Converter = (value) => {
    if (value === undefined || value === null) return null;
    const converted = scalar(value);
    if (converted !== undefined) return converted;
    if (!isList(value)) throw misfitOf(value, type, array);
    if (value.length <= 1) return one(value[0]);
    if (array) throw new Misfit('a list of lists', 'jsonb');
    const elementsFit = value.every((element) => element === null || scalar(element) !== undefined);
    const first = (): Value | null => one(value.find((element) => element !== null));
    throw new Misfit(`${value.length} values`, elementsFit ? `${type}[]` : 'jsonb', undefined, first);
  };
  if (!array) return one;
  return (value) =>
    value === undefined || value === null ? null : arrayLiteral(isList(value) ? value.map(one) : [one(value)]);
}

export function fits(value: Stored | undefined, column: ColumnType): boolean {
  return unlessMisfit(() => converterFor(column)(value)) !== undefined;
}

export function scalarConverter(type: ScalarType, format: TimeFormat = 'iso'): ScalarConverter {
  const converters: Record<ScalarType, ScalarConverter> = {
    text: toText,
    numeric: toNumeric,
    smallint: toInteger(16),
    integer: toInteger(32),
    bigint: toInteger(64),
    real: toFloat(Math.fround),
    'double precision': toFloat(Number),
    boolean: toBoolean,
    bytea: toBytes,
    timestamptz: (value) => toTimestamp(value, format),
    date: (value) => dateOf(toTimestamp(value, format)),
    uuid: (value) => (typeof value === 'string' && uuid.test(value) ? value.toLowerCase() : undefined),
    jsonb: (value) => jsonText(value),
    vector: toVector,
  };
  return converters[type];
}

const uuid = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** The date of a canonical timestamp, if it has no time of day to lose. */
export function dateOf(timestamp: Value | undefined): Value | undefined {
  return timestamp?.endsWith('T00:00:00.000000Z') ? timestamp.slice(0, 10) : undefined;
}

function toText(value: Stored): Value | undefined {
  if (typeof value === 'string') return storableText(value);
  return typeof value === 'boolean' ? String(value) : spellingOf(value);
}

function toNumeric(value: Stored): Value | undefined {
  if (Number.isSafeInteger(value)) return String(value);
  const spelling = spellingOf(value);
  return spelling === undefined ? undefined : canonicalDecimal(spelling);
}

function toInteger(bits: number): ScalarConverter {
  const limit = 2 ** (bits - 1);
  return (value) => {
    if (typeof value === 'number' && Number.isSafeInteger(value)) {
      return value >= -limit && value < limit ? String(value) : undefined;
    }
    const decimal = toNumeric(value);
    if (decimal === undefined || decimal.includes('.')) return undefined;
    return BigInt(decimal) >= -limit && BigInt(decimal) < limit ? decimal : undefined;
  };
}

/** Converts to a float type. Like Postgres, this rounds, but refuses what would become infinite or zero. */
function toFloat(round: (number: number) => number): ScalarConverter {
  return (value) => {
    if (typeof value !== 'number' && toNumeric(value) === undefined) return undefined;
    const number = round(typeof value === 'number' ? value : Number(spellingOf(value)));
    if (number !== 0) return Number.isFinite(number) ? String(number) : undefined;
    if (toNumeric(value) !== '0') return undefined;
    return Object.is(number, -0) ? '-0' : '0';
  };
}

const toReal = toFloat(Math.fround);

function toVector(value: Stored): Value | undefined {
  if (!isList(value) || value.length === 0) return undefined;
  // pgvector rounds each element to a real itself, and the stored spelling is the shorter one.
  const isPlain = (element: Stored): boolean => typeof element === 'number' && Number.isFinite(Math.fround(element));
  const elements = value.map((element) =>
    isPlain(element) ? element : element === null ? undefined : toReal(element),
  );
  return elements.includes(undefined) ? undefined : `[${elements.join()}]`;
}

function vectorConverter(dimensions: number | undefined): Converter {
  return (value) => {
    if (value === undefined || value === null) return null;
    const vector = toVector(value);
    if (vector === undefined) throw new Misfit('something other than a list of numbers', 'jsonb');
    const { length } = value as readonly Stored[];
    if (length !== (dimensions ?? length)) throw new Misfit(`a vector of ${length} dimensions`, 'vector');
    return vector;
  };
}

function toBoolean(value: Stored): Value | undefined {
  return typeof value === 'boolean' || value === 'true' || value === 'false' ? String(value) : undefined;
}

/** Converts any value to bytes, so that there is a way to read what text and jsonb cannot hold. */
function toBytes(value: Stored): Value | undefined {
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString('hex')}`;
  if (isList(value) && value.every((element) => element instanceof Uint8Array)) return undefined;
  const text = typeof value === 'string' ? value : jsonText(value, String);
  // Splitting on a group leaves the lone surrogates at the odd places. Each keeps its three bytes, as in WTF-8.
  const pieces = text.split(/(\p{Surrogate})/u).map((piece, place) => {
    const unit = piece.charCodeAt(0);
    return place % 2 === 0 ? Buffer.from(piece) : Buffer.of(0xed, 0x80 | ((unit >> 6) & 0x3f), 0x80 | (unit & 0x3f));
  });
  return toBytes(Buffer.concat(pieces));
}

function toTimestamp(value: Stored, format: TimeFormat): Value | undefined {
  const spelling = spellingOf(value);
  if (spelling === undefined) return undefined;
  return format === 'iso' ? timestampFromIso(spelling) : timestampFromEpoch(spelling, format);
}

function misfitOf(value: Stored, type: ScalarType, array: boolean): Misfit {
  const remedy = (wider: ScalarType): string => (array ? `${wider}[]` : wider);
  if (isObject(value)) return new Misfit('an object', 'jsonb');
  if (value instanceof Uint8Array) return new Misfit('binary data', 'jsonb');
  const shown = jsonText(value, String).replace(/(?<=^.{60}).+/su, '…');
  const isNumber = toNumeric(value) !== undefined;
  const holdsIntegers = type === 'smallint' || type === 'integer' || type === 'bigint';
  return new Misfit(shown, remedy(isNumber && holdsIntegers ? 'numeric' : 'text'));
}
