// Works out the item that a change leaves, and makes sure that it reads back as it was written.

import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { PlacedColumn } from '../../../catalog/columns.js';
import { SqlState } from '../../../catalog/errors.js';
import { parseExactly } from '../../../catalog/values/exact-json.js';
import { isObject, type Stored } from '../../../catalog/values/stored.js';
import { Unfit } from '../../../catalog/write-errors.js';
import type { Contents } from '../../../catalog/writing.js';
import { extraNames, storedOf } from '../model/decode.js';
import {
  type Entity,
  type Parts,
  type PatternGroup,
  partNames,
  partsOf,
  partTextOf,
  unforeseenGroups,
} from '../model/entity.js';
import { attributeFrom, attributeOf, type Item, type KeyType, textOf, valueAt } from '../model/item.js';
import { allKeys } from '../model/layout.js';
import { columnOf, type DynamoModel, partOf } from '../model/table.js';
import { attributeFor } from './conventions.js';
import { ItemDraft } from './draft.js';
import { canonicalJson, documentAttribute, textAttribute } from './encode.js';

/** What a column, or a member of `_extra`, wants at a path. */
interface Assignment {
  readonly column: string;
  readonly path: PlacedColumn['path'];
  readonly value: AttributeValue | undefined;
}

/** `before` is empty for a new item. */
export function revise(model: DynamoModel, before: Item, contents: ReadonlyMap<string, Contents>): ItemDraft {
  const assignments: Assignment[] = [];
  const partChanges = new Map<string, string | undefined>();
  for (const [name, given] of contents) {
    const column = columnOf(model, name);
    const part = partOf(model, column);
    forColumn(name, () => {
      if (column.path.length === 0) return void assignments.push(...extraAssignments(model, before, name, given));
      const value = given === null ? undefined : attributeFor(model, column, given, before);
      if (part === undefined) return void assignments.push({ column: name, path: column.path, value });
      const type = model.entity?.parts.get(part) as KeyType;
      const text = textOf(value, type);
      if (value && text === undefined) {
        throw new Unfit(`it is part of a key of type ${type}, which cannot hold this value`, 'Write another value.');
      }
      if (partChanges.has(part) && partChanges.get(part) !== text) throw disagreement();
      partChanges.set(part, text);
    });
  }

  const draft = new ItemDraft(before);
  assignments.sort((a, b) => a.path.length - b.path.length);
  for (const { column, path, value } of assignments) forColumn(column, () => draft.set(path, value));
  const { entity } = model;
  if (entity) {
    const parts = buildKeys(entity, draft, partChanges, model.copiedParts);
    // Writing a key attribute itself is a way to change its parts.
    const setsKey = assignments.some(({ path }) => allKeys(model.layout).has(String(path[0])));
    verifyParts(entity, draft.after, setsKey ? partChanges : parts);
  }
  for (const { column, path, value } of assignments) {
    if (!readsAlike(valueAt(draft.after, path), value)) throw Object.assign(disagreement(), { column });
  }
  return draft;
}

function disagreement(): Unfit {
  return new Unfit('another column gives the same attribute a different value', 'Write only one of the two.');
}

function readsAlike(one: AttributeValue | undefined, other: AttributeValue | undefined): boolean {
  return one === other || canonicalJson(one ? storedOf(one) : null) === canonicalJson(other ? storedOf(other) : null);
}

/** Assigns the members of `_extra` that differ from the item's attributes. */
function extraAssignments(model: DynamoModel, before: Item, column: string, given: Contents): Assignment[] {
  const members = given === null ? {} : (parseExactly(given as string) as Stored);
  if (!isObject(members) || (given !== null && Object.keys(members).length === 0)) {
    throw new Unfit(
      'it holds an object with a member for each attribute',
      "For none, write NULL, as NULLIF(…, '{}') does.",
    );
  }
  const shown = new Set(extraNames(model, before));
  const attributes = documentAttribute(members, { M: before }, 0).M as Item;
  return [...new Set([...shown, ...Object.keys(attributes)])].flatMap((name) => {
    if (!shown.has(name) && model.attributesWithColumns.has(name)) {
      throw new Unfit(`the attribute "${name}" has a column of its own`, 'Write it through that column.');
    }
    const [old, value] = [attributeOf(before, name), attributeOf(attributes, name)];
    return old && value && readsAlike(old, value) ? [] : [{ column, path: [name], value }];
  });
}

/** Names the column in the error of a value that cannot be stored. */
function forColumn(name: string, work: () => void): void {
  try {
    work();
  } catch (error) {
    if (error instanceof Unfit) error.column ??= name;
    throw error;
  }
}

/** The new text of each part that a change sets. Undefined stands for NULL. */
type PartChanges = ReadonlyMap<string, string | undefined>;

/** Builds each key in which a changed part stands, and gives the parts that the item should then have. */
function buildKeys(
  entity: Entity,
  draft: ItemDraft,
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

function writeKeys({ keys }: PatternGroup, draft: ItemDraft, parts: Parts): void {
  for (const { key, pattern } of keys) {
    const text = pattern.prefix + pattern.parts.map(({ name, suffix }) => parts.get(name) + suffix).join('');
    draft.set([key.name], attributeFrom(text, key.type));
  }
}

/** Throws unless the item belongs to the entity and has these parts. */
function verifyParts(entity: Entity, item: Item, expected: PartChanges): void {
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
