// A uuid, a time or a number can be stored as a string in several ways, its spellings. An example stands for each.
import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Value } from '../../../catalog/table.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { epochOf, timestampFromIso } from '../../../catalog/values/time.js';
import { isoLike } from '../../time-forms.js';
import type { KeyType } from './item.js';

/** A key attribute, or a part of one, under a column type whose values have several spellings. */
export interface SpelledKey {
  readonly column: PlacedColumn;
  readonly type: KeyType;
  /** An example of each known spelling, the commonest first. */
  readonly examples: readonly string[];
  /** Whether lookups ask for each of those. If not, they read a range, or scan. */
  readonly isEnumerable: boolean;
}

export function spellingsOf({ column, type, examples }: SpelledKey, value: Value): string[] {
  const texts = examples.flatMap((example) => spellLike(column, value, example) ?? []);
  return [...new Set(type === 'N' ? texts.flatMap((text) => canonicalDecimal(text) ?? []) : texts)];
}

/** The stored text of a value. The empty example gives the plainest. Undefined for a time outside the years 1 to 9999. */
export function spellLike({ type, format = 'iso' }: PlacedColumn, value: Value, example: string): string | undefined {
  switch (type) {
    case 'uuid':
      return /[A-F]/.test(example) ? value.toUpperCase() : value;
    case 'bytea':
      return Buffer.from(value.slice(2), 'hex').toString();
    case 'timestamptz':
    case 'date': {
      const timestamp = timestampFromIso(value);
      if (timestamp === undefined) return undefined;
      if (format !== 'iso') return numberLike(epochOf(timestamp, format) as string, example);
      return isoLike(timestamp, example || (type === 'date' ? value : '2000-01-01T00:00:00.000Z'));
    }
    default:
      return numberLike(type === 'real' ? shortestReal(Number(value)) : value, example);
  }
}

/** Padded with zeros where the example is, since that is how strings are made to sort as numbers. */
function numberLike(number: string, example: string): string {
  const [, sign, whole, fraction = ''] = /^(-?)(\d+)(?:\.(\d+))?$/.exec(number) ?? [];
  if (whole === undefined) return number;
  const width = /^-?(0\d+)/.exec(example)?.[1]?.length ?? 0;
  const decimals = fraction.padEnd(/\.(\d*0)$/.exec(example)?.[1]?.length ?? 0, '0');
  return `${sign}${whole.padStart(width, '0')}${decimals && `.${decimals}`}`;
}

/** 0.1, rather than the 0.10000000149011612 that a real holds for it. */
function shortestReal(number: number): string {
  const roundings = Array.from({ length: 9 }, (_, at) => Number(number.toPrecision(at + 1)));
  return String(roundings.find((rounded) => Math.fround(rounded) === Math.fround(number)) ?? number);
}
