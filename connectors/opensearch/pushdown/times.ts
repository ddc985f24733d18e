import Big from 'big.js';
import type { Value } from '../../../catalog/table.js';
import { type EpochFormat, epochMicros, epochOf } from '../../../catalog/values/time.js';
import { anyOf, exists, nothing, type Query, range } from '../dsl/query.js';
import type { IndexedField } from '../mapping/layout.js';
import type { Audit } from './audits.js';
import { integerTranslator } from './numbers.js';
import { faithfully, maxRanges, type Translation, type Translator } from './translation.js';

const lastNanosMillis = 9_223_372_036_854;

interface Instant {
  readonly millis: number;
  readonly whole: boolean;
}

/**
 * The index drops what `_source` says below the millisecond, so only documents in a literal's own millisecond are in
 * doubt. Literals go as numbers with their format, since the field's own may refuse or round them.
 */
export function dateTranslator(field: IndexedField): Translator {
  const [first, last] = field.type === 'date_nanos' ? [0, lastNanosMillis] : [-Infinity, Infinity];
  const during = (from: number, until: number): Query => {
    if (from > last || until <= first) return nothing;
    if (from <= first && until > last) return exists(field.name);
    return range(field.name, {
      ...(from > first && { gte: String(from) }),
      ...(until < last && { lt: String(until) }),
      format: 'epoch_millis',
    });
  };
  const within = (instants: readonly Instant[]): Query =>
    anyOf(instants.map(({ millis }) => during(millis, millis + 1)));
  const wholeMillis = (among: Query): Audit[] => [{ kind: 'source', among, field, holds: 'millis' }];

  return {
    oneOf(values) {
      // No document holds a year that cannot be read.
      const instants = values.flatMap((value) => instantOf(value) ?? []);
      if (instants.length > maxRanges) {
        const sorted = instants.map(({ millis }) => millis).sort((left, right) => left - right);
        return { superset: during(sorted[0] ?? 0, (sorted.at(-1) ?? 0) + 1) };
      }
      const superset = within(instants);
      return {
        superset,
        exact: { query: within(instants.filter(({ whole }) => whole)), audits: wholeMillis(superset) },
      };
    },
    compare(operator, value) {
      const instant = instantOf(value);
      if (!instant) return undefined;
      const { millis, whole } = instant;
      if (whole && operator === '>=') return faithfully(during(millis, Infinity));
      if (whole && operator === '<') return faithfully(during(-Infinity, millis));
      const later = operator.startsWith('>');
      const query = later ? during(millis + 1, Infinity) : during(-Infinity, millis + 1);
      return {
        superset: later ? during(millis, Infinity) : query,
        exact: { query, audits: wholeMillis(within([instant])) },
      };
    },
  };
}

function instantOf(value: Value): Instant | undefined {
  const micros = epochMicros(value);
  if (micros === undefined) return undefined;
  const rest = ((micros % 1000n) + 1000n) % 1000n;
  return { millis: Number((micros - rest) / 1000n), whole: rest === 0n };
}

/** For an integer field that is declared a timestamp. A stored fraction may have been rounded to the literal. */
export function epochTranslator(field: IndexedField, format: EpochFormat): Translator {
  const integers = integerTranslator(field, true);
  const nudged = (epoch: string, direction: number): string => new Big(epoch).plus(direction / 1000).toFixed();
  const supersetOf = (translation: Translation | undefined): Translation | undefined =>
    translation && { superset: translation.superset };
  return {
    oneOf(values) {
      const epochs = values.flatMap((value) => epochOf(value, format) ?? []);
      return supersetOf(integers.oneOf(epochs.flatMap((epoch) => [nudged(epoch, -1), nudged(epoch, 1)])));
    },
    compare(operator, value) {
      const epoch = epochOf(value, format);
      return epoch
        ? supersetOf(integers.compare(operator, nudged(epoch, operator.startsWith('>') ? -1 : 1)))
        : undefined;
    },
  };
}
