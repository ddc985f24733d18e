import { compareStored, type Item } from '../model/item.js';
import { identityOf, keyValue, type TableIndex, type TableLayout } from '../model/layout.js';
import { type RecentWrites, writesInto } from '../model/recent-writes.js';
import { contains, type Span } from '../plan/spans.js';
import type { Direction } from '../plan/splits.js';

/** Corrects one page. `end` is its last evaluated key, which the last page lacks. */
export type LagCorrection = (page: readonly Item[], end: Item | undefined) => Promise<readonly Item[]>;

interface IndexRead {
  readonly layout: TableLayout;
  readonly index: TableIndex;
  /** One for each leading key of the index. None for a scan. */
  readonly spans: readonly Span[];
  readonly direction: Direction;
  /** Reads these items again from the table, consistently. */
  fromTable(items: readonly Item[]): Promise<Item[]>;
}

/**
 * Corrects the pages of a global index for the items that were just written. Those are taken from the table instead,
 * and each goes into the page where the index will come to have it, so that the order holds.
 */
export function lagCorrection(
  recent: RecentWrites,
  { layout, index, spans, direction, fromTable }: IndexRead,
): LagCorrection {
  const isScan = spans.length === 0;
  const idOf = (item: Item): string => identityOf(item, layout.primary.keys);
  const isInRange = (item: Item): boolean =>
    index.keys.every((key, at) => {
      const text = keyValue(item, key);
      return text !== undefined && contains(spans[at] ?? {}, text, key.type);
    });
  const compare = (one: Item, other: Item): number => {
    for (const key of index.keys) {
      const [a = '', b = ''] = [keyValue(one, key), keyValue(other, key)];
      const order = compareStored(a, b, a && b ? key.type : 'S');
      if (order !== 0) return direction === 'forward' ? order : -order;
    }
    return 0;
  };
  const written = writesInto(recent, index, spans[0]?.low?.text).filter(({ keys }) => isInRange(keys));
  /** By id, the keys of the items that belong in a page still to come. */
  const expected = new Map(written.map(({ id, keys }) => [id, keys]));
  const settled = new Set<string>();

  return async (page, end) => {
    const isDue = (item: Item): boolean => !end || (!isScan && compare(item, end) <= 0);
    const doubted = new Map([...expected].filter(([, keys]) => isDue(keys)));
    const trusted: Item[] = [];
    for (const item of page) {
      const id = idOf(item);
      if (settled.has(id)) continue;
      if (recent.byItem.has(id) || expected.has(id)) doubted.set(id, item);
      else trusted.push(item);
    }
    if (doubted.size === 0) return trusted;
    for (const id of doubted.keys()) {
      expected.delete(id);
      settled.add(id);
    }
    for (const item of (await fromTable([...doubted.values()])).filter(isInRange)) {
      if (isScan || isDue(item)) trusted.push(item);
      else {
        settled.delete(idOf(item));
        expected.set(idOf(item), item);
      }
    }
    return isScan ? trusted : trusted.sort(compare);
  };
}
