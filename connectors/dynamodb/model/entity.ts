// An entity of a single-table design: which items belong to it, and the parts that their keys are made of.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { TableDeclaration } from '../../../catalog/declarations.js';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { attributeOf, type Item, type KeyType, textOf } from './item.js';
import { continues, type KeyPattern, matchPattern, parsePattern, shapeOf } from './key-pattern.js';
import { allIndexes, allKeys, type KeyAttribute, keyValue, type TableIndex, type TableLayout } from './layout.js';

export interface PatternedKey {
  readonly key: KeyAttribute;
  readonly pattern: KeyPattern;
}

/** The patterns for one index's keys, which match together or not at all. */
export interface PatternGroup {
  /** Undefined for the table itself. */
  readonly index: string | undefined;
  readonly keys: readonly PatternedKey[];
  /** The parts that no earlier group has. */
  readonly defines: readonly string[];
  /**
   * An item belongs if it matches the groups that are `selecting`. Those that are `derived` from its primary key it is
   * expected to match too, and `sparse` ones only if it has their parts.
   */
  readonly role: 'selecting' | 'derived' | 'sparse';
  /** Whether a plan must allow for items that do not match it: it is sparse, or such an item has been seen. */
  readonly optional: boolean;
}

/** The items of a single-table design that match some key patterns. */
export interface Entity {
  /** The primary key's group comes first, and the sparse ones last. */
  readonly groups: readonly PatternGroup[];
  readonly parts: ReadonlyMap<string, KeyType>;
  /** The patterns that every item must match, in the order to try them. */
  readonly required: readonly PatternedKey[];
  /** The required patterns, and those of the derived groups. */
  readonly expected: readonly PatternedKey[];
  /** The primary-key patterns of other entities that continue ours, and take the items they match. */
  readonly rivals: readonly (readonly PatternedKey[])[];
  /** The parts that an item may have although it does not match the group that defines them. */
  readonly unindexedParts: ReadonlySet<string>;
}

export interface Parts extends ReadonlyMap<string, string> {
  /** The groups that the item does not match. */
  readonly unmatched?: readonly PatternGroup[];
}

/** An item that belongs to a table, and the parts of its keys. Without an entity there are none. */
export interface KeyedItem {
  readonly item: Item;
  readonly parts: Parts;
}

const noParts: Parts = new Map();
const roles = ['selecting', 'derived', 'sparse'] as const;

/** Undefined for a declaration without key patterns, and an error if they do not fit the table. */
export function entityOf(
  declaration: TableDeclaration,
  siblings: readonly TableDeclaration[],
  layout: TableLayout,
): Entity | SqlError | undefined {
  const patterned = patternsOf(declaration, layout);
  if (patterned instanceof SqlError) return patterned;
  if (patterned.size === 0) return undefined;

  const indexes = allIndexes(layout).map(({ name: index, keys }) => ({
    index,
    keys: keys.flatMap(({ name }) => {
      const found = patterned.get(name);
      return found && patterned.delete(name) ? [found] : [];
    }),
  }));
  const primary = indexes[0]?.keys ?? [];
  const primaryParts = new Set(primary.flatMap(partNames));
  const shapeOfAll = (keys: readonly PatternedKey[]): string =>
    JSON.stringify(keys.map((each) => [each.key.name, shapeOf(each.pattern)]));
  // Unless the primary key's patterns tell the entity's items from the rest, an index's patterns may have to.
  const primarySelects =
    primary.filter(({ pattern }) => shapeOf(pattern) !== '{}').length === layout.primary.keys.length &&
    siblings.every(
      (other) => other === declaration || shapeOfAll(primaryPatterns(other, layout)) !== shapeOfAll(primary),
    );
  const roleOf = (keys: readonly PatternedKey[]): PatternGroup['role'] => {
    const entry = keys.slice(0, 1).flatMap(partNames);
    if (keys === primary || primary.length === 0 || entry.length === 0) return 'selecting';
    // An index that is entered by a part of its own is only ever read for items that have the part, so it may be sparse.
    if (entry.some((name) => !primaryParts.has(name))) return 'sparse';
    return primarySelects ? 'derived' : 'selecting';
  };

  const parts = new Map<string, KeyType>();
  const groups = roles
    .flatMap((role) => indexes.filter(({ keys }) => keys.length > 0 && roleOf(keys) === role))
    .map(({ index, keys }): PatternGroup => {
      const known = parts.size;
      for (const each of keys) for (const name of partNames(each)) parts.set(name, parts.get(name) ?? each.key.type);
      const role = roleOf(keys);
      return {
        index,
        keys: plainestFirst(keys),
        defines: [...parts.keys()].slice(known),
        role,
        optional: role === 'sparse',
      };
    });

  const goesOn = (longer: readonly PatternedKey[], shorter: readonly PatternedKey[]): boolean =>
    longer.some((one) =>
      shorter.some((other) => one.key.name === other.key.name && continues(one.pattern, other.pattern)),
    );
  // Two entities that each continue the other would leave an item that matches both in neither.
  const rivals = siblings
    .map((sibling) => plainestFirst(primaryPatterns(sibling, layout)))
    .filter((theirs) => goesOn(theirs, primary) && !goesOn(primary, theirs));
  const patternsOfGroups = (...wanted: PatternGroup['role'][]): PatternedKey[] =>
    plainestFirst(groups.filter(({ role }) => wanted.includes(role)).flatMap(({ keys }) => keys));
  const [required, expected] = [patternsOfGroups('selecting'), patternsOfGroups('selecting', 'derived')];
  return { groups, parts, required, expected, rivals, unindexedParts: new Set() };
}

