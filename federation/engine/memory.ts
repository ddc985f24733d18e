import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { type Counter, newCounters, readCounter } from '../../catalog/counters.js';
import { SqlError, SqlState } from '../../catalog/errors.js';

/**
 * The limit on the memory of the whole process. What is in use is asked of the operating system, so nothing goes
 * uncounted and nothing has to be handed back. A statement's own account only decides who fails when memory is short.
 */

export const megabyte = 1024 * 1024;

/** Plain data, which any thread can be given. */
export interface MemoryLimit {
  readonly bytes: number;
  /** What the threads may come to use without asking again. WebAssembly's pages are resident only once written. */
  readonly committed: Counter;
}

/** What the main thread takes before any statement has run. */
const mainThreadBytes = 192 * megabyte;
/** Kept from every statement that has an account to speak of, for the many small ones and for answers in flight. */
const reserveBytes = 32 * megabyte;
/** An account is checked each time that it has grown by this much, so a lookup's never is. */
const stepBytes = megabyte;

export function newMemoryLimit(bytes: number): MemoryLimit {
  return { bytes, ...newCounters({ committed: mainThreadBytes }) };
}

export function usedBytes({ committed }: MemoryLimit): number {
  return Math.max(process.memoryUsage.rss(), readCounter(committed));
}

/**
 * Whether a statement that holds `held` bytes may take `more`. It must leave a quarter of its own size free, so that a
 * large statement meets the limit while smaller ones still have room. `committed` is the part of `more` that it has
 * added to the limit's counter already.
 */
export function hasRoom(limit: MemoryLimit, held: number, more: number, committed = 0): boolean {
  const used = Math.max(process.memoryUsage.rss(), readCounter(limit.committed) - committed);
  return used + more + (held + more) / 4 + reserveBytes <= limit.bytes;
}

export function outOfMemory({ bytes }: MemoryLimit): SqlError {
  return new SqlError(SqlState.outOfMemory, 'out of memory', {
    detail: `The statement needs more than is left of the server's ${bytes / megabyte} MB.`,
    hint: 'Work on fewer rows or smaller values at once, or raise server.max_memory_mb in the configuration.',
  });
}

let collector: (() => void) | undefined;
let collectedAt = 0;

/**
 * Collects this thread's garbage, unless that was done within `recentMs`: a server that stays full must still get work
 * done. V8 does not count shared memory among the reasons to collect, so an ended worker's could stay for ever.
 */
export function collectGarbage(recentMs = 1000): void {
  if (Date.now() - collectedAt < recentMs) return;
  setFlagsFromString('--expose-gc');
  collector ??= runInNewContext('gc') as () => void;
  collector();
  collectedAt = Date.now();
}

/** Throws 53200 unless `hasRoom`. For a thread whose own garbage may be what is in the way. */
export function requireRoom(limit: MemoryLimit, held: number, more: number): void {
  if (hasRoom(limit, held, more)) return;
  collectGarbage();
  if (!hasRoom(limit, held, more)) throw outOfMemory(limit);
}

/** Roughly what one statement or transaction holds in JavaScript's memory. It needs no closing. */
export class MemoryAccount {
  private held = 0;
  private checked = 0;

  constructor(private readonly limit: MemoryLimit) {}

  /** Notes bytes that are held from now on, or with a negative count let go. Throws 53200 if there is no room. */
  charge(bytes: number): void {
    const held = this.held + bytes;
    if (held - this.checked >= stepBytes) {
      requireRoom(this.limit, this.held, bytes);
      this.checked = held;
    }
    this.held = held;
    this.checked = Math.min(this.checked, held);
  }
}
