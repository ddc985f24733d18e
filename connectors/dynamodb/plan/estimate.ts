import { SqlError } from '../../../catalog/errors.js';
import type { Predicate } from '../../../catalog/predicate.js';
import { dollarsPerReadUnit } from '../../../catalog/read.js';
import { compareDecimals, compareText } from '../../../catalog/values/compare.js';
import { attributeOf, type Item, textOf } from '../model/item.js';
import { type Index, identityOf, type Key } from '../model/layout.js';
import { matcherFor } from '../model/matcher.js';
import type { Sample, TableModel } from '../model/table.js';
import type { KeyRange } from './key-ranges.js';
import type { Span } from './spans.js';

/** A value seen this often in the sample is taken to be as common in the table. */
const commonAfter = 3;
const unknownSpanShare = 1 / 3;
const rangesExamined = 20;

/** The share of the items that belong to the table and pass the filter. */
export function shareMatching(model: TableModel, filter: readonly Predicate[], items: readonly Item[]): number {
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

/** Each discovery makes its indexes anew, so an index has one sample. */
const sampledItems = new WeakMap<Index, readonly Item[]>();

export function itemsIn({ items }: Sample, index: Index): readonly Item[] {
  const held =
    sampledItems.get(index) ?? items.filter((item) => index.keys.every(({ name }) => attributeOf(item, name)));
  sampledItems.set(index, held);
  return held;
}

export function indexSize(sample: Sample, index: Index): number {
  return sample.estimatedItems * shareOf(itemsIn(sample, index).length, sample.items.length);
}

/** How many items reading the ranges takes. `typical` says that their values only stand in for the real ones. */
export function recordsIn(sample: Sample, index: Index, ranges: readonly KeyRange[], typical: boolean): number {
  const items = itemsIn(sample, index);
  const size = indexSize(sample, index);
  const examined = ranges.slice(0, rangesExamined).map(({ equal, span }) => {
    const keys = index.keys.slice(0, equal.length);
    const isTable = index.name === undefined;
    if (isTable && keys.length === index.keys.length) return 1;

    const same = items.filter((item) => !typical && keys.every((key, at) => keyText(item, key) === equal[at])).length;
    // A scan meets the items of one of the table's partitions together, but those of a global index's at random.
    const scale = index.global ? size / Math.max(items.length, 1) : 1;
    const perValue = same >= commonAfter ? same * scale : itemsPerValue(items, keys, items.length * scale);
    const next = index.keys[equal.length];
    if (!span || !next) return perValue;
    const within = items.filter((item) => contains(span, keyText(item, next), next)).length;
    return Math.max(1, perValue * (typical && within === 0 ? unknownSpanShare : shareOf(within, items.length)));
  });
  return (examined.reduce((sum, records) => sum + records, 0) * ranges.length) / Math.max(examined.length, 1);
}

/** By Haas and Stokes's estimate of distinct values, which Postgres's ANALYZE also uses. */
function itemsPerValue(items: readonly Item[], keys: readonly Key[], population: number): number {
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

function keyText(item: Item, { name, type }: Key): string {
  return textOf(attributeOf(item, name), type) as string;
}

function contains({ low, high }: Span, text: string, { type }: Key): boolean {
  const compare = type === 'N' ? compareDecimals : compareText;
  return (!low || compare(low.text, text) <= 0) && (!high || compare(text, high.text) <= 0);
}

export interface Cost {
  readonly records: number;
  readonly requests: number;
  readonly readUnits: number;
}

export const keysPerBatch = 100;
const bytesPerPage = 2 ** 20;
const bytesPerUnit = 4096;
/** A vector search is billed by the byte. So many cost as much as a read unit, at $0.002 a GB. */
export const vectorBytesPerUnit = 2 ** 30 * (dollarsPerReadUnit / 0.002);

/** Read units are for eventually consistent reads, which cost half. */
export function costOfPages({ bytesPerItem }: Sample, records: number, streams: number): Cost {
  const bytes = records * bytesPerItem;
  const requests = Math.max(streams, Math.ceil(bytes / bytesPerPage));
  return { records, requests, readUnits: Math.max(requests, Math.ceil(bytes / bytesPerUnit)) / 2 };
}

export function costOfGets({ bytesPerItem }: Sample, keys: number): Cost {
  const readUnits = (keys * Math.max(1, Math.ceil(bytesPerItem / bytesPerUnit))) / 2;
  return { records: keys, requests: Math.ceil(keys / keysPerBatch), readUnits };
}

export function total(...costs: Cost[]): Cost {
  const sum = (measure: keyof Cost): number => costs.reduce((soFar, cost) => soFar + cost[measure], 0);
  return { records: sum('records'), requests: sum('requests'), readUnits: sum('readUnits') };
}
