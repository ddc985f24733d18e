// What this process has just written to each table, under whichever schema and name, for reads that could lag behind it.

import type { Item } from './item.js';
import {
  hasKeysOf,
  identityOf,
  type KeyAttribute,
  keyOf,
  keyValue,
  type TableIndex,
  type TableLayout,
} from './layout.js';

/** A global index usually has a write within a second, unless it is short of capacity. */
const indexLagMs = 30_000;
/** Bounds the memory of a bulk write. It takes several seconds to write so many. */
const mostWrites = 200_000;

interface Write {
  readonly at: number;
  /** The identity of the item. */
  readonly id: string;
  /** The item's keys, in the table and in its global indexes. */
  readonly keys: Item;
  readonly partitions: readonly string[];
}

/** Plain data, so that a split can take it to another thread. Only a table with a global index has its writes listed. */
export interface RecentWrites {
  lastAt: number;
  /** Oldest first. */
  readonly writes: Set<Write>;
  readonly byItem: Map<string, Write>;
  readonly byPartition: Map<string, Map<string, Write>>;
}

const tables = new Map<string, { readonly recent: RecentWrites; readonly expiry: NodeJS.Timeout }>();

function tableOf({ arn, name, primary }: TableLayout): string {
  return JSON.stringify([arn ?? name, primary.keys]);
}

function partitionOf(index: TableIndex, value: string | undefined): string {
  return `${index.name}\0${value}`;
}

export function recentWritesTo(layout: TableLayout): RecentWrites | undefined {
  return tables.size === 0 ? undefined : tables.get(tableOf(layout))?.recent;
}

/** The writes to the partition of the index whose first key has this value, or without a value all writes. */
export function writesInto(recent: RecentWrites, index: TableIndex, value: string | undefined): Write[] {
  const writes = value === undefined ? recent.writes : recent.byPartition.get(partitionOf(index, value))?.values();
  return [...(writes ?? [])];
}

/** `item` is as the write leaves it, or only the key if it is deleted. The write may also have failed. */
export function noteWrite(layout: TableLayout, item: Item): void {
  const table = tableOf(layout);
  const { recent, expiry } = tables.get(table) ?? {
    recent: { lastAt: 0, writes: new Set<Write>(), byItem: new Map(), byPartition: new Map() },
    expiry: setTimeout(() => tables.delete(table), indexLagMs).unref(),
  };
  tables.set(table, { recent, expiry: expiry.refresh() });
  recent.lastAt = performance.now();
  if (!layout.secondary.some(({ global }) => global)) return;

  const holders = layout.secondary.filter((index) => index.global && hasKeysOf(item, index));
  const keys = [layout.primary, ...holders].flatMap((index) => index.keys);
  const partitions = holders.map((index) => partitionOf(index, keyValue(item, index.keys[0] as KeyAttribute)));
  const write = { at: recent.lastAt, id: identityOf(item, layout.primary.keys), keys: keyOf(item, keys), partitions };
  const { writes, byItem, byPartition } = recent;
  writes.add(write);
  byItem.set(write.id, write);
  for (const partition of write.partitions) {
    byPartition.set(partition, (byPartition.get(partition) ?? new Map()).set(write.id, write));
  }
  for (const old of writes) {
    if (write.at - old.at < indexLagMs && writes.size <= mostWrites) break;
    forget(recent, old);
  }
}

function forget({ writes, byItem, byPartition }: RecentWrites, write: Write): void {
  writes.delete(write);
  if (byItem.get(write.id) === write) byItem.delete(write.id);
  for (const partition of write.partitions) {
    const members = byPartition.get(partition);
    if (members?.get(write.id) === write) members.delete(write.id);
    if (members?.size === 0) byPartition.delete(partition);
  }
}
