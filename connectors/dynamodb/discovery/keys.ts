// Decides which columns are a table's primary key, and how the keys that are declared with another type are spelled.

import type { PlacedColumn } from '../../../catalog/columns.js';
import type { ColumnDeclaration } from '../../../catalog/declarations.js';
import type { ScalarType } from '../../../catalog/table.js';
import { type KeyedItem, partNames, patternedKeys } from '../model/entity.js';
import { attributeOf, type KeyType, textOf } from '../model/item.js';
import { allIndexes, type TableIndex } from '../model/layout.js';
import { duplicateFinder, keyReader, mayMergeKeys, spellingTest } from '../model/spelling.js';
import { type DynamoModel, keepCounterexample, keyTypeOf, type SpelledKey } from '../model/table.js';

type Keys = Pick<DynamoModel, 'primaryKey' | 'spelledKeys' | 'copiedParts'>;
type Outline = Pick<DynamoModel, 'layout' | 'entity' | 'columns' | 'counterexamples'>;

/** The column types that have one stored key for each value, and spell it as it is stored. */
const plainTypes: Record<KeyType, readonly string[]> = {
  S: ['text'],
  N: ['numeric', 'text', 'smallint', 'integer', 'bigint'],
  B: ['bytea'],
};

/** Each spelling is one more key in every lookup. */
const maxSpellings = 8;

/** Examples of the spellings that are looked for whatever the sample has. */
const usualSpellings: Partial<Record<ScalarType, string[]>> = {
  uuid: ['', 'A'],
  timestamptz: ['', '2000-01-01T00:00:00Z'],
};

/** `members` are all that discovery has seen, and `sampled` those of them that the model keeps as its sample. */
export function keysOf(outline: Outline, members: readonly KeyedItem[], sampled: readonly KeyedItem[]): Keys {
  const spelled = [...outline.columns.values()].filter((column) => isSpelled(outline, column));
  const spelledKeys = new Map(spelled.map((column) => [column.name, learnSpellings(outline, column, members)]));
  const isCopied = ([name, type]: [string, KeyType]): boolean =>
    sampled.some(({ parts }) => parts.get(name)) &&
    sampled.every(({ item, parts }) => parts.get(name) === textOf(attributeOf(item, name), type));
  const copiedParts = new Set([...(outline.entity?.parts ?? [])].filter(isCopied).map(([name]) => name));
  const keys = { spelledKeys, copiedParts, primaryKey: keyColumns(outline, spelledKeys) };
  const model = { ...outline, ...keys };
  // Postgres relies on a primary key being unique.
  const duplicates = mayMergeKeys(model) ? members.map(duplicateFinder(model)).find(Boolean) : undefined;
  for (const item of duplicates ?? []) keepCounterexample(outline, item);
  return duplicates ? { ...keys, primaryKey: [] } : keys;
}

function learnSpellings(outline: Outline, column: PlacedColumn, members: readonly KeyedItem[]): SpelledKey {
  const type = keyTypeOf(outline, column) as KeyType;
  const examples = [...(usualSpellings[column.type] ?? [''])];
  const testOf = (examples: readonly string[]): ((member: KeyedItem) => boolean) =>
    spellingTest(outline, { column, type, examples, isEnumerable: true });
  const isKnown = testOf(examples);
  const isEnumerable = members.every((member) => {
    if (isKnown(member)) return true;
    keepCounterexample(outline, member.item);
    if (examples.length < maxSpellings) examples.push(keyReader(outline, column)(member) as string);
    return isKnown(member);
  });
  const counts = new Map(examples.map((example) => [example, members.filter(testOf([example])).length]));
  examples.sort((a, b) => (counts.get(b) ?? 0) - (counts.get(a) ?? 0));
  // A range of a sort key takes in every spelling, the unseen too.
  const isRanged = hasRange(column, type) && !isInPartitionKey(outline, allIndexes(outline.layout), column);
  return { column, type, examples, isEnumerable: isEnumerable && !isRanged };
}

/** Whether the column shows a key under a type whose values can be stored in several ways. */
export function isSpelled(outline: Pick<Outline, 'layout' | 'entity'>, column: ColumnDeclaration): boolean {
  const type = scalarKeyType(outline, column);
  return type !== undefined && type !== 'B' && !plainTypes[type].includes(column.type);
}

function scalarKeyType(outline: Pick<Outline, 'layout' | 'entity'>, column: ColumnDeclaration): KeyType | undefined {
  return column.array || column.type === 'jsonb' || column.type === 'vector' ? undefined : keyTypeOf(outline, column);
}

function hasRange({ type, format = 'iso' }: PlacedColumn, stored: KeyType): boolean {
  if (type === 'timestamptz' || type === 'date') return (format === 'iso') === (stored === 'S');
  return stored === 'N';
}

/** The parts that make up a key attribute, or else the attribute. */
function namesIn({ entity }: Outline, attribute: string): string[] {
  const patterned = patternedKeys(entity).find(({ key }) => key.name === attribute);
  return patterned ? partNames(patterned) : [attribute];
}

function isInPartitionKey(outline: Outline, indexes: readonly TableIndex[], { path }: PlacedColumn): boolean {
  const attributes = indexes.flatMap(({ keys }) => keys.filter(({ role }) => role === 'partition'));
  return attributes.some(({ name }) => name === path[0] || namesIn(outline, name).includes(String(path[0])));
}

/** The columns of the primary key. None if finding a partition takes a scan, which every insert would then need. */
function keyColumns(outline: Outline, spelledKeys: Keys['spelledKeys']): string[] {
  const { primary } = outline.layout;
  const isPlain = (column: PlacedColumn): boolean =>
    plainTypes[scalarKeyType(outline, column) as KeyType]?.includes(column.type);
  const isFindable = (column: PlacedColumn): boolean => {
    const key = spelledKeys.get(column.name);
    return key !== undefined && (key.isEnumerable || !isInPartitionKey(outline, [primary], column));
  };
  const names = primary.keys
    .flatMap(({ name }) => namesIn(outline, name))
    .map((name) => {
      const showing = [...outline.columns.values()].filter(({ path }) => path.length === 1 && path[0] === name);
      return (showing.find(isPlain) ?? showing.find(isFindable))?.name;
    });
  return names.every((name) => name !== undefined) ? [...new Set(names)] : [];
}
