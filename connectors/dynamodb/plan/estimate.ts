// Estimates of rows and costs, from the sample.

import { SqlError } from '../../../catalog/errors.js';
import type { Predicate } from '../../../catalog/predicate.js';
import { type Estimate, type ScanRequest, sumOfEstimates } from '../../../catalog/read.js';
import type { Item } from '../model/item.js';
import { hasKeysOf, identityOf, type KeyAttribute, keyValue, type TableIndex } from '../model/layout.js';
import { bytesPerUnit, keysPerBatch } from '../model/limits.js';
import { matcherFor } from '../model/matcher.js';
import type { DynamoModel, Sample } from '../model/table.js';
import { isGet, type KeyCondition } from './key-conditions.js';
import { contains } from './spans.js';
import type { IndexAccess } from './splits.js';
import { narrows } from './tuple-domain.js';

/** A value seen this often in the sample is taken to be as common in the table. */
const commonAfter = 3;
const unknownSpanShare = 1 / 3;
const conditionsExamined = 20;
const bytesPerPage = 2 ** 20;

/** The share of the items that belong to the table and pass the filter. */
export function shareMatching(model: DynamoModel, filter: readonly Predicate[], items: readonly Item[]): number {
  if (filter.length === 0 && !model.entity) return 1;
  const matches = matcherFor(model, filter);
  const count = items.filter((item) => {
    try {
      return matches(item);
    } catch (error) {
      // The read will report a misfit.
      if (error instanceof SqlError) return true;
      throw error;
    }
  }).length;
  return shareOf(count, items.length);
}

/** Never zero: what the sample lacks may still exist. */
function shareOf(count: number, total: number): number {
  return total === 0 ? 1 : Math.max(count, 0.5) / total;
}

/** The sampled items that are in each index. Each discovery makes new `TableIndex` objects, so none has two samples. */
const sampledItems = new WeakMap<TableIndex, readonly Item[]>();

function itemsIn({ items }: Sample, index: TableIndex): readonly Item[] {
  const held = sampledItems.get(index) ?? items.filter((item) => hasKeysOf(item, index));
  sampledItems.set(index, held);
  return held;
}

export function indexSize(sample: Sample, index: TableIndex): number {
  return sample.estimatedItems * shareOf(itemsIn(sample, index).length, sample.items.length);
}

/** How many items the queries read. `typical` says that their values only stand in for the real ones. */
function recordsIn(sample: Sample, index: TableIndex, conditions: readonly KeyCondition[], typical: boolean): number {
  const items = itemsIn(sample, index);
  const size = indexSize(sample, index);
  const examined = conditions.slice(0, conditionsExamined).map(({ equal, span }) => {
    const keys = index.keys.slice(0, equal.length);
    const same = items.filter((item) => !typical && keys.every((key, at) => keyValue(item, key) === equal[at])).length;
    // A scan meets the items of one of the table's partitions together, but those of a global index's at random.
    const scale = index.global ? size / Math.max(items.length, 1) : 1;
    const perValue = same >= commonAfter ? same * scale : itemsPerValue(items, keys, items.length * scale);
    const next = index.keys[equal.length];
    if (!span || !next) return perValue;
    const within = items.filter((item) => contains(span, keyValue(item, next) ?? '0', next.type)).length;
    return Math.max(1, perValue * (typical && within === 0 ? unknownSpanShare : shareOf(within, items.length)));
  });
  return (examined.reduce((sum, records) => sum + records, 0) * conditions.length) / Math.max(examined.length, 1);
}

/** By Haas and Stokes's estimate of distinct values, which Postgres's ANALYZE also uses. */
function itemsPerValue(items: readonly Item[], keys: readonly KeyAttribute[], population: number): number {
  const counts = new Map<string, number>();
  for (const item of items) {
    const value = identityOf(item, keys);
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  const { length } = items;
  if (length === 0) return 1;
  const seenOnce = [...counts.values()].filter((count) => count === 1).length;
  return population / ((length * counts.size) / (length - seenOnce + (seenOnce * length) / population));
}

/** Read units are for eventually consistent reads, which cost half. */
function costOfPages({ bytesPerItem }: Sample, records: number, streams: number): Estimate {
  const bytes = records * bytesPerItem;
  const requests = Math.max(streams, Math.ceil(bytes / bytesPerPage));
  return { rows: records, records, requests, readUnits: Math.max(requests, Math.ceil(bytes / bytesPerUnit)) / 2 };
}

export function costOfGets({ bytesPerItem }: Sample, keys: number): Estimate {
  const readUnits = (keys * Math.max(1, Math.ceil(bytesPerItem / bytesPerUnit))) / 2;
  return { rows: keys, records: keys, requests: Math.ceil(keys / keysPerBatch), readUnits };
}

export function estimateScan(
  model: DynamoModel,
  access: IndexAccess,
  request: ScanRequest,
  segments: number,
): Estimate {
  const { sample } = model;
  const records = indexSize(sample, access.index) / (request.slice?.count ?? 1);
  const rows = records * shareMatching(model, request.filter, itemsIn(sample, access.index));
  return total(rows, costOfPages(sample, records, segments), costOfGets(sample, access.thenTable ? records : 0));
}

/** With `keys`, the conditions are those of one typical key of that many. */
export function estimateByKey(
  model: DynamoModel,
  { index, thenTable }: IndexAccess,
  { filter }: ScanRequest,
  conditions: readonly KeyCondition[],
  keys?: { readonly count: number; readonly rowsEach: number },
): Estimate {
  const { sample } = model;
  const queries = conditions.filter((condition) => !isGet(index, condition));
  const others = filter.filter((predicate) => !narrows(model, index, predicate));
  const items = itemsIn(sample, index);
  const share =
    others.length === 0 ? 1 : Math.min(1, shareMatching(model, others, items) / shareMatching(model, [], items));

  const count = keys?.count ?? 1;
  const gets = (conditions.length - queries.length) * count;
  const recordsEach = recordsIn(sample, index, queries, keys !== undefined);
  const records = Math.min(recordsEach, (keys?.rowsEach ?? Infinity) / share) * count;
  const fetched = costOfGets(sample, gets + (thenTable ? records : 0));
  return total((gets + records) * share, costOfPages(sample, records, queries.length * count), fetched);
}

/** The estimate of a read that takes these steps, and delivers that many rows in the end. */
export function total(rows: number, ...steps: Estimate[]): Estimate {
  const sum = sumOfEstimates(steps);
  return { ...sum, rows: Math.ceil(rows), records: Math.ceil(sum.records) };
}
