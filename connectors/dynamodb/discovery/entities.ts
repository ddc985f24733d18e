// Holds the key patterns of entities against the table and its items.

import type { Finding } from '../../../catalog/connector.js';
import type { SchemaDeclaration } from '../../../catalog/declarations.js';
import { orError, SqlError } from '../../../catalog/errors.js';
import { matchesPattern } from '../../../catalog/naming.js';
import type { Client } from '../client.js';
import { type Entity, entityOrError, type PatternGroup, partsOf } from '../model/entity.js';
import type { Evidence } from '../model/evidence.js';
import { attributeOf, type Item } from '../model/item.js';
import type { Layout } from '../model/layout.js';
import { inParallel } from '../read/in-parallel.js';
import { layoutFrom, tablesAtOnce } from './tables.js';

/** Whether discovery would take each entity's patterns. A table that cannot be described is another check's finding. */
export async function diagnoseEntities(
  client: Client,
  { tables }: SchemaDeclaration,
  signal: AbortSignal,
): Promise<Finding[]> {
  const entities = tables.filter(({ keys }) => Object.keys(keys).length > 0);
  const diagnoseTable = async (table: string): Promise<Finding[]> => {
    const layout = await orError(layoutFrom(client, table, signal));
    if (layout instanceof SqlError) return [];
    const siblings = entities.filter(({ source }) => source === table);
    return siblings.map((declaration) => {
      const entity = entityOrError(declaration, siblings, layout);
      return {
        subject: `the key patterns of ${declaration.name}`,
        problem: entity instanceof SqlError ? entity : undefined,
      };
    });
  };
  return (await inParallel([...new Set(entities.map(({ source }) => source))], diagnoseTable, tablesAtOnce)).flat();
}

/**
 * Marks the groups and parts that an index cannot be relied on for. DynamoDB lets an item have the attribute `userId` without the index keys that repeat it, now or at any later time. So
 * wherever the items have such an attribute, only the configuration can vouch for the index.
 */
export function withUnindexedItems(
  entity: Entity,
  layout: Layout,
  items: readonly Item[],
  evidence: Evidence,
  declared: readonly string[],
): Entity {
  const partsByItem = new Map(items.map((item) => [item, partsOf(entity, item)]));
  const members = items.filter((item) => partsByItem.get(item));
  const isOutside = (item: Item, group: PatternGroup): boolean =>
    partsByItem.get(item)?.unmatched?.includes(group) ?? false;
  const isUnindexed = (group: PatternGroup, part: string): boolean => {
    const isDeclared = declared.some((pattern) => matchesPattern(pattern, `${layout.name}/${group.index}`));
    return (
      evidence.keepAny(members, (item) => isOutside(item, group) && partsByItem.get(item)?.has(part) === true) ||
      (!isDeclared && evidence.keepAny(members, (item) => attributeOf(item, part) !== undefined))
    );
  };
  const isOptional = (group: PatternGroup): boolean =>
    group.role === 'sparse' || evidence.keepAny(members, (item) => isOutside(item, group));

  const optional = entity.groups.filter(isOptional);
  return {
    ...entity,
    groups: entity.groups.map((group) => ({ ...group, optional: optional.includes(group) })),
    unindexedParts: new Set(optional.flatMap((group) => group.defines.filter((part) => isUnindexed(group, part)))),
  };
}
