// An index whose audit is pending is not read. The scan that takes its place also looks for the items that it lacks.

import type { Predicate } from '../../../catalog/predicate.js';
import { patternedKeys, reliesOn } from '../model/entity.js';
import {
  all,
  any,
  type DynamoCondition,
  fitsLimits,
  hasType,
  hasValue,
  isConstant,
  not,
  test,
} from '../model/expression.js';
import { isTrusted, type KeyAttribute, maxKeyBytes, namesOf, type TableIndex } from '../model/layout.js';
import type { DynamoModel } from '../model/table.js';
import { coverageOf } from './key-conditions.js';
import type { IndexAccess } from './splits.js';
import { domainsOf } from './tuple-domain.js';

/** Has a scan of the table audit the pending indexes. `note` is what EXPLAIN adds to the path of the scan. */
export function withAudit(
  model: DynamoModel,
  access: IndexAccess,
  filter: readonly Predicate[],
): { access: IndexAccess; note: string } {
  const { secondary } = model.layout;
  // Until an index is ready, items that do not fit it can still be written.
  const audited = secondary.filter(({ ready, audit }) => ready && audit.state === 'pending');
  const passedOver = secondary.filter((index) => index.ready && !isTrusted(index) && serves(model, index, filter));
  const incomplete = passedOver.filter((index) => !audited.includes(index));
  const note = [
    naming(audited, (names) => `, verifying ${names} (not in complete_indexes)`),
    naming(incomplete, (names) => `, as items are missing from ${names}`),
    naming(indexesLackingParts(model, filter), (names) => `, as items may have a part without the keys of ${names}`),
  ].join('');
  if (audited.length === 0) return { access, note };

  const suspects = suspectsOf(model, audited);
  const widened = isConstant(access.filter) ? all() : any(access.filter, suspects.filter);
  const attributes = access.attributes && new Set([...access.attributes, ...suspects.attributes]);
  const awaited = passedOver.find((index) => audited.includes(index));
  return { access: { ...access, filter: fitsLimits(widened) ? widened : all(), attributes, audited, awaited }, note };
}

function naming(indexes: readonly TableIndex[], phrase: (names: string) => string): string {
  const names = indexes.map(({ name }) => name).join(', ');
  return names && phrase(`${indexes.length > 1 ? 'indexes' : 'index'} ${names}`);
}

/** The indexes that would find these rows by key, if every item of the entity had the keys that its parts imply. */
function indexesLackingParts(model: DynamoModel, filter: readonly Predicate[]): TableIndex[] {
  if (!model.entity) return [];
  const groups = model.entity.groups.map((group) => ({ ...group, optional: group.role === 'sparse' }));
  const trusting = { ...model, entity: { ...model.entity, groups, unindexedParts: new Set<string>() } };
  return model.layout.secondary.filter((index) => serves(trusting, index, filter) && !serves(model, index, filter));
}

function serves(model: DynamoModel, index: TableIndex, filter: readonly Predicate[]): boolean {
  return coverageOf(model, index, domainsOf(model, index, filter))?.conditions !== undefined;
}

/** The items that the indexes may lack, and the attributes that show whether they do. No filter can match a pattern. */
export function suspectsOf(
  model: DynamoModel,
  indexes: readonly TableIndex[],
): { filter: DynamoCondition; attributes: Set<string> } {
  const keys = indexes.flatMap((index) => index.keys);
  const entities = model.entities.filter((entity) => indexes.some((index) => reliesOn(entity, index)));
  const patterned = entities.flatMap(patternedKeys).map(({ key }) => key);
  const parts = entities.flatMap((entity) => [...entity.parts.keys()]);
  return {
    filter: entities.length > 0 ? all() : any(...keys.map(mayNotFit)),
    attributes: new Set([...namesOf([...model.layout.primary.keys, ...keys, ...patterned]), ...parts]),
  };
}

/** Passes the values that may be unfit for the key. DynamoDB's `size` may count characters, which take up to four bytes. */
function mayNotFit(key: KeyAttribute): DynamoCondition {
  const path = [key.name];
  const isShort = key.type === 'N' ? all() : test('size BETWEEN', path, { N: '1' }, { N: `${maxKeyBytes(key) / 4}` });
  return all(hasValue(path), not(all(hasType(path, key.type), isShort)));
}
