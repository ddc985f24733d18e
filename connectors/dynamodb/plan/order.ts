// When DynamoDB gives rows in the order that a statement wants.

import type { Predicate } from '../../../catalog/predicate.js';
import type { SortKey } from '../../../catalog/read.js';
import type { KeyAttribute, TableIndex } from '../model/layout.js';
import { spellingsOf } from '../model/spelling.js';
import { columnOf, type DynamoModel } from '../model/table.js';
import { isGet, type KeyCondition } from './key-conditions.js';
import type { Direction } from './splits.js';
import { usualType } from './stored-form.js';
import { keyFieldOf } from './tuple-domain.js';

/** The columns that have one value in all rows that pass the filter. */
export function pinnedColumns(filter: readonly Predicate[]): string[] {
  return filter.flatMap((predicate) => {
    if (predicate.kind === 'and') return pinnedColumns(predicate.operands);
    const pins = predicate.kind === 'in' && !predicate.negated && predicate.values.length === 1;
    return pins && predicate.field.path.length === 0 ? [predicate.field.column] : [];
  });
}

/** Under how many spellings the keys that the filter pins are looked for. */
export function spellingCount(model: DynamoModel, filter: readonly Predicate[]): number {
  const counts = filter.map((predicate) => {
    const [value, ...others] = predicate.kind === 'in' && !predicate.negated ? predicate.values : [];
    const key = 'field' in predicate ? model.spelledKeys.get(predicate.field.column) : undefined;
    return key?.isEnumerable && value !== undefined && others.length === 0 ? spellingsOf(key, value).length : 1;
  });
  return counts.reduce((product, count) => product * count, 1);
}

/** Which way to read a key condition to get this order, if either does. An index has no NULL in a key. */
export function directionOf(
  model: DynamoModel,
  index: TableIndex,
  condition: KeyCondition,
  order: readonly SortKey[],
  pinned: readonly string[],
): Direction | undefined {
  const wanted = order.filter(({ column }) => !pinned.includes(column));
  if (wanted.length === 0 || isGet(index, condition)) return 'forward';

  const descending = wanted[0]?.descending;
  const free = index.keys.slice(condition.equal.length);
  for (const [at, { column, descending: thisWay }] of wanted.entries()) {
    const key = free[at];
    // The table's own keys leave no ties for further columns to break.
    if (!key && index.name === undefined) break;
    if (!key || thisWay !== descending || !sortsLike(model, index, column, key, pinned)) return undefined;
    // Rounding makes ties that the next key would not break.
    const rounds = /^(real|double precision|timestamptz)$/.test(columnOf(model, column).type);
    if (rounds && at < wanted.length - 1) return undefined;
  }
  return descending ? 'backward' : 'forward';
}

function sortsLike(
  model: DynamoModel,
  index: TableIndex,
  name: string,
  key: KeyAttribute,
  pinned: readonly string[],
): boolean {
  const keyField = keyFieldOf(model, index, { column: name, path: [], type: columnOf(model, name).type });
  if (!keyField || keyField.type !== key.type || usualType(keyField.place) !== key.type) return false;
  const { part, path, type } = keyField.place;
  // Offsets upset the order of ISO strings, and case that of uuids.
  if (key.type === 'S' && type !== 'text') return false;
  if (part === undefined) return path[0] === key.name;

  const group = model.entity?.groups.find(({ keys }) => keys.some((each) => each.key.name === key.name));
  const parts = group?.keys.find((each) => each.key.name === key.name)?.pattern.parts ?? [];
  const isPinned = (other: string): boolean => pinned.includes(other) && model.columns.get(other)?.type === 'text';
  const last = parts.at(-1);
  const endsKey = last?.name === part && last.suffix === '';
  return (
    !!group &&
    endsKey &&
    (!group.optional || group.defines.includes(part)) &&
    parts.slice(0, -1).every(({ name }) => isPinned(name))
  );
}
