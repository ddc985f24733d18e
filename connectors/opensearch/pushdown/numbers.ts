import Big from 'big.js';
import type { Comparison } from '../../../catalog/predicate.js';
import type { Value } from '../../../catalog/table.js';
import { anyOf, exists, nothing, type Query, range, terms } from '../dsl/query.js';
import type { IndexedField } from '../mapping/layout.js';
import { integerRanges } from '../mapping/mapping.js';
import { wholeNumbers } from './audits.js';
import { boundNames, faithfully, maxRanges, type Translation, type Translator } from './translation.js';

export function integerLimits({ type }: IndexedField): readonly [bigint, bigint] {
  return integerRanges.get(type) as readonly [bigint, bigint];
}

/** An integer field takes 5.7 and indexes 5. Where the column holds such `fractions`, `> 5` has to fetch the fives. */
export function integerTranslator(field: IndexedField, fractions: boolean): Translator {
  const { name } = field;
  const [least, greatest] = integerLimits(field);
  const audits = [wholeNumbers(field)];
  const translation = (whole: Query, widened: () => Query): Translation =>
    fractions ? { superset: widened(), exact: { query: whole, audits } } : faithfully(whole, audits);

  const anyIn = (integers: readonly bigint[]): Query =>
    terms(name, integers.filter((integer) => integer >= least && integer <= greatest).map(String));
  const from = (bound: bigint): Query => {
    if (bound > greatest) return nothing;
    return bound <= least ? exists(name) : range(name, { gte: String(bound) });
  };
  const upTo = (bound: bigint): Query => {
    if (bound < least) return nothing;
    return bound >= greatest ? exists(name) : range(name, { lte: String(bound) });
  };

  return {
    oneOf: (values) => translation(anyIn(values.filter(isWhole).map(truncated)), () => anyIn(values.map(truncated))),
    compare(operator, value) {
      const integer = truncated(value);
      const remainder = new Big(value).cmp(String(integer));
      const floor = remainder < 0 ? integer - 1n : integer;
      const ceiling = remainder > 0 ? integer + 1n : integer;
      // Truncation goes towards zero, so no fraction below 5 is indexed as 5, nor one above -5 as -5.
      const isBeyondWhole = remainder === 0 && (operator === '<' ? integer > 0n : operator === '>' && integer < 0n);
      const [beyond, whole] = operator.startsWith('>')
        ? [from, from(operator === '>' ? floor + 1n : ceiling)]
        : [upTo, upTo(operator === '<' ? ceiling - 1n : floor)];
      return translation(whole, () => (isBeyondWhole ? whole : beyond(integer)));
    },
  };
}

const plainInteger = /^-?\d+$/;

function truncated(value: Value): bigint {
  return BigInt(plainInteger.test(value) ? value : new Big(value).toFixed(0, Big.roundDown));
}

function isWhole(value: Value): boolean {
  return plainInteger.test(value) || new Big(value).eq(String(truncated(value)));
}

const greatestFloats: Record<string, number> = { float: 3.4028234663852886e38, half_float: 65_504 };

/**
 * The index rounds, and so does the search its literal: 0.100000002 is not `> 0.1` in a float field. Rounding keeps the
 * order, so inclusive bounds miss nothing, and the only documents in doubt are those that round as the literal does.
 */
export function floatTranslator(field: IndexedField, columnIsDouble: boolean): Translator {
  const { name, type } = field;
  const greatest = greatestFloats[type] ?? Number.MAX_VALUE;
  const clamp = (number: number): number => Math.max(-greatest, Math.min(greatest, number));
  const roundsToZero = (number: number): boolean => (type === 'float' ? Math.fround(number) : number) === 0;
  // These two round a literal otherwise than a value, so their bounds move out by a step.
  const step = (number: number): number => {
    if (type === 'half_float') return Math.abs(number) / 512 + 2 ** -23;
    return type === 'scaled_float' ? 1 / field.scalingFactor + Math.abs(number) * 1e-15 : 0;
  };
  // The index keeps -0 apart from 0, just below it.
  const bound = (operator: Comparison, number: number): Record<string, string> => {
    const moved = clamp(clamp(number) + step(clamp(number)) * (operator.startsWith('>') ? -1 : 1));
    const zero = operator === '>=' || operator === '<' ? '-0.0' : '0.0';
    return { [boundNames[operator]]: roundsToZero(moved) ? zero : String(moved) };
  };
  const between = (low: number, high: number): Query => range(name, { ...bound('>=', low), ...bound('<=', high) });
  const near = (numbers: readonly number[]): Query => {
    if (step(1) === 0) {
      return terms(
        name,
        numbers.flatMap((number) => (roundsToZero(number) ? ['0.0', '-0.0'] : String(clamp(number)))),
      );
    }
    if (numbers.length <= maxRanges) return anyOf(numbers.map((number) => between(number, number)));
    const sorted = numbers.toSorted((left, right) => left - right);
    return between(sorted[0] ?? 0, sorted.at(-1) ?? 0);
  };
  const translation = (superset: Query, query: Query, numbers: readonly number[]): Translation => {
    if (!columnIsDouble || step(1) > 0) return { superset };
    if (type === 'double') return faithfully(query);
    return { superset, exact: { query, audits: [{ kind: 'source', among: near(numbers), field, holds: numbers }] } };
  };

  return {
    oneOf(values) {
      const numbers = values.map(Number);
      const query = near(numbers);
      return translation(query, query, numbers);
    },
    compare(operator, value) {
      const number = Number(value);
      const inclusive = range(name, bound(operator.startsWith('>') ? '>=' : '<=', number));
      return translation(inclusive, range(name, bound(operator, number)), [number]);
    },
  };
}
