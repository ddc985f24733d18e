// Ends the pending audits of indexes, on the items that a scan of the table reads anyway.

import type { Requests } from '../client/requests.js';
import { partsOf, reliesOn, unforeseenGroups } from '../model/entity.js';
import { render } from '../model/expression.js';
import type { Item } from '../model/item.js';
import { type TableIndex, violates } from '../model/layout.js';
import { type DynamoModel, keepCounterexample } from '../model/table.js';
import { suspectsOf } from '../plan/audit.js';
import type { Cursor } from './cursors.js';

/** An index is incomplete at the first item that it lacks, and otherwise complete once all the cursors have ended. */
export function auditing(model: DynamoModel, cursors: readonly Cursor[], indexes: readonly TableIndex[]): Cursor[] {
  let unfinished = cursors.length;
  return cursors.map((cursor) => async (limit) => {
    const batch = await cursor(limit);
    if (batch.last) unfinished--;
    for (const index of indexes) audit(model, index, batch.items, unfinished === 0);
    return batch;
  });
}

/**
 * A scan that stops at a LIMIT ends no audit, and would be repeated for ever. So it checks as many items again as it
 * reads, from where the last such check ended. All of them together read the table once.
 */
export function auditingAlongside(
  model: DynamoModel,
  cursors: readonly Cursor[],
  index: TableIndex,
  requests: Requests,
): Cursor[] {
  const { filter, attributes } = suspectsOf(model, [index]);
  const request = render({ FilterExpression: filter }, { attributes });
  return cursors.map((cursor) => async (limit) => {
    const batch = await cursor(limit);
    const { state, checkedUpTo } = index.audit;
    if (batch.scanned === 0 || state !== 'pending') return batch;
    const page = await requests.page({ ...request, Limit: batch.scanned, ExclusiveStartKey: checkedUpTo });
    audit(model, index, page.Items ?? [], !page.LastEvaluatedKey);
    // Another statement may have got further meanwhile.
    if (index.audit.checkedUpTo === checkedUpTo) index.audit.checkedUpTo = page.LastEvaluatedKey;
    return batch;
  });
}

function audit(model: DynamoModel, index: TableIndex, items: readonly Item[], areLast: boolean): void {
  if (index.audit.state !== 'pending') return;
  const entities = model.entities.filter((entity) => reliesOn(entity, index));
  const isMissing = (item: Item): boolean =>
    violates(item, index) ||
    entities.some((entity) => {
      const parts = partsOf(entity, item);
      return parts && unforeseenGroups(entity, parts).some((group) => group.index === index.name);
    });
  if (keepCounterexample(model, items.find(isMissing))) index.audit.state = 'incomplete';
  else if (areLast) index.audit.state = 'complete';
}
