// The allow-list: which stored values can satisfy a condition. Key conditions and filters both start from here.

import Big from 'big.js';
import type { Path } from '../../../catalog/columns.js';
import type { TimeFormat } from '../../../catalog/declarations.js';
import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { ScalarType, Value } from '../../../catalog/table.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { literalPrefix, parseLike } from '../../../catalog/values/like.js';
import { epochMicros, epochOf, timestampAt } from '../../../catalog/values/time.js';
import { isStorable, type StoredType } from '../model/item.js';
import { allKeys } from '../model/layout.js';
import { columnOf, type DynamoModel, partOf } from '../model/table.js';
import { point, type Span, type SpanEnd, startingWith, union } from './spans.js';

export type Leaf = Extract<Predicate, { field: Field }>;
export type ValueLeaf = Exclude<Leaf, { kind: 'null' }>;

/** Why DynamoDB cannot be trusted with a condition. */
export class Obstacle {
  constructor(readonly obstacle: string) {}
}

/** Where a field's value lies: in a part of a key pattern, or else at a path in the item. */
export interface Place {
  readonly part: string | undefined;
  readonly path: Path;
  readonly type: ScalarType;
  readonly format: TimeFormat;
  /** Whether it holds one value, taken as it is or converted. Otherwise it is an array, a vector or in jsonb. */
  readonly scalar: boolean;
}

interface StoredForm {
  /** Every value of the stored type that satisfies the condition, its negation aside, lies in these. */
  readonly spans: readonly Span[];
  /** Whether no other value lies in them. */
  readonly exact: boolean;
}

const maxPathDepth = 32;
/** Planning asks for a condition's form for each index and each way of reading. That of a long list is worked out once. */
const longList = 100;
const formsOfLists = new WeakMap<ValueLeaf, Record<string, StoredForm | Obstacle>>();

export function placeOf(model: DynamoModel, field: Field): Place | Obstacle {
  const column = columnOf(model, field.column);
  const path = [...column.path, ...field.path];
  const nested = field.path.length > 0;
  const attribute = String(path[0]);
  const part = partOf(model, column);
  if (path.length === 0) return new Obstacle('_extra is put together from several attributes');
  if (column.path.length === 0 && model.attributesWithColumns.has(attribute)) {
    return new Obstacle('the attribute has a column, so _extra lacks it');
  }
  if (field.path.some((step) => /^\s*[+-]?\d+$/.test(step))) {
    return new Obstacle('a number in a path can mean a member, a position in a list or one in a set');
  }
  const intoKey = path.length > 1 && (part !== undefined || allKeys(model.layout).has(attribute));
  if (intoKey || path.length > maxPathDepth || path.some((step) => step === '' || !String(step).isWellFormed())) {
    return new Obstacle('DynamoDB does not accept this path');
  }
  if (nested && ['bytea', 'timestamptz', 'date', 'uuid'].includes(field.type)) {
    return new Obstacle(`only Postgres knows every text that casts to ${field.type}`);
  }
  const scalar = !nested && !column.array && column.type !== 'jsonb' && column.type !== 'vector';
  return { part, path, type: field.type, format: column.format ?? 'iso', scalar };
}

/** The type that the values of such a place usually have. */
export function usualType({ type, format }: Place): StoredType {
  if (type === 'timestamptz' || type === 'date') return format === 'iso' ? 'S' : 'N';
  if (type === 'text' || type === 'uuid' || type === 'jsonb') return 'S';
  if (type === 'boolean') return 'BOOL';
  return type === 'bytea' ? 'B' : 'N';
}

export function storedForm(leaf: ValueLeaf, place: Place, stored: StoredType): StoredForm | Obstacle {
  if (!('values' in leaf) || leaf.values.length < longList) return formOf(leaf, place, stored);
  const forms = formsOfLists.get(leaf) ?? {};
  formsOfLists.set(leaf, forms);
  const key = `${stored} ${place.format}`;
  forms[key] ??= formOf(leaf, place, stored);
  return forms[key];
}

