import { unlessAborted } from './unless-aborted.js';

/**
 * Numbers that several threads can change at once, for budgets, rate limits and memory accounting. A counter is a view
 * of shared memory, so `structuredClone` and `postMessage` hand over the counter itself and not a copy. There is no
 * lock, so a thread that is terminated blocks no other. `performance.now()` is one clock for all threads of a process,
 * and a counter may hold its times.
 */

/** The bits of a double, since `Atomics` works on integers only. */
export type Counter = BigInt64Array;

const double = new Float64Array(1);
const bits = new BigInt64Array(double.buffer);

/** Shared memory is slow to allocate, so counters are cut from slabs. A slab is freed with the last of its counters. */
const slabBytes = 4096;
let slab = new SharedArrayBuffer(slabBytes);
let usedBytes = 0;

export function newCounter(initial = 0): Counter {
  if (usedBytes === slabBytes) [slab, usedBytes] = [new SharedArrayBuffer(slabBytes), 0];
  const counter = new BigInt64Array(slab, usedBytes, 1);
  usedBytes += counter.byteLength;
  if (initial !== 0) setCounter(counter, initial);
  return counter;
}

/** Counters with these names and starting values. */
export function newCounters<Name extends string>(initial: Readonly<Record<Name, number>>): Record<Name, Counter> {
  const counters = {} as Record<Name, Counter>;
  for (const name in initial) counters[name] = newCounter(initial[name]);
  return counters;
}

export function readCounter(counter: Counter): number {
  return fromBits(Atomics.load(counter, 0));
}

export function setCounter(counter: Counter, value: number): void {
  Atomics.store(counter, 0, toBits(value));
}

/** Replaces the value atomically, and returns the new one. `change` is called again if another thread came between. */
export function updateCounter(counter: Counter, change: (value: number) => number): number {
  for (;;) {
    const before = Atomics.load(counter, 0);
    const value = change(fromBits(before));
    if (Atomics.compareExchange(counter, 0, before, toBits(value)) === before) return value;
  }
}

/** Returns the new value. */
export function addToCounter(counter: Counter, amount: number): number {
  return updateCounter(counter, (value) => value + amount);
}

/**
 * A counting semaphore: does the work once `amount` fits beside what others hold of the counter. `capacity` is asked
 * again whenever the wait is woken, and may throw to end the wait. Amounts are whole numbers, so that a release is exact.
 */
export async function holding<T>(
  counter: Counter,
  amount: number,
  capacity: () => number,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  let woken: Promise<unknown> | undefined;
  try {
    for (;;) {
      const before = Atomics.load(counter, 0);
      const held = fromBits(before) + amount;
      if (held > capacity()) {
        woken = Promise.resolve(Atomics.waitAsync(counter, 0, before).value);
        await unlessAborted(woken, signal);
      } else if (Atomics.compareExchange(counter, 0, before, toBits(held)) === before) break;
    }
  } finally {
    // A release wakes one waiter. However that one stops waiting, it wakes the next, for whom there may be room too.
    void woken?.then(() => Atomics.notify(counter, 0, 1));
  }
  try {
    return await work();
  } finally {
    addToCounter(counter, -amount);
    Atomics.notify(counter, 0, 1);
  }
}

function toBits(value: number): bigint {
  double[0] = value;
  return bits[0] as bigint;
}

function fromBits(value: bigint): number {
  bits[0] = value;
  return double[0] as number;
}
