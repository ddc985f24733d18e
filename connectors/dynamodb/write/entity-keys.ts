// Writes the keys of an entity's item from its parts.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { SqlState } from '../../../catalog/errors.js';
import { Unfit } from '../../../catalog/write-errors.js';
import {
  type Entity,
  type Parts,
  type PatternGroup,
  partNames,
  partsOf,
  partTextOf,
  unforeseenGroups,
} from '../model/entity.js';
import { attributeFrom, attributeOf, type Item, type KeyType } from '../model/item.js';
import type { Draft } from './draft.js';
import { textAttribute } from './encode.js';

/** The new text of each part that a change sets. Undefined stands for NULL. */
type PartChanges = ReadonlyMap<string, string | undefined>;

/** Builds each key in which a changed part stands, and gives the parts that the item should then have. */
export function buildKeys(
  entity: Entity,
  draft: Draft,
  changes: PartChanges,
  copiedParts: ReadonlySet<string>,
): PartChanges {
  const old = partsOf(entity, draft.before);
  const parts = new Map([...(old ?? []), ...changes]);
  for (const group of entity.groups) {
    const names = group.keys.flatMap(partNames);
    if (old && !names.some((name) => parts.get(name) !== old.get(name))) continue;
    const missing = names.find((name) => parts.get(name) === undefined);
    if (missing !== undefined && group.role !== 'sparse') {
      const problem = `every item of the table has "${missing}" in a key, so it cannot be NULL`;
      throw new Unfit(problem, 'Give it a value.', SqlState.notNullViolation);
    }
    if (missing === undefined) writeKeys(group, draft, parts as Parts);
    else if (names.every((name) => old?.has(name))) for (const { key } of group.keys) draft.set([key.name], undefined);
  }

  for (const [name, text] of changes) {
    const type = entity.parts.get(name) as KeyType;
    const copy = attributeOf(draft.after, name);
    const follows = old?.has(name) ? partTextOf(copy, type) === old.get(name) : !copy && copiedParts.has(name);
    if (follows) draft.set([name], text === undefined ? undefined : copyOf(text, type, copy));
  }
  return parts;
}

/** An attribute that repeats a part of a string key keeps its own type. */
function copyOf(text: string, type: KeyType, old: AttributeValue | undefined): AttributeValue {
  return type === 'S' ? textAttribute(text, old) : attributeFrom(text, type);
}

function writeKeys({ keys }: PatternGroup, draft: Draft, parts: Parts): void {
  for (const { key, pattern } of keys) {
    const text = pattern.prefix + pattern.parts.map(({ name, suffix }) => parts.get(name) + suffix).join('');
    draft.set([key.name], attributeFrom(text, key.type));
  }
}

/** Throws unless the item belongs to the entity and has these parts. */
export function verifyParts(entity: Entity, item: Item, expected: PartChanges): void {
  const parts = partsOf(entity, item);
  const separators = 'A part cannot hold the text that follows it in a key pattern.';
  if (!parts) throw new Unfit("its keys would not match the table's patterns, or would match another's", separators);
  for (const [name, text] of expected) {
    // A part that reads look for in an index must be in its keys, and not just in the attribute of its name.
    const isIndexed = !unforeseenGroups(entity, parts).some(({ defines }) => defines.includes(name));
    if (isIndexed && parts.get(name) === text) continue;
    const hint = isIndexed && parts.has(name) ? separators : "The parts of an index's keys are all NULL, or none is.";
    throw new Unfit(`the part "${name}" would not read back from the keys`, hint);
  }
}