function formOf(leaf: ValueLeaf, place: Place, stored: StoredType): StoredForm | Obstacle {
  const isEquality = leaf.kind === 'in' || leaf.kind === 'overlaps';
  if (place.type === 'text' && stored === 'N' && isEquality) {
    const numbers = leaf.values.filter((value) => canonicalDecimal(value) === value);
    return storable(numbers.map(point), true, stored);
  }
  if (place.type === 'jsonb') return new Obstacle('DynamoDB does not compare documents as jsonb does');
  if (place.type === 'vector') return new Obstacle('DynamoDB does not compare vectors as Postgres does');
  if (place.type === 'uuid') return new Obstacle('a uuid may be stored in any mix of upper and lower case');
  if (stored !== usualType(place)) {
    return new Obstacle(`the key is stored as ${stored}, which neither sorts nor is spelled like ${place.type}`);
  }
  if (leaf.kind === 'like') {
    const parts = place.type === 'text' ? parseLike(leaf.pattern) : undefined;
    if (!parts) return new Obstacle('only Postgres can judge this pattern');
    const prefix = literalPrefix(parts);
    const rest = parts.slice(prefix === '' ? 0 : 1);
    if (rest.length === 0) return storable([point(prefix)], true, stored);
    return storable([startingWith(prefix)], rest.length === 1 && rest[0]?.kind === 'any', stored);
  }

  const around = surroundings(place);
  if (isEquality) return storable(leaf.values.map(around ?? point), !around, stored);
  const bound = { text: leaf.value, inclusive: leaf.operator.endsWith('=') };
  const { low, high } = around?.(leaf.value) ?? { low: bound, high: bound };
  return storable([leaf.operator.startsWith('>') ? { low } : { high }], !around, stored);
}

/** For a type that many stored values convert to alike, the span of all that can give one value. */
function surroundings({ type, format }: Place): ((value: Value) => Span) | undefined {
  if (type === 'real' || type === 'double precision') {
    return (value) => widened(value, new Big(value).abs().times('1e-6').plus('1e-44').prec(1, Big.roundUp));
  }
  if (type !== 'timestamptz' && type !== 'date') return undefined;
  // Fractions of a microsecond are rounded.
  return format === 'iso' ? daysAround : (value) => widened(epochOf(value, format), new Big('0.001'));
}

function widened(value: string | undefined, margin: Big): Span {
  if (value === undefined) return {};
  const bound = (number: Big): SpanEnd => ({ text: number.toFixed(), inclusive: true });
  return { low: bound(new Big(value).minus(margin)), high: bound(new Big(value).plus(margin)) };
}

/** ISO strings sort by local time, which an offset can move by most of a day. */
function daysAround(value: Value): Span {
  const micros = epochMicros(value);
  const day = (shift: number): Span => {
    const timestamp = micros === undefined ? undefined : timestampAt(Number(micros / 1000n) + shift * 20 * 3_600_000);
    return startingWith(timestamp?.slice(0, 10) ?? '');
  };
  return { low: day(-1).low, high: day(1).high };
}

function storable(spans: readonly Span[], exact: boolean, type: StoredType): StoredForm {
  const accepted = acceptedSpans(spans, (text) => isStorable(text, type));
  return { spans: union(accepted.spans, type), exact: exact && accepted.exact };
}

/** Drops the single values that cannot exist, and the bounds that DynamoDB would refuse. */
export function acceptedSpans(spans: readonly Span[], accepts: (text: string) => boolean): StoredForm {
  if (spans.every(({ low, high }) => (!low || accepts(low.text)) && (!high || high === low || accepts(high.text))))
    return { spans, exact: true };
  let exact = true;
  const kept = (bound: SpanEnd | undefined): SpanEnd | undefined => {
    if (!bound || accepts(bound.text)) return bound;
    exact = false;
    return undefined;
  };
  const accepted = spans.flatMap(({ low, high }) => {
    if (low && low.text === high?.text) return accepts(low.text) ? [{ low, high }] : [];
    return [{ low: kept(low), high: kept(high) }];
  });
  return { spans: accepted, exact };
}
