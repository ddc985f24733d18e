import { EventEmitter, once } from 'node:events';
import type { FetchScope } from '../fetch/scope.js';
import { MessageSpool } from '../fetch/spool.js';

/** How far Postgres may run ahead of the writer. Only a longer statement holds its worker while a slow store catches up. */
const mostBytesAhead = 16 * 1024 * 1024;
const dataRow = 'D'.charCodeAt(0);

export function countRows(messages: Uint8Array): number {
  const view = new DataView(messages.buffer, messages.byteOffset, messages.length);
  let rows = 0;
  for (let at = 0; at < messages.length; at += 1 + view.getUint32(at + 1)) if (messages[at] === dataRow) rows++;
  return rows;
}

/** The rows of a bulk INSERT, spooled until the writer takes them. Every wait ends when the statement fails. */
export class Backlog {
  rows = 0;
  isComplete = false;
  /** The rows, which can be iterated while more are added. */
  readonly messages: MessageSpool;
  private unreadBytes = 0;
  private isBeingTaken = false;
  private readonly events = new EventEmitter().setMaxListeners(0);

  constructor(private readonly scope: FetchScope) {
    this.messages = new MessageSpool(scope.newSpool());
    scope.signal.addEventListener('abort', () => this.events.emit('change'));
  }

  add(messages: Uint8Array): void {
    if (messages.length === 0) return;
    this.messages.append(messages);
    this.rows += countRows(messages);
    this.unreadBytes += messages.length;
    this.events.emit('change');
  }

  complete(): void {
    this.isComplete = true;
    this.events.emit('change');
  }

  /** Holds Postgres back while the writer has started and is far behind. */
  room(): Promise<void> {
    return this.until(() => !this.isBeingTaken || this.unreadBytes < mostBytesAhead);
  }

  /** Resolves once the backlog has had so many rows, or is complete. */
  filled(rows: number): Promise<void> {
    return this.until(() => this.isComplete || this.rows >= rows);
  }

  async *take(): AsyncIterable<Uint8Array> {
    this.isBeingTaken = true;
    const pieces = this.messages[Symbol.iterator]();
    for (;;) {
      await this.until(() => this.isComplete || this.unreadBytes > 0);
      const { done, value: piece } = pieces.next();
      if (done) return;
      this.unreadBytes -= piece.length;
      this.events.emit('change');
      yield piece;
    }
  }

  private async until(holds: () => boolean): Promise<void> {
    while (!this.scope.signal.aborted && !holds()) await once(this.events, 'change');
    this.scope.signal.throwIfAborted();
  }
}
