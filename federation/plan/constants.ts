import { parse as parseArray } from 'postgres-array';
import type { ScalarType, Value } from '../../catalog/table.js';
import { canonicalDecimal } from '../../catalog/values/decimal.js';
import { timestampAt, timestampFromIso } from '../../catalog/values/time.js';
import { flagOf, type Node, numberOf } from './nodes.js';
import { type ValueType, valueType } from './types.js';

/** Postgres's values as `Value`s: from a plan's constants, which are memory images, and from printed results. */

/** A scalar is a list of one. A NULL array is a list of one NULL, which compares the same. */
export type Values = readonly (Value | null)[];

const postgresEpochMs = Date.UTC(2000, 0, 1);
const dayMs = 86_400_000;
const fixedWidths: Partial<Record<ScalarType, number>> = {
  boolean: 1,
  smallint: 2,
  integer: 4,
  real: 4,
  date: 4,
  bigint: 8,
  'double precision': 8,
  timestamptz: 8,
  uuid: 16,
};

function finite(number: number): Value | undefined {
  return Number.isFinite(number) ? String(number) : undefined;
}

function allKnown(values: readonly (Value | null | undefined)[]): Values | undefined {
  return values.includes(undefined) ? undefined : (values as Values);
}

/** Base-10000 digits after a short or a long header, as in numeric.c. */
function decodeNumeric(bytes: Buffer): Value | undefined {
  const header = bytes.readUInt16LE(0);
  if (header >= 0xc000) return undefined;
  const short = header >= 0x8000;
  const weight = short ? (header & 0x3f) - (header & 0x40) : bytes.readInt16LE(2);
  const negative = (header & (short ? 0x2000 : 0x4000)) !== 0;
  let digits = '';
  for (let at = short ? 2 : 4; at < bytes.length; at += 2) digits += String(bytes.readUInt16LE(at)).padStart(4, '0');
  return digits === '' ? '0' : canonicalDecimal(`${negative ? '-' : ''}0.${digits}e${4 * (weight + 1)}`);
}

function decodeScalar(type: ScalarType, bytes: Buffer): Value | undefined {
  switch (type) {
    case 'text':
      return bytes.toString();
    case 'bytea':
      return `\\x${bytes.toString('hex')}`;
    case 'numeric':
      return decodeNumeric(bytes);
    case 'boolean':
      return String(bytes[0] !== 0);
    case 'smallint':
      return String(bytes.readInt16LE());
    case 'integer':
      return String(bytes.readInt32LE());
    case 'bigint':
      return String(bytes.readBigInt64LE());
    case 'real':
      return finite(bytes.readFloatLE());
    case 'double precision':
      return finite(bytes.readDoubleLE());
    case 'date':
      return timestampAt(postgresEpochMs + bytes.readInt32LE() * dayMs)?.slice(0, 10);
    case 'timestamptz': {
      const micros = bytes.readBigInt64LE();
      const fraction = ((micros % 1000n) + 1000n) % 1000n;
      return timestampAt(postgresEpochMs + Number((micros - fraction) / 1000n), Number(fraction));
    }
    case 'uuid':
      return bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    case 'jsonb':
    case 'vector':
      return undefined;
  }
}

/** The contents of a variable-length value, unless it is compressed or stored elsewhere. */
function contentsOf(bytes: Buffer): Buffer | undefined {
  const first = bytes[0] ?? 1;
  if ((first & 3) === 0) return bytes.subarray(4, bytes.readUInt32LE() >>> 2);
  return first & 1 && first !== 1 ? bytes.subarray(1, first >>> 1) : undefined;
}

function decodeArray(type: ScalarType, bytes: Buffer): Values | undefined {
  const dimensions = bytes.readInt32LE(0);
  if (dimensions !== 1) return dimensions === 0 ? [] : undefined;
  // Offsets count the four bytes of the length word, which `bytes` lacks.
  const offsetAfterNulls = bytes.readInt32LE(4);
  const nullMap = 20;
  let at = offsetAfterNulls === 0 ? nullMap : offsetAfterNulls - 4;
  const width = fixedWidths[type];
  const elements = Array.from({ length: bytes.readInt32LE(12) }, (_, index) => {
    if (offsetAfterNulls !== 0 && !((bytes[nullMap + (index >> 3)] ?? 0) & (1 << (index & 7)))) return null;
    const element = width ? bytes.subarray(at, at + width) : contentsOf(bytes.subarray(at));
    at += width ?? ((element?.length ?? 0) + 7) & ~3;
    return element && decodeScalar(type, element);
  });
  return allKnown(elements);
}

function bytesOf(constant: Node): Buffer | undefined {
  const image = Buffer.from(String(constant.fields.constvalue).split(' ').slice(2, -1).map(Number));
  return numberOf(constant, 'constlen') < 0 ? contentsOf(image) : image;
}

/** For an expression of type vector: its length and a spare word, and then its elements. */
export function vectorConstant(constant: Node): number[] | undefined {
  const bytes = constant.tag === 'CONST' && !flagOf(constant, 'constisnull') ? bytesOf(constant) : undefined;
  return bytes && Array.from({ length: bytes.readInt16LE() }, (_, index) => bytes.readFloatLE(4 + 4 * index));
}

/** Undefined for NaN, the infinities and whatever else no store is asked about. */
export function constantValues(constant: Node): Values | undefined {
  const kind = valueType(numberOf(constant, 'consttype'));
  if (constant.tag !== 'CONST' || kind === undefined) return undefined;
  if (flagOf(constant, 'constisnull')) return [null];
  const bytes = bytesOf(constant);
  if (bytes === undefined) return undefined;
  return kind.array ? decodeArray(kind.type, bytes) : allKnown([decodeScalar(kind.type, bytes)]);
}

export function printedScalar(type: ScalarType, text: string): Value | undefined {
  if (type === 'numeric') return canonicalDecimal(text);
  if (type === 'real') return finite(Math.fround(Number(text)));
  if (type === 'double precision') return finite(Number(text));
  if (type === 'boolean') return String(text === 't');
  if (type === 'timestamptz') return timestampFromIso(text);
  if (type === 'date') return /^\d{4}-\d\d-\d\d$/.test(text) ? text : undefined;
  return text;
}

/** Reads what Postgres printed, under settings for which `printsCanonically` holds. */
export function printedValues({ type, array, matchesNull }: ValueType, text: string | null): Values | undefined {
  if (text === null) return matchesNull ? undefined : [null];
  const elements = array ? (parseArray(text).flat(6) as (string | null)[]) : [text];
  return allKnown(elements.map((element) => (element === null ? null : printedScalar(type, element))));
}
