// Finds, among the items that are met, those that a lookup by a key with several spellings would get wrong.
import type { PlacedColumn } from '../../../catalog/columns.js';
import { equalityKey } from '../../../catalog/values/compare.js';
import { scalarConverter } from '../../../catalog/values/convert.js';
import type { Member } from './entity.js';
import { attributeOf, type Item, type KeyType, textOf } from './item.js';
import { identityOf, keyFrom } from './layout.js';
import { type SpelledKey, spellingsOf } from './spelling.js';
import { keyTypeOf, partOf, type TableModel } from './table.js';

type Keyed = Pick<TableModel, 'layout' | 'entity' | 'columns' | 'primaryKey' | 'spelledKeys'>;

/** The stored text of a column that shows a key attribute, or a part of one. */
export function keyReader(
  model: Pick<Keyed, 'layout' | 'entity'>,
  column: PlacedColumn,
): (member: Member) => string | undefined {
  const [name, type] = [String(column.path[0]), keyTypeOf(model, column) as KeyType];
  return partOf(model, column) ? ({ parts }) => parts.get(name) : ({ item }) => textOf(attributeOf(item, name), type);
}

/** Whether a lookup of the item's value would name its key. A value that does not fit is an error for its reader. */
export function spellingTest(model: Pick<Keyed, 'layout' | 'entity'>, key: SpelledKey): (member: Member) => boolean {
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
export function duplicateFinder(model: Keyed): (member: Member) => [Item, Item] | undefined {
  const { keys } = model.layout.primary;
  const readers = model.primaryKey.map((name) => {
    const column = model.columns.get(name) as PlacedColumn;
    const [read, convert] = [keyReader(model, column), scalarConverter(column.type, column.format)];
    if (!model.spelledKeys.has(name)) return read;
    return (member: Member) => {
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
