import type { ScalarType, Value } from '../../../catalog/table.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { timestampAt } from '../../../catalog/values/time.js';

/** Values as they lie in Postgres's memory, which is how a plan holds its constants. */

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

export function finite(number: number): Value | undefined {
  return Number.isFinite(number) ? String(number) : undefined;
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

export function decodeScalar(type: ScalarType, bytes: Buffer): Value | undefined {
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

const [space, minus, zero] = [0x20, 0x2d, 0x30];

/** Reads `4 [ 1 0 -1 0 ]`, without a string for each byte, as a list of keys can have millions. */
export function readImage(text: string): Buffer {
  const image = Buffer.allocUnsafe(text.length >> 1);
  let [length, value, sign] = [0, 0, 1];
  for (let at = text.indexOf('[') + 2; at < text.length - 1; at++) {
    const code = text.charCodeAt(at);
    if (code === minus) sign = -1;
    else if (code !== space) value = value * 10 + code - zero;
    else {
      image[length++] = sign * value;
      value = 0;
      sign = 1;
    }
  }
  return image.subarray(0, length);
}

/** The contents of a variable-length value, unless it is compressed or stored elsewhere. */
export function contentsOf(bytes: Buffer): Buffer | undefined {
  const first = bytes[0] ?? 1;
  if ((first & 3) === 0) return bytes.subarray(4, bytes.readUInt32LE() >>> 2);
  return first & 1 && first !== 1 ? bytes.subarray(1, first >>> 1) : undefined;
}

/** An element that cannot be read is undefined. So is the one element of an array of several dimensions. */
export function decodeArray(type: ScalarType, bytes: Buffer): (Value | null | undefined)[] {
  const dimensions = bytes.readInt32LE(0);
  if (dimensions !== 1) return dimensions === 0 ? [] : [undefined];
  // Offsets count the four bytes of the length word, which `bytes` lacks.
  const offsetAfterNulls = bytes.readInt32LE(4);
  const nullMap = 20;
  let at = offsetAfterNulls === 0 ? nullMap : offsetAfterNulls - 4;
  const width = fixedWidths[type];
  return Array.from({ length: bytes.readInt32LE(12) }, (_, index) => {
    if (offsetAfterNulls !== 0 && !((bytes[nullMap + (index >> 3)] ?? 0) & (1 << (index & 7)))) return null;
    const element = width ? bytes.subarray(at, at + width) : contentsOf(bytes.subarray(at));
    at += width ?? ((element?.length ?? 0) + 7) & ~3;
    return element && decodeScalar(type, element);
  });
}

/** A vector holds its length and a spare word, and then its elements. */
export function decodeVector(bytes: Buffer): number[] {
  return Array.from({ length: bytes.readInt16LE() }, (_, index) => bytes.readFloatLE(4 + 4 * index));
}

interface Datum {
  /** That of the type, or -1 if its values vary in length. */
  readonly length: number;
  readonly image: Buffer;
}

function variableLength(contents: Buffer): Datum {
  const image = Buffer.concat([Buffer.alloc(4), contents]);
  image.writeUInt32LE(image.length << 2);
  return { length: -1, image };
}

const wholeNumber = /^(0|-?[1-9]\d{0,37})$/;
const uuid = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** The short header of numeric.c, which holds the sign and the weight, and then digits in base 10000. */
function numericImage(text: string): Buffer {
  const digits =
    text
      .replace(/^-|^0$/, '')
      .match(/\d{1,4}(?=(\d{4})*$)/g)
      ?.map(Number) ?? [];
  const header = 0x8000 | (text.startsWith('-') ? 0x2000 : 0) | Math.max(0, digits.length - 1);
  const words = [header, ...digits.slice(0, digits.findLastIndex((digit) => digit > 0) + 1)];
  return Buffer.from(Uint16Array.from(words).buffer);
}

/** Undefined unless the text is the plainest spelling of a text, a UUID or a whole number of that type. */
export function encodeScalar(type: ScalarType, text: string): Datum | undefined {
  if (type === 'text') return variableLength(Buffer.from(text));
  if (type === 'uuid')
    return uuid.test(text) ? { length: 16, image: Buffer.from(text.replaceAll('-', ''), 'hex') } : undefined;
  if (!wholeNumber.test(text)) return undefined;
  if (type === 'numeric') return variableLength(numericImage(text));
  const length = type === 'smallint' || type === 'integer' || type === 'bigint' ? fixedWidths[type] : undefined;
  if (!length || BigInt.asIntN(8 * length, BigInt(text)) !== BigInt(text)) return undefined;
  return { length, image: Buffer.from(BigInt64Array.of(BigInt(text)).buffer) };
}
