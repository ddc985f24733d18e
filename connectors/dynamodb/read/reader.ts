import type { Page, Reader, Sink } from '../../../catalog/read.js';
import type { Item } from '../model/item.js';
import { maxParallelRequests } from '../plan/plan-read.js';
import type { Cursor } from './cursors.js';
import { drain, inParallel } from './in-parallel.js';

export interface ReaderOptions {
  readonly pageOf: (items: readonly Item[]) => Page;
  readonly sink: Sink;
  readonly pageSize: number | undefined;
  /** Delivers each cursor's rows only after those of the cursors before it. */
  readonly stable?: boolean;
  /** How many items one cursor is worth asking for before another is started beside it. */
  readonly itemsPerCursor?: number;
}

interface Lane {
  readonly cursor: Cursor;
  readonly held: Page[];
  last: boolean;
}

/** What a round may read on top of all earlier ones, while few of the items match. */
const extraItemsPerRound = 100;

/** Reads cursors side by side, in rounds sized to the rows still wanted. */
export class CursorReader implements Reader {
  readonly #lanes: Lane[];
  /** All lanes before this one are finished and delivered. */
  #first = 0;
  #scanned = 0;
  #found = 0;
  #delivered = 0;

  constructor(
    cursors: readonly Cursor[],
    private readonly options: ReaderOptions,
  ) {
    this.#lanes = cursors.map((cursor) => ({ cursor, held: [], last: false }));
  }

  async advance(rows: number): Promise<boolean> {
    const goal = this.#delivered + rows;
    if (rows === Infinity) {
      await drain(this.#lanes.filter(({ last }) => !last).map((lane) => () => this.#step(lane, Infinity)));
    }
    while (this.#delivered < goal && this.#first < this.#lanes.length) await this.#round(goal - this.#delivered);
    return this.#first < this.#lanes.length;
  }

  /** DynamoDB holds nothing for a read. */
  async close(): Promise<void> {}

  /** Reads as much as the rows have cost so far, but at most doubles the total, in case the next item is the last needed. */
  async #round(rows: number): Promise<void> {
    const expected =
      this.#found === 0 && this.#scanned > 0 ? Infinity : (rows * (this.#scanned + 1)) / (this.#found + 1);
    const budget = Math.max(rows, Math.min(expected, this.#scanned + extraItemsPerRound));
    const width = Math.min(maxParallelRequests, Math.ceil(budget / (this.options.itemsPerCursor ?? Infinity)) || 1);
    const lanes: Lane[] = [];
    for (let at = this.#first; at < this.#lanes.length && lanes.length < width; at++) {
      const lane = this.#lanes[at] as Lane;
      if (!lane.last && lane.held.length === 0) lanes.push(lane);
    }
    await inParallel(lanes, (lane) => this.#step(lane, Math.ceil(budget / lanes.length)));
  }

  async #step(lane: Lane, limit: number): Promise<Lane> {
    const { pageOf, pageSize = Infinity, stable } = this.options;
    const { items, scanned, last } = await lane.cursor(Math.min(limit, pageSize));
    const page = pageOf(items);
    this.#scanned += Math.max(scanned, 1);
    this.#found += page.rows.length;
    lane.last = last;
    if (page.rows.length > 0) lane.held.push(page);

    if (!stable) this.#deliver(lane);
    for (let first = this.#lanes[this.#first]; first; first = this.#lanes[++this.#first]) {
      this.#deliver(first);
      if (!first.last) break;
    }
    return lane;
  }

  #deliver({ held }: Lane): void {
    for (const page of held.splice(0)) {
      this.#delivered += page.rows.length;
      this.options.sink(page);
    }
  }
}
