import { setMaxListeners } from 'node:events';
import { type Counter, newCounters, readCounter, setCounter, updateCounter } from '../../../catalog/counters.js';

/** Items are billed one by one when they are fetched by key, and by their total size in a page. */
type Billing = 'keys' | 'page';

/** What a request was billed for. */
export interface Charge {
  readonly records: number;
  /** Set if more than the records were billed for, as a key without an item is. */
  readonly billedItems?: number;
  readonly units: number;
}

/** Permission to send one request. */
export interface Permit {
  /** The most items that it may read. */
  readonly items: number;
  /** Replaces the estimated charge with the real one, or with none if the request failed. Only the first call counts. */
  settle(charge?: Charge): void;
}

/**
 * The part of a limiter that all threads share. The units spent so far are earned back at the time `paidUntil`, as in
 * the generic cell rate algorithm. The last throttling, at `throttledAt`, cut the rate to `throttledRate`.
 */
export type LimiterState = Record<'paidUntil' | 'throttledAt' | 'throttledRate', Counter>;

const burstMs = 2000;
const secondsPerRequest = 0.25;
/** An eventually consistent read of DynamoDB's largest item, and of its largest page. */
const mostUnitsPerItem = 50;
const mostUnitsPerPage = 128;
/** What one partition serves a second, and so where backing off starts for a table without a limit. */
const partitionRate = 3000;
const deepestCut = 32;
const doublingMs = 2000;
/** Requests that were in flight together are throttled together, which is one reason to slow down, not many. */
const oneThrottlingMs = 200;

/** Limits the reads, or the writes, of one table or global index. Statements take turns, so a scan starves no lookup. */
export class RateLimiter {
  /** Capacity units a second. */
  limit = Infinity;
  state: LimiterState = newCounters({ paidUntil: -Infinity, throttledAt: -Infinity, throttledRate: Infinity });
  #timer: NodeJS.Timeout | undefined;
  readonly #unitsPerItem: Record<Billing, number> = { keys: mostUnitsPerItem, page: mostUnitsPerItem };
  /** By statement, the one whose turn is next coming first. */
  readonly #waiting = new Map<AbortSignal, (() => void)[]>();

  /** The limit, or less for a while after throttling. */
  get rate(): number {
    const doublings = (performance.now() - readCounter(this.state.throttledAt)) / doublingMs;
    return Math.min(this.limit, readCounter(this.state.throttledRate) * 2 ** doublings);
  }

  slowDown(): void {
    const { paidUntil, throttledAt, throttledRate } = this.state;
    const now = performance.now();
    if (now - readCounter(throttledAt) < oneThrottlingMs) return;
    const slowest = Math.min(this.limit, partitionRate) / deepestCut;
    setCounter(throttledRate, Math.max(slowest, Math.min(this.rate, partitionRate) / 2));
    setCounter(throttledAt, now);
    updateCounter(paidUntil, (time) => Math.max(time, now));
  }

  /** Waits for the turn of the statement that the signal belongs to. */
  async acquire(billing: Billing, wanted: number, signal: AbortSignal): Promise<Permit> {
    signal.throwIfAborted();
    if (this.#waiting.size === 0 && this.#debtMs() <= 0) return this.#grant(billing, wanted);
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#waiting.delete(signal);
        reject(signal.reason);
        this.#serve();
      };
      const start = (): void => {
        signal.removeEventListener('abort', leave);
        resolve(this.#grant(billing, wanted));
      };
      setMaxListeners(0, signal);
      signal.addEventListener('abort', leave);
      const queue = this.#waiting.get(signal) ?? [];
      queue.push(start);
      this.#waiting.set(signal, queue);
      this.#serve();
    });
  }

  #grant(billing: Billing, wanted: number): Permit {
    const { rate } = this;
    const perItem = this.#unitsPerItem[billing];
    const share = Math.max(1, rate * secondsPerRequest);
    const most = billing === 'page' ? mostUnitsPerPage : Infinity;
    const items = share >= most ? wanted : Math.min(wanted, Math.max(1, Math.floor(share / perItem)));
    let estimatedSeconds: number | undefined = Math.min(items * perItem, most) / rate;
    this.#spend(estimatedSeconds);
    const settle = ({ records, billedItems = records, units }: Charge = { records: 0, units: 0 }): void => {
      if (estimatedSeconds === undefined) return;
      if (billedItems > 0 && units > 0) this.#unitsPerItem[billing] = units / billedItems;
      this.#spend(units / this.rate - estimatedSeconds);
      estimatedSeconds = undefined;
      this.#serve();
    };
    return { items, settle };
  }

  #serve(): void {
    clearTimeout(this.#timer);
    for (const [signal, queue] of this.#waiting) {
      const debtMs = this.#debtMs();
      if (debtMs > 0) {
        // Another thread may give back part of an estimate, which nothing here would hear of.
        this.#timer = setTimeout(() => this.#serve(), Math.min(Math.ceil(debtMs), secondsPerRequest * 1000));
        return;
      }
      queue.shift()?.();
      this.#waiting.delete(signal);
      if (queue.length > 0) this.#waiting.set(signal, queue);
    }
  }

  #spend(seconds: number): void {
    updateCounter(this.state.paidUntil, (time) => Math.max(time, performance.now() - burstMs) + seconds * 1000);
  }

  #debtMs(): number {
    return readCounter(this.state.paidUntil) - performance.now();
  }
}
