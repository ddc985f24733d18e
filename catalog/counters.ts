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

/** Counters with these names and starting values, in one allocation. */
export function newCounters<Name extends string>(initial: Readonly<Record<Name, number>>): Record<Name, Counter> {
  const names = Object.keys(initial) as Name[];
  const memory = new SharedArrayBuffer(names.length * double.byteLength);
  const counters = {} as Record<Name, Counter>;
  for (const [at, name] of names.entries()) {
    counters[name] = new BigInt64Array(memory, at * double.byteLength, 1);
    if (initial[name] !== 0) setCounter(counters[name], initial[name]);
  }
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

function toBits(value: number): bigint {
  double[0] = value;
  return bits[0] as bigint;
}

function fromBits(value: bigint): number {
  bits[0] = value;
  return double[0] as number;
}
