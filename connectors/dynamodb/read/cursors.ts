// Reads splits request by request.

import type { PageRequest, Requests } from '../client/requests.js';
import type { GetRequest } from '../client/shared-batch.js';
import { all, render } from '../model/expression.js';
import type { Item } from '../model/item.js';
import { keyOf, namesOf } from '../model/layout.js';
import { recentWritesTo } from '../model/recent-writes.js';
import { point, type Span, spanTest } from '../plan/spans.js';
import type { Direction, Split } from '../plan/splits.js';
import { type LagCorrection, lagCorrection } from './index-lag.js';

export interface Batch {
  readonly items: readonly Item[];
  /** The items that passed DynamoDB's filter, and those that it looked at. */
  readonly count: number;
  readonly scanned: number;
  readonly last: boolean;
}

/** Each call reads on, looking at no more than `limit` items. */
export type Cursor = (limit: number) => Promise<Batch>;

/** A table's replicas usually agree within a second. */
const replicaLagMs = 3000;

/** The splits are of one plan. */
export function cursorsOver(requests: Requests, splits: readonly Split[]): Cursor[] {
  const access = splits[0]?.access;
  if (!access) return [];
  const { layout, context } = requests;
  const { index, filter, thenTable, counts } = access;
  const recent = recentWritesTo(layout) ?? access.recentWrites;
  const consistent = context.consistentRead || (!!recent && performance.now() - recent.lastAt < replicaLagMs);
  const unindexed = index.global ? recent : undefined;
  // A correction for lag goes by the index's keys.
  const attributes =
    unindexed && access.attributes ? new Set([...access.attributes, ...namesOf(index.keys)]) : access.attributes;
  const fromTable = (items: readonly Item[], isConsistent = true): Promise<Item[]> => {
    const keys = items.map((item) => keyOf(item, layout.primary.keys));
    return requests.getItems('BatchGetItem', keys, attributes, isConsistent);
  };

  const gets =
    (operation: GetRequest['operation'], keys: Item[]): Cursor =>
    async (limit) => {
      const taken = keys.splice(0, limit);
      const items = await requests.getItems(operation, taken, attributes, consistent);
      return { items, count: items.length, scanned: taken.length, last: keys.length === 0 };
    };

  const pages = (spans: readonly Span[], parameters: PageRequest, correct: LagCorrection | undefined): Cursor => {
    const keyCondition = all(...index.keys.map(({ name, type }, at) => spanTest([name], spans[at] ?? {}, type)));
    const projected = thenTable ? new Set(namesOf(layout.primary.keys)) : attributes;
    const request = {
      IndexName: index.name,
      ...parameters,
      ...render(
        { FilterExpression: filter, KeyConditionExpression: keyCondition },
        counts ? {} : { attributes: projected },
      ),
      Select: counts ? ('COUNT' as const) : undefined,
      ConsistentRead: consistent && !index.global,
    };
    let start: Item | undefined;
    return async (limit) => {
      const page = await requests.page({ ...request, Limit: limit, ExclusiveStartKey: start });
      const { Items = [], Count = 0, ScannedCount = 0 } = page;
      start = page.LastEvaluatedKey;
      const found = thenTable ? await fromTable(Items, consistent) : Items;
      const items = correct ? await correct(found, start) : found;
      return { items, count: Count, scanned: ScannedCount, last: start === undefined };
    };
  };

  const correctionFor = (spans: readonly Span[], direction: Direction): LagCorrection | undefined =>
    unindexed && lagCorrection(unindexed, { layout, index, spans, direction, fromTable });
  let scanCorrection: LagCorrection | undefined;
  return splits.flatMap((split) => {
    if ('keys' in split) return gets(split.operation, [...split.keys]);
    if (split.operation === 'Query') {
      const { condition, direction } = split;
      const spans = [...condition.equal.map(point), condition.span ?? {}];
      return pages(spans, { ScanIndexForward: direction === 'forward' }, correctionFor(spans, direction));
    }
    scanCorrection ??= correctionFor([], 'forward');
    return split.segments.map(({ index: Segment, count }) =>
      pages([], count > 1 ? { Segment, TotalSegments: count } : {}, scanCorrection),
    );
  });
}
