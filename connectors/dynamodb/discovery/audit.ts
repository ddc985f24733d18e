// Decides which indexes hold every item that has their keys, from all that is known without scanning a large table.

import { orError } from '../../../catalog/errors.js';
import { type Entity, type KeyedItem, membersOf, type PatternGroup, reliesOn } from '../model/entity.js';
import { attributeOf, type Item } from '../model/item.js';
import {
  type IndexAudit,
  isSameIndex,
  isVectorFor,
  type TableIndex,
  type TableLayout,
  type VectorIndex,
  violates,
} from '../model/layout.js';
import { type DynamoModel, keepCounterexample } from '../model/table.js';
import type { Sampler } from './sampler.js';

interface Grounds {
  readonly earlier: TableLayout | undefined;
  readonly sampler: Sampler;
  readonly counterexamples: DynamoModel['counterexamples'];
  readonly entities: readonly Entity[];
  readonly mostItems: number;
  /** Whether `complete_indexes` lists the index. */
  isDeclared(index: string | undefined): boolean;
}

/** A table of up to `mostItems` is read whole when an index that is not known to be complete is first seen ready. */
export async function withAudits(layout: TableLayout, grounds: Grounds): Promise<TableLayout> {
  const { earlier, sampler, counterexamples, entities, mostItems, isDeclared } = grounds;
  const formerOf = (index: TableIndex): IndexAudit | undefined =>
    earlier?.secondary.find((former) => former.ready && !former.audit.lapsed && isSameIndex(former, index))?.audit;
  const hasItem = (test: (item: Item) => boolean): boolean =>
    keepCounterexample({ layout, counterexamples }, [...counterexamples.values(), ...sampler.items].find(test));
  const stateOf = (index: TableIndex): IndexAudit['state'] => {
    const before = formerOf(index)?.state;
    if (!index.ready) return 'pending';
    if (hasItem((item) => violates(item, index))) return 'incomplete';
    if (before === 'complete' || isDeclared(index.name) || sampler.complete) return 'complete';
    const mayLackItems = (earlier && before !== 'presumed') || entities.some((entity) => reliesOn(entity, index));
    return index.audit.state === 'presumed' && mayLackItems ? 'pending' : index.audit.state;
  };

  // An index whose missing item has been repaired may lack others, so its audit starts again.
  const isNew = (index: TableIndex): boolean =>
    index.ready && (formerOf(index)?.state ?? 'incomplete') === 'incomplete';
  const isOpen = (index: TableIndex): boolean => isNew(index) && ['presumed', 'pending'].includes(stateOf(index));
  if (layout.secondary.some(isOpen) && sampler.estimatedItems <= mostItems) await orError(sampler.fill(mostItems));
  return {
    ...layout,
    secondary: layout.secondary.map((index) => {
      const [state, former] = [stateOf(index), formerOf(index)];
      // Reads that are under way report to the former audit, so it is kept.
      return { ...index, audit: former?.state === state ? former : { state } };
    }),
    // A vector index is approximate anyway, so only an item that has been seen rules it out.
    vectors: layout.vectors.map((index) => ({
      ...index,
      audit: { state: hasItem((item) => isLeftOut(item, index)) ? 'incomplete' : 'presumed' },
    })),
  };
}

function isLeftOut(item: Item, index: VectorIndex): boolean {
  const value = attributeOf(item, index.attribute);
  return value !== undefined && !value.NULL && (!isVectorFor(index, value) || violates(item, index));
}

/**
 * Notes the groups and parts that an index cannot be relied on for. DynamoDB lets an item have the attribute `userId`
 * without the index keys that repeat it, now or at any later time. So wherever the items have such an attribute, only
 * the configuration can vouch for the index.
 */
export function withUnindexedItems(
  entity: Entity,
  layout: TableLayout,
  items: readonly Item[],
  { counterexamples, isDeclared }: Grounds,
): Entity {
  const members = membersOf(entity, items);
  const hasMember = (test: (member: KeyedItem) => boolean | undefined): boolean =>
    keepCounterexample({ layout, counterexamples }, members.find(test)?.item);
  const isUnindexed = (group: PatternGroup, part: string): boolean =>
    hasMember(({ parts }) => parts.unmatched?.includes(group) && parts.has(part)) ||
    (!isDeclared(group.index) && hasMember(({ item }) => attributeOf(item, part) !== undefined));
  const optional = entity.groups.filter(
    (group) => group.role === 'sparse' || hasMember(({ parts }) => parts.unmatched?.includes(group)),
  );
  return {
    ...entity,
    groups: entity.groups.map((group) => ({ ...group, optional: optional.includes(group) })),
    unindexedParts: new Set(optional.flatMap((group) => group.defines.filter((part) => isUnindexed(group, part)))),
  };
}
