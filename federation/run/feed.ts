import type { Page } from '../../catalog/source.js';
import type { FeedChunk, FeedOffer } from '../engine/messages.js';
import type { StoreTable } from '../plan/plan-tree.js';
import { type RowEncoder, rowEncoder } from './copy-text.js';
import { isFirstSight } from './first-sight.js';
import type { Spool } from './spool.js';

const chunkBytes = 1024 * 1024;

/** The rows of one table that one statement sees, each stored record once. */
export class Feed {
  rows = 0;
  readonly encode: RowEncoder;
  /** Set while more rows may come. It resolves once there are some, or the feed is complete. */
  demand: (() => Promise<void>) | undefined;
  /** Told how far Postgres has read. */
  onProgress: ((position: number) => void) | undefined;
  private readonly ids = new Set<string>();

  constructor(
    readonly table: StoreTable,
    columns: readonly string[],
    private readonly spool: Spool,
  ) {
    this.encode = rowEncoder(
      table.source.table.columns.map(({ name }) => name),
      columns,
    );
  }

  get bytes(): number {
    return this.spool.length;
  }

  add({ rows, ids }: Page): void {
    const fresh = ids ? rows.filter((_, index) => isFirstSight(this.ids, ids[index] as string)) : rows;
    if (fresh.length === 0) return;
    this.spool.append(this.encode(fresh));
    this.rows += fresh.length;
  }

  clear(): void {
    this.rows = 0;
    this.ids.clear();
    this.spool.clear();
  }

  offer(): FeedOffer {
    const { device, source } = this.table;
    if (this.demand) return { device, rows: Math.max(this.rows, source.table.estimatedRows), bytes: undefined };
    return { device, rows: this.rows, bytes: this.spool.inMemory ? this.spool.read(0, this.bytes) : undefined };
  }

  async chunkAt(position: number): Promise<FeedChunk> {
    while (position >= this.bytes && this.demand) await this.demand();
    const bytes = this.spool.read(position, chunkBytes);
    const end = position + bytes.length;
    this.onProgress?.(end);
    if (end < this.bytes) return { bytes, next: 'ready' };
    return { bytes, next: this.demand ? 'unread' : 'end' };
  }
}
