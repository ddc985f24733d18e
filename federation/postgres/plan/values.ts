import { parse as parseArray } from 'postgres-array';
import type { ScalarType, Value } from '../../../catalog/table.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { timestampFromIso } from '../../../catalog/values/time.js';
import { contentsOf, decodeArray, decodeScalar, decodeVector, finite, readImage } from '../raw/datums.js';
import { numberOf, raw } from '../raw/nodes.js';
import type { Expression } from './expressions.js';
import type { ValueType } from './types.js';

/** Postgres's values as `Value`s: from a plan's constants, and from printed results. */

/** A scalar is a list of one. A NULL array is a list of one NULL, which compares the same. */
export type Values = readonly (Value | null)[];

function allKnown(values: readonly (Value | null | undefined)[]): Values | undefined {
  return values.includes(undefined) ? undefined : (values as Values);
}

function bytesOf({ [raw]: constant }: Expression): Buffer | undefined {
  const image = readImage(String(constant.fields.constvalue));
  return numberOf(constant, 'constlen') < 0 ? contentsOf(image) : image;
}

/** The elements of an expression of type vector, if it is a constant. */
export function vectorConstant(expression: Expression): number[] | undefined {
  const bytes = expression.kind === 'constant' && !expression.isNull ? bytesOf(expression) : undefined;
  return bytes && decodeVector(bytes);
}

/** Undefined for all but a constant, and for NaN, the infinities and whatever else no store is asked about. */
export function constantValues(expression: Expression | undefined): Values | undefined {
  if (expression?.kind !== 'constant' || !expression.type.value) return undefined;
  if (expression.isNull) return [null];
  const { type, array } = expression.type.value;
  const bytes = bytesOf(expression);
  return bytes && allKnown(array ? decodeArray(type, bytes) : [decodeScalar(type, bytes)]);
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
