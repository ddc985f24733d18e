import {
  addToCounter,
  type Counter,
  newCounter,
  readCounter,
  setCounter,
  updateCounter,
} from '../../catalog/counters.js';

/** The two measures by which reading is limited. */
export const meters = ['records', 'readUnits'] as const;
export type Meter = (typeof meters)[number];
export type Amounts = Readonly<Record<Meter, number>>;

interface SlidingWindow {
  /** All that was ever added. */
  readonly sum: Counter;
  /** The last minute that `sumAtMinute` has been filled in for. */
  readonly minute: Counter;
  /** A ring, with the sum at the start of each of the last minutes. */
  readonly sumAtMinute: readonly Counter[];
  /** The most that the requests in flight may add. */
  readonly reserved: Counter;
}

export type HourCounters = Readonly<Record<Meter, SlidingWindow>>;

const minuteMs = 60_000;
/** Sixty whole minutes, and the one that is running. */
const minutesKept = 61;

function newWindow(): SlidingWindow {
  const sumAtMinute = Array.from({ length: minutesKept }, () => newCounter());
  return { sum: newCounter(), minute: newCounter(), sumAtMinute, reserved: newCounter() };
}

/** What one role has read in the last hour, to the minute. Another thread takes part through the same counters. */
export class HourlyUse {
  constructor(
    private readonly now: () => number = Date.now,
    readonly counters: HourCounters = { records: newWindow(), readUnits: newWindow() },
  ) {}

  add(amounts: Amounts): void {
    for (const meter of meters) {
      this.slide(this.counters[meter]);
      addToCounter(this.counters[meter].sum, amounts[meter]);
    }
  }

  total(meter: Meter): number {
    const window = this.counters[meter];
    const oldest = window.sumAtMinute[(this.slide(window) + 1) % minutesKept] as Counter;
    return readCounter(window.sum) - readCounter(oldest);
  }

  /** Brings the window up to the current minute, and returns that. Two threads that do so at once write the same. */
  private slide({ sum, minute, sumAtMinute }: SlidingWindow): number {
    const current = Math.floor(this.now() / minuteMs);
    return updateCounter(minute, (last) => {
      for (let next = Math.max(last, current - minutesKept) + 1; next <= current; next++)
        setCounter(sumAtMinute[next % minutesKept] as Counter, readCounter(sum));
      return Math.max(last, current);
    });
  }
}
