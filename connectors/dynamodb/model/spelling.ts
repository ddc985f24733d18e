// A uuid, a time or a number can be stored as a string in several ways, its spellings. An example stands for each.

import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Value } from '../../../catalog/table.js';
import { equalityKey } from '../../../catalog/values/compare.js';
import { scalarConverter } from '../../../catalog/values/convert.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { epochOf, timestampFromIso } from '../../../catalog/values/time.js';
import { isoLike } from '../../time-forms.js';
import type { KeyedItem } from './entity.js';
import { attributeOf, type Item, type KeyType, textOf } from './item.js';
import { identityOf, keyFrom } from './layout.js';
import { type DynamoModel, keyTypeOf, partOf, type SpelledKey } from './table.js';

type Keying = Pick<DynamoModel, 'layout' | 'entity'>;
type Keyed = Keying & Pick<DynamoModel, 'columns' | 'primaryKey' | 'spelledKeys'>;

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

export function spellingsOf({ column, type, examples }: SpelledKey, value: Value): string[] {
  const texts = examples.flatMap((example) => spellLike(column, value, example) ?? []);
  return [...new Set(type === 'N' ? texts.flatMap((text) => canonicalDecimal(text) ?? []) : texts)];
}

/** The stored text of a column that shows a key attribute, or a part of one. */
export function keyReader(model: Keying, column: PlacedColumn): (member: KeyedItem) => string | undefined {
  const [name, type] = [String(column.path[0]), keyTypeOf(model, column) as KeyType];
  return partOf(model, column) ? ({ parts }) => parts.get(name) : ({ item }) => textOf(attributeOf(item, name), type);
}

/** Whether a lookup of the item's value would name its key. A value that does not fit is an error for its reader. */
export function spellingTest(model: Keying, key: SpelledKey): (member: KeyedItem) => boolean {
  const [read, convert] = [keyReader(model, key.column), scalarConverter(key.column.type, key.column.format)];
  return (member) => {
    const text = read(member);
    const value = text === undefined ? undefined : convert(text);
    return value === undefined || spellingsOf(key, value).includes(text as string);
  };
}

/** Whether two stored keys can be one value of the primary key. */
export function mayMergeKeys({ primaryKey, spelledKeys }: Keyed): boolean {
  return primaryKey.some((name) => spelledKeys.has(name));
}

/** Remembers the primary key of each item that it is given, and returns the keys of two items that have the same. */
export function duplicateFinder(model: Keyed): (member: KeyedItem) => [Item, Item] | undefined {
  const { keys } = model.layout.primary;
  const readers = model.primaryKey.map((name) => {
    const column = model.columns.get(name) as PlacedColumn;
    const [read, convert] = [keyReader(model, column), scalarConverter(column.type, column.format)];
    if (!model.spelledKeys.has(name)) return read;
    return (member: KeyedItem) => {
      const value = convert(read(member) ?? '');
      return value && equalityKey(column.type, value);
    };
  });
  const holders = new Map<string, string>();
  return (member) => {
    const values = readers.map((read) => read(member));
    if (values.includes(undefined)) return undefined;
    const [value, identity] = [JSON.stringify(values), identityOf(member.item, keys)];
    const holder = holders.get(value) ?? identity;
    holders.set(value, holder);
    if (holder === identity) return undefined;
    return [keyFrom(keys.length === 1 ? [holder] : JSON.parse(holder), keys), member.item];
  };
}
