import type { Slice } from '../../../catalog/read.js';
import { attributeFrom, type Item } from '../model/item.js';
import { keysPerBatch } from '../plan/estimate.js';
import { all, Expressions, spanTest } from '../plan/expression.js';
import { isGet, type KeyRange } from '../plan/key-ranges.js';
import type { Direction } from '../plan/order.js';
import type { Route } from '../plan/route.js';
import { point, type Span } from '../plan/spans.js';
import { RecentWrites } from '../recent-writes.js';
import { inParallel } from './in-parallel.js';
import { LagCorrection } from './index-lag.js';
import type { Requests } from './requests.js';

export interface Batch {
  readonly items: readonly Item[];
  /** The items that passed DynamoDB's filter, and those that it looked at. */
  readonly count: number;
  readonly scanned: number;
  readonly last: boolean;
}

/** Each call reads on, looking at no more than `limit` items. */
export type Cursor = (limit: number) => Promise<Batch>;

/** Makes the cursors that read a route: its items, or only their number. */
export class Cursors {
  /** Set while the route's index may lack some of them. */
  readonly #unindexed: RecentWrites | undefined;
  /** For all but a global index, which cannot be read consistently. */
  readonly #ofTable: Requests;

  constructor(
    private readonly requests: Requests,
    private readonly route: Route,
    private readonly select: 'items' | 'count' = 'items',
  ) {
    const recent = RecentWrites.to(requests.layout);
    this.#unindexed = route.index.global ? recent : undefined;
    this.#ofTable = recent?.replicasMayLag ? requests.consistently() : requests;
  }

  /** Without ranges, over the segments of a scan. */
  over(
    ranges: readonly KeyRange[] | undefined,
    segments: readonly Slice[] = [{ index: 0, count: 1 }],
    direction: Direction = 'forward',
  ): Cursor[] {
    if (!ranges) {
      const correction = this.#correctionFor([], direction);
      return segments.map(({ index, count }) =>
        this.#pages([], count > 1 ? { Segment: index, TotalSegments: count } : {}, correction),
      );
    }
    const { index } = this.route;
    const keys = ranges.filter((range) => isGet(index, range)).map((range) => this.#keyOf(range));
    const queries = ranges.filter((range) => !isGet(index, range));
    return [
      ...chunks(keys, keysPerBatch).map((chunk) => this.#gets(chunk, keys.length === 1)),
      ...queries.map(({ equal, span = {} }) => {
        const spans = [...equal.map(point), span];
        return this.#pages(spans, { ScanIndexForward: direction === 'forward' }, this.#correctionFor(spans, direction));
      }),
    ];
  }

  #keyOf({ equal }: KeyRange): Item {
    const { keys } = this.route.index;
    return Object.fromEntries(keys.map(({ name, type }, at) => [name, attributeFrom(equal[at] as string, type)]));
  }

  /** A correction goes by the index's keys. */
  get #attributes(): ReadonlySet<string> | undefined {
    const { attributes, index } = this.route;
    return attributes && this.#unindexed ? new Set([...attributes, ...index.keys.map(({ name }) => name)]) : attributes;
  }

  #correctionFor(spans: readonly Span[], direction: Direction): LagCorrection | undefined {
    if (!this.#unindexed) return undefined;
    const { requests, route } = this;
    const fetch = (keys: Item[]): Promise<Item[]> => this.#fromTable(keys, requests.consistently());
    return new LagCorrection(this.#unindexed, {
      index: route.index,
      primary: requests.layout.primary,
      spans,
      direction,
      fetch,
    });
  }

  #gets(keys: Item[], single: boolean): Cursor {
    const { attributes } = this.route;
    return async (limit) => {
      const taken = keys.splice(0, limit);
      const items = await (single
        ? this.#ofTable.get(taken[0] as Item, attributes)
        : this.#ofTable.batchGet(taken, attributes));
      return { items, count: items.length, scanned: taken.length, last: keys.length === 0 };
    };
  }

  #pages(spans: readonly Span[], parameters: object, correction: LagCorrection | undefined): Cursor {
    const { index, filter, thenTable } = this.route;
    const keyCondition = all(...index.keys.map(({ name, type }, at) => spanTest([name], spans[at] ?? {}, type)));
    const ConsistentRead = !index.global && this.#ofTable.context.consistentRead;
    const projected = thenTable ? new Set(this.requests.layout.primary.keys.map(({ name }) => name)) : this.#attributes;
    let start: Item | undefined;
    return async (limit) => {
      const expressions = new Expressions();
      const page = await this.requests.page({
        IndexName: index.name,
        ...parameters,
        // The filter goes first, so that its placeholders are as long as when it was measured against the limit.
        FilterExpression: expressions.condition(filter),
        KeyConditionExpression: expressions.condition(keyCondition),
        ...(this.select === 'count'
          ? { Select: 'COUNT' }
          : { ProjectionExpression: expressions.projection(projected) }),
        ...expressions.placeholders(),
        ConsistentRead,
        Limit: limit,
        ExclusiveStartKey: start,
      });
      start = page.LastEvaluatedKey;
      const found = thenTable ? await this.#fromTable(page.Items ?? [], this.#ofTable) : (page.Items ?? []);
      const items = correction ? await correction.correct(found, start) : found;
      return { items, count: page.Count ?? 0, scanned: page.ScannedCount ?? 0, last: start === undefined };
    };
  }

  async #fromTable(keys: Item[], requests: Requests): Promise<Item[]> {
    const batches = await inParallel(chunks(keys, keysPerBatch), (chunk) => requests.batchGet(chunk, this.#attributes));
    return batches.flat();
  }
}

function chunks<T>(list: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(list.length / size) }, (_, at) => list.slice(at * size, (at + 1) * size));
}
