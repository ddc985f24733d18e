import { ownContext } from '../../../catalog/read.js';
import type { DynamoClient } from '../client/client.js';
import { inParallel } from '../client/in-parallel.js';
import { Requests } from '../client/requests.js';
import { type Entity, membersOf } from '../model/entity.js';
import { type Item, sizeOfItem } from '../model/item.js';
import { hasKeysOf, identityOf, keyOf, type TableIndex, type TableLayout } from '../model/layout.js';
import type { Sample } from '../model/table.js';

const segments = 4;
/** Into how many segments the table is cut to count a few of them, first coarsely and then finely. */
const slicings = [256, 4096];
const maxBytes = 8 * 2 ** 20;
/** A table with a rate limit gives its sample this many seconds' worth, but no fewer units than its requests need. */
const limitedSeconds = 5;
const leastUnits = 8;
const maxKeptValueBytes = 4096;
const unsampledItems = 1000;
const itemsPerIndex = 5;

/** Reads a bounded sample of one table, from several places in it. */
export class Sampler {
  readonly #requests: Requests;
  readonly #items = new Map<string, Item>();
  #open: { readonly number: number; start?: Item }[] = Array.from({ length: segments }, (_, number) => ({ number }));
  #indexed: Item[] = [];
  #slicedEstimate = 0;
  #bytes = 0;
  #units = 0;
  readonly #maxUnits: number;

  constructor(
    client: DynamoClient,
    private readonly layout: TableLayout,
    signal: AbortSignal,
  ) {
    const context = ownContext(signal, ({ bytes, readUnits }) => {
      this.#bytes += bytes;
      this.#units += readUnits;
    });
    this.#requests = new Requests(client, layout, context);
    this.#maxUnits = Math.max(leastUnits, client.limiterOf(layout, 'read').limit * limitedSeconds);
  }

  get items(): Item[] {
    return [...this.#items.values()];
  }

  get complete(): boolean {
    return this.#open.length === 0;
  }

  get estimatedItems(): number {
    const { size } = this.#items;
    const atLeast = size === 0 ? unsampledItems : 2 * size;
    return this.complete ? size : Math.max(this.layout.itemCount, this.#slicedEstimate, atLeast);
  }

  /** Takes `size` items, or up to `most` to find one of each entity. */
  async take(size: number, most: number, entities: readonly Entity[]): Promise<void> {
    // A table that turns out to be small needs no measuring.
    if (this.layout.itemCount < size) await this.fill(Math.floor(size / 2));
    if (!this.complete) await this.#measure(size);
    await this.fill(size);
    if (entities.some((entity) => membersOf(entity, this.items).length === 0)) await this.fill(most);
    await this.#visitIndexes();
  }

  /**
   * Measures the table, since ItemCount may be 0 or hours old: a segment's share of the items is its share of the key
   * space. The slices lie at the far ends of the segments that `fill` reads, so their items add to the sample.
   */
  async #measure(size: number): Promise<void> {
    const Limit = Math.floor(size / (2 * segments));
    for (const TotalSegments of Limit > 0 ? slicings : []) {
      const pages = await inParallel(this.#open, ({ number }) =>
        this.#requests.page({ TotalSegments, Segment: ((number + 1) * TotalSegments) / segments - 1, Limit }),
      );
      const items = pages.flatMap(({ Items = [] }) => Items);
      this.#add(items);
      this.#slicedEstimate = Math.max(this.#slicedEstimate, (items.length * TotalSegments) / segments);
      if (pages.every(({ LastEvaluatedKey }) => !LastEvaluatedKey) || this.#hasSpent(1 / 4)) return;
    }
  }

  /** Reads on until there are that many items. */
  async fill(size: number): Promise<void> {
    while (this.#open.length > 0 && this.#items.size < size && !this.#hasSpent(1)) {
      const missing = size - this.#items.size;
      const reading = this.#open.slice(0, missing);
      const Limit = Math.floor(missing / reading.length);
      const pages = await inParallel(reading, ({ number, start }) =>
        this.#requests.page({ TotalSegments: segments, Segment: number, Limit, ExclusiveStartKey: start }),
      );
      for (const [at, segment] of reading.entries()) segment.start = pages[at]?.LastEvaluatedKey;
      this.#add(pages.flatMap(({ Items = [] }) => Items));
      this.#open = this.#open.filter((segment) => segment.start || !reading.includes(segment));
    }
  }

  /** Looks into the indexes that no sampled item is in. */
  async #visitIndexes(): Promise<void> {
    const { items } = this;
    const isUnseen = (index: TableIndex): boolean => index.ready && !items.some((item) => hasKeysOf(item, index));
    const unseen = this.complete ? [] : this.layout.secondary.filter(isUnseen);
    const pages = await inParallel(unseen, ({ name }) =>
      this.#requests.page({ IndexName: name, Limit: itemsPerIndex }),
    );
    this.#indexed = pages.flatMap(({ Items = [] }) => Items.map(withoutBulk));
  }

  /** Adds these items as they are now, if they are still there. */
  async reread(items: readonly Item[]): Promise<void> {
    const keys = items.map((item) => keyOf(item, this.layout.primary.keys));
    this.#add(await this.#requests.getItems('BatchGetItem', keys, undefined));
  }

  sample(): Sample {
    const { items, complete, estimatedItems } = this;
    const bytesPerItem =
      items.length === 0 ? 200 : items.reduce((sum, item) => sum + sizeOfItem(item), 0) / items.length;
    return { items: items.map(withoutBulk), indexed: this.#indexed, complete, estimatedItems, bytesPerItem };
  }

  #hasSpent(share: number): boolean {
    return this.#bytes >= maxBytes * share || this.#units >= this.#maxUnits * share;
  }

  #add(items: readonly Item[]): void {
    for (const item of items) this.#items.set(identityOf(item, this.layout.primary.keys), item);
  }
}

/** A sample stays in memory, where large values would be of no use. They leave a value of their type behind. */
function withoutBulk(item: Item): Item {
  return Object.fromEntries(
    Object.entries(item).map(([name, value]) => {
      if (value.B) return [name, { B: Uint8Array.from(value.B.subarray(0, maxKeptValueBytes)) }];
      if (JSON.stringify(value).length <= maxKeptValueBytes) return [name, value];
      return [name, value.S === undefined ? { M: {} } : { S: '…'.repeat(maxKeptValueBytes / 4) }];
    }),
  );
}
