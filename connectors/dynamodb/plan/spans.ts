// Sets of stored values, as lists of intervals.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { Path } from '../../../catalog/columns.js';
import { all, type DynamoCondition, test } from '../model/expression.js';
import { attributeFrom, compareStored, type StoredType } from '../model/item.js';

export interface SpanEnd {
  readonly text: string;
  readonly inclusive: boolean;
}

/** The stored values of one type between two bounds. A missing bound is no bound. */
export interface Span {
  readonly low?: SpanEnd;
  readonly high?: SpanEnd;
}

export const anyValue: readonly Span[] = [{}];

export function point(text: string): Span {
  const bound = { text, inclusive: true };
  return { low: bound, high: bound };
}

export function pointOf({ low, high }: Span): string | undefined {
  return low?.text === high?.text ? low?.text : undefined;
}

/** The values, if every span is a single one. */
export function pointsOf(spans: readonly Span[]): string[] | undefined {
  const points = spans.map(pointOf);
  return points.every((each) => each !== undefined) ? points : undefined;
}

export function startingWith(prefix: string): Span {
  if (prefix === '') return {};
  const next = successor(prefix);
  return {
    low: { text: prefix, inclusive: true },
    high: next === undefined ? undefined : { text: next, inclusive: false },
  };
}

/** The inverse of `startingWith`. */
export function prefixOf({ low, high }: Span): string | undefined {
  return low?.inclusive && high && !high.inclusive && high.text === successor(low.text) ? low.text : undefined;
}

/** The least string above all that start with the prefix. */
function successor(prefix: string): string | undefined {
  const codes = Array.from(prefix, (character) => character.codePointAt(0) as number);
  const last = codes.findLastIndex((code) => code < 0x10ffff);
  if (last < 0) return undefined;
  const next = codes[last] === 0xd7ff ? 0xe000 : (codes[last] as number) + 1;
  return [...prefix].slice(0, last).join('') + String.fromCodePoint(next);
}

/** Orders bounds of one side: `outward` is -1 for low ones and 1 for high ones. */
function compareBounds(a: SpanEnd | undefined, b: SpanEnd | undefined, outward: number, type: StoredType): number {
  if (!a || !b) return outward * (Number(!a) - Number(!b));
  return compare(a, b, type) || outward * (Number(a.inclusive) - Number(b.inclusive));
}

function compare(a: SpanEnd, b: SpanEnd, type: StoredType): number {
  return compareStored(a.text, b.text, type);
}

/** The same values as sorted spans that neither overlap nor touch. */
export function union(spans: readonly Span[], type: StoredType): Span[] {
  const merged: Span[] = [];
  for (const span of spans.toSorted((a, b) => compareBounds(a.low, b.low, -1, type))) {
    const last = merged.at(-1);
    if (!last || hasGap(last.high, span.low, type)) merged.push(span);
    else if (compareBounds(span.high, last.high, 1, type) > 0) merged[merged.length - 1] = { ...last, high: span.high };
  }
  return merged;
}

function hasGap(high: SpanEnd | undefined, low: SpanEnd | undefined, type: StoredType): boolean {
  return !!high && !!low && (compare(low, high, type) || Number(!high.inclusive && !low.inclusive)) > 0;
}

/** Both sides, and the result, are sorted and disjoint, as `union` leaves spans. */
export function intersection(left: readonly Span[], right: readonly Span[], type: StoredType): Span[] {
  const common: Span[] = [];
  for (let i = 0, j = 0; i < left.length && j < right.length; ) {
    const [a, b] = [left[i] as Span, right[j] as Span];
    const low = compareBounds(a.low, b.low, -1, type) > 0 ? a.low : b.low;
    const high = compareBounds(a.high, b.high, 1, type) < 0 ? left[i++]?.high : right[j++]?.high;
    const empty = low && high && (compare(low, high, type) || Number(!low.inclusive || !high.inclusive)) > 0;
    if (!empty) common.push({ low, high });
  }
  return common;
}

export function contains(span: Span, text: string, type: StoredType): boolean {
  return intersection([point(text)], [span], type).length > 0;
}

/** The span as the single test that a sort key allows. BETWEEN takes in its ends even if the span does not. */
export function spanTest(path: Path, span: Span, type: StoredType): DynamoCondition {
  const value = (text: string): AttributeValue => attributeFrom(text, type);
  const { low, high } = span;
  const only = pointOf(span);
  const prefix = type === 'S' ? prefixOf(span) : undefined;
  if (only !== undefined) return test('=', path, value(only));
  if (prefix !== undefined) return test('begins_with', path, value(prefix));
  if (low && high) return test('BETWEEN', path, value(low.text), value(high.text));
  if (low) return test(low.inclusive ? '>=' : '>', path, value(low.text));
  return high ? test(high.inclusive ? '<=' : '<', path, value(high.text)) : all();
}

export function isExactTest(span: Span, type: StoredType): boolean {
  const { low, high } = span;
  return !low || !high || (low.inclusive && high.inclusive) || (type === 'S' && prefixOf(span) !== undefined);
}
