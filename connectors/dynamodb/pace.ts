import { setMaxListeners } from 'node:events';

/** Items are billed one by one when they are fetched by key, and by their total size in a page. */
export type Billing = 'keys' | 'page';

export interface Cost {
  readonly items: number;
  readonly units: number;
}

/** Leave to send one request. */
export interface Permit {
  /** The most items that it may read. */
  readonly items: number;
  /** Replaces the estimate with what the request cost, or with nothing if it failed. */
  settle(cost: Cost | undefined): void;
}

const savedSeconds = 2;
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

/** Spreads the reads, or the writes, of one table or global index over time. Statements take turns, so a scan starves no lookup. */
export class Pace {
  /** Capacity units a second. */
  limit = Infinity;
  #throttled = { at: -Infinity, rate: Infinity };
  /** Goes below zero, since a request's cost is only known afterwards. */
  #balance = Infinity;
  #balanceAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;
  readonly #unitsPerItem: Record<Billing, number> = { keys: mostUnitsPerItem, page: mostUnitsPerItem };
  /** By statement, the one whose turn is next coming first. */
  readonly #waiting = new Map<AbortSignal, (() => void)[]>();

  /** The limit, or less for a while after throttling. */
  get rate(): number {
    const { at, rate } = this.#throttled;
    return Math.min(this.limit, rate * 2 ** ((performance.now() - at) / doublingMs));
  }

  slowDown(): void {
    const at = performance.now();
    if (at - this.#throttled.at < oneThrottlingMs) return;
    const slowest = Math.min(this.limit, partitionRate) / deepestCut;
    this.#throttled = { at, rate: Math.max(slowest, Math.min(this.rate, partitionRate) / 2) };
    this.#balance = Math.min(this.#refill(), 0);
  }

  /** Waits for the turn of the statement that the signal belongs to. */
  async permit(billing: Billing, wanted: number, signal: AbortSignal): Promise<Permit> {
    signal.throwIfAborted();
    if (this.#waiting.size === 0 && this.#refill() >= 0) return this.#grant(billing, wanted);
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
    const perItem = this.#unitsPerItem[billing];
    const share = Math.max(1, this.rate * secondsPerRequest);
    const most = billing === 'page' ? mostUnitsPerPage : Infinity;
    const items = share >= most ? wanted : Math.min(wanted, Math.max(1, Math.floor(share / perItem)));
    const estimate = Math.min(items * perItem, most);
    this.#balance -= estimate;
    return {
      items,
      settle: (cost) => {
        if (cost && cost.items > 0 && cost.units > 0) this.#unitsPerItem[billing] = cost.units / cost.items;
        this.#balance = this.#refill() + estimate - (cost?.units ?? 0);
        this.#serve();
      },
    };
  }

  #serve(): void {
    clearTimeout(this.#timer);
    for (const [signal, queue] of this.#waiting) {
      if (this.#refill() < 0) {
        // The rate may have risen before the debt is paid.
        this.#timer = setTimeout(() => this.#serve(), Math.min(doublingMs, (-this.#balance / this.rate) * 1000));
        return;
      }
      queue.shift()?.();
      this.#waiting.delete(signal);
      if (queue.length > 0) this.#waiting.set(signal, queue);
    }
  }

  #refill(): number {
    const { rate } = this;
    const now = performance.now();
    const earned = rate === Infinity ? Infinity : (rate * (now - this.#balanceAt)) / 1000;
    this.#balance = Math.min(rate * savedSeconds, this.#balance + earned);
    this.#balanceAt = now;
    return this.#balance;
  }
}
