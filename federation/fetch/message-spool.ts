import type { Spool } from './spool.js';

/** Postgres's output, kept for later in the pieces that it came in, so that each is whole messages. */
export class MessageSpool implements Iterable<Uint8Array> {
  private readonly lengths: number[] = [];

  constructor(private readonly spool: Spool) {}

  append(messages: Uint8Array): void {
    this.spool.append(Buffer.from(messages.buffer, messages.byteOffset, messages.length));
    this.lengths.push(messages.length);
  }

  *[Symbol.iterator](): Iterator<Uint8Array> {
    let position = 0;
    for (const length of this.lengths) {
      yield this.spool.read(position, length);
      position += length;
    }
  }
}
