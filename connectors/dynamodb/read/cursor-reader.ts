import type { Page, Sink } from '../../../catalog/read.js';
import { inParallel } from '../client/in-parallel.js';
import { maxParallelRequests } from '../model/limits.js';
import type { Batch, Cursor } from './cursors.js';

interface ReaderOptions {
  readonly pageOf: (batch: Batch) => Page;
  readonly sink: Sink;
  readonly pageSize: number | undefined;
  /** Delivers each cursor's rows only after those of the cursors before it. */
  readonly inSequence?: boolean;
  /** How many items one cursor is worth asking for before another is started beside it. */
  readonly itemsPerCursor?: number;
}

/** A cursor, and the pages that it has read ahead of their turn. */
interface Lane {
  readonly cursor: Cursor;
  readonly held: Page[];
  last: boolean;
}

/** What a round may read on top of all earlier ones, while few of the items match. */
const extraItemsPerRound = 100;

/** Reads cursors side by side, in rounds sized to the rows still wanted. */
export class CursorReader {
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

  /** As `Reader.advance`. */
  async advance(rows: number): Promise<boolean> {
    const goal = this.#delivered + rows;
    if (rows === Infinity) {
      await inParallel(this.#lanes, async (lane, failed) => {
        while (!lane.last && !failed()) await this.#step(lane, Infinity);
      });
    }
    while (this.#delivered < goal && this.#first < this.#lanes.length) await this.#round(goal - this.#delivered);
    return this.#first < this.#lanes.length;
  }

  /** Reads the items that so many rows have taken so far, but at most doubles the total, in case fewer will do. */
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

  async #step(lane: Lane, limit: number): Promise<void> {
    const { pageOf, pageSize = Infinity, inSequence } = this.options;
    const batch = await lane.cursor(Math.min(limit, pageSize));
    const page = pageOf(batch);
    this.#scanned += Math.max(batch.scanned, 1);
    this.#found += page.rows.length;
    lane.last = batch.last;
    if (page.rows.length > 0) lane.held.push(page);

    if (!inSequence) this.#deliver(lane);
    for (let first = this.#lanes[this.#first]; first; first = this.#lanes[++this.#first]) {
      this.#deliver(first);
      if (!first.last) break;
    }
  }

  #deliver({ held }: Lane): void {
    for (const page of held.splice(0)) {
      this.#delivered += page.rows.length;
      this.options.sink(page);
    }
  }
}

/**
 * Reads in order a partition that is asked for under several spellings. Nearly always one of them has all the items.
 * Otherwise their orders cannot be merged, and all are read to the end.
 */
export function spellingsReader(cursors: readonly Cursor[], options: ReaderOptions): Pick<CursorReader, 'advance'> {
  const withRows = new Set<Cursor>();
  const readers = cursors.map((cursor) => {
    const sink: Sink = (page) => {
      withRows.add(cursor);
      options.sink(page);
    };
    return new CursorReader([cursor], { ...options, sink });
  });
  const advanceAll = async (rows: number): Promise<boolean> =>
    (await inParallel(readers, (reader) => reader.advance(rows))).includes(true);
  return { advance: async (rows) => (await advanceAll(rows)) && (withRows.size < 2 || advanceAll(Infinity)) };
}