/** A part that stands alone in a key is found whatever it holds, and then shows where it ends in the other keys. */
function plainestFirst(keys: readonly PatternedKey[]): PatternedKey[] {
  return keys.toSorted((a, b) => a.pattern.parts.length - b.pattern.parts.length);
}

/** The item's parts, or undefined if it does not belong. A part that no key gives is the attribute of its name. */
export function partsOf(entity: Entity | undefined, item: Item): Parts | undefined {
  if (!entity) return noParts;
  const { groups, required, expected, rivals } = entity;
  const asExpected = matchAll(expected, item);
  let parts = asExpected ?? (required.length < expected.length ? matchAll(required, item) : undefined);
  if (!parts || rivals.some((rival) => matchAll(rival, item))) return undefined;

  const unmatched: PatternGroup[] = [];
  for (const group of groups) {
    if (group.role === 'selecting' || (group.role === 'derived' && asExpected)) continue;
    const found = matchAll(group.keys, item, parts);
    if (found) parts = found;
    else unmatched.push(group);
  }
  if (unmatched.length === 0) return parts;
  for (const name of unmatched.flatMap(({ defines }) => defines)) {
    const text = parts.get(name) ?? partTextOf(attributeOf(item, name), entity.parts.get(name) as KeyType);
    if (text !== undefined) parts.set(name, text);
  }
  return Object.assign(parts, { unmatched });
}

export function membersOf(entity: Entity | undefined, items: readonly Item[]): KeyedItem[] {
  return items.flatMap((item) => {
    const parts = partsOf(entity, item);
    return parts ? [{ item, parts }] : [];
  });
}

/** An attribute as a part of that type: the number 7 stands in a string key as `7`. */
export function partTextOf(value: AttributeValue | undefined, type: KeyType): string | undefined {
  if (type === 'S') return value?.S ?? textOf(value, 'N') ?? textOf(value, 'BOOL');
  return textOf(value, type) ?? (type === 'N' && value?.S !== undefined ? canonicalDecimal(value.S) : undefined);
}

/** The groups that an item with these parts does not match, although plans count on that. */
export function unforeseenGroups({ unindexedParts }: Entity, parts: Parts): PatternGroup[] {
  return (parts.unmatched ?? []).filter(
    ({ optional, defines }) => !optional || defines.some((part) => parts.has(part) && !unindexedParts.has(part)),
  );
}

/** Whether reads look for the entity's items in the index, although an item can belong without having its keys. */
export function reliesOn({ groups }: Entity, index: TableIndex): boolean {
  return groups.some((group) => group.role !== 'selecting' && group.index === index.name);
}

/** The parts, if the item matches all the patterns and each part has one value wherever it stands. */
function matchAll(keys: readonly PatternedKey[], item: Item, known?: Parts): Map<string, string> | undefined {
  const parts = new Map(known);
  const matches = keys.every(({ key, pattern }) => {
    const text = keyValue(item, key);
    return text !== undefined && matchPattern(pattern, text, parts);
  });
  return matches ? parts : undefined;
}

export function patternedKeys(entity: Entity | undefined): PatternedKey[] {
  return entity?.groups.flatMap(({ keys }) => keys) ?? [];
}

export function partNames({ pattern }: PatternedKey): string[] {
  return pattern.parts.map(({ name }) => name);
}

function primaryPatterns({ keys }: TableDeclaration, layout: TableLayout): PatternedKey[] {
  return layout.primary.keys.flatMap((key) => {
    const pattern = Object.hasOwn(keys, key.name) && parsePattern(keys[key.name] as string);
    return pattern ? [{ key, pattern }] : [];
  });
}

function patternsOf(declaration: TableDeclaration, layout: TableLayout): Map<string, PatternedKey> | SqlError {
  const keys = allKeys(layout);
  // A vector index often searches by an attribute that repeats a part.
  const reserved = allKeys({ ...layout, vectors: [] });
  const patterned = new Map<string, PatternedKey>();
  for (const [name, text] of Object.entries(declaration.keys)) {
    const place = `in the keys of table "${declaration.name}", the pattern ${JSON.stringify(text)} for "${name}"`;
    const refuse = (problem: string, hint: string): SqlError =>
      new SqlError(SqlState.configFileError, `${place} ${problem}`, { hint });
    const key = keys.get(name);
    const pattern = parsePattern(text);
    if (!key) return refuse('is not for a key attribute', `The key attributes are ${[...keys.keys()].join(', ')}.`);
    if (!pattern) return refuse('is malformed', 'Write each part as {name}, with some text between two parts.');
    if (key.type !== 'S' && !/^(\{[^{}]+\}|0|-?[1-9]\d*)$/.test(text)) {
      return refuse('splits a key that is not a string', 'Use a single part, such as {version}.');
    }
    const clash = pattern.parts.find((part) => reserved.has(part.name) && text !== `{${name}}`);
    if (clash) return refuse(`has a part named after the key attribute "${clash.name}"`, 'Rename the part.');
    patterned.set(name, { key, pattern });
  }
  return patterned;
}
