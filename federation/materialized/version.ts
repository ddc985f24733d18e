import type { FeedChunk } from '../engine/messages.js';
import type { Spool } from '../fetch/spool.js';

const chunkBytes = 256 * 1024;

/** The rows that one refresh gave, as the bytes of a binary COPY, which no setting of a reader can change the meaning of. */
export class Version {
  private holders = 1;

  /** A version starts with one holder, and frees its rows when the last has released it. */
  constructor(
    /** The object id of the view. One that is created anew may have other columns. */
    readonly oid: number,
    private readonly spool: Spool,
    readonly rows: number,
    readonly startedAt: number,
    readonly endedAt: number,
  ) {}

  get bytes(): number {
    return this.spool.length;
  }

  retain(): this {
    this.holders++;
    return this;
  }

  release(): void {
    if (--this.holders === 0) this.spool.clear();
  }

  chunkAt(position: number): FeedChunk {
    const bytes = this.spool.read(position, chunkBytes);
    return { bytes, next: position + bytes.length < this.bytes ? 'ready' : 'end' };
  }
}
