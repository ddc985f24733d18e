import { assertAnswer, type Expectation } from '../sandbox/reference/compare.js';
import type { Counts } from '../sandbox/relay.js';
import type { Usage } from '../sandbox/usage.js';
import type { Query } from './baselines.js';
import { type Arena, type ContenderName, contenders } from './contenders.js';
import type { Stores } from './stores.js';

export interface Sample extends Counts {
  readonly milliseconds: number;
}

export interface Metered<T> extends Sample {
  readonly result: T;
  readonly cpu: number;
}

export interface Trial {
  readonly arena: Arena;
  readonly stores: Stores;
  readonly names: readonly ContenderName[];
  readonly runs: number;
}

/** A contender takes no more turns once its timed runs of a query have lasted this long. */
const patienceMs = 10_000;

/** Each contender's median run. They take turns, so that a change in the machine's load falls on all alike. */
export async function measure(trial: Trial, query: Query, expected: Expectation): Promise<Map<ContenderName, Sample>> {
  for (const name of trial.names) await warmUpAndCheck(trial.arena, name, query, expected);
  const samples = new Map(trial.names.map((name) => [name, [] as Sample[]]));
  for (let run = 0; run < trial.runs; run++) {
    for (const [name, taken] of samples) {
      if (taken.reduce((sum, { milliseconds }) => sum + milliseconds, 0) > patienceMs) continue;
      taken.push(await timed(trial.stores, async () => void (await contenders[name](trial.arena, query))));
    }
  }
  return new Map([...samples].map(([name, taken]) => [name, median(taken)]));
}

export async function timed<T>(stores: Stores, work: () => Promise<T>): Promise<Sample & { readonly result: T }> {
  await stores.takeCounts();
  const start = performance.now();
  const result = await work();
  const milliseconds = performance.now() - start;
  return { result, milliseconds, ...(await stores.takeCounts()) };
}

/** Also takes the CPU time that a process spends meanwhile. */
export async function metered<T>(stores: Stores, usage: Usage, work: () => Promise<T>): Promise<Metered<T>> {
  const before = usage.cpuMilliseconds();
  const sample = await timed(stores, work);
  return { ...sample, cpu: usage.cpuMilliseconds() - before };
}

async function warmUpAndCheck(arena: Arena, name: ContenderName, query: Query, expected: Expectation): Promise<void> {
  try {
    const answer = await contenders[name](arena, query);
    assertAnswer({ columns: expected.columns, rows: await answer() }, expected);
  } catch (cause) {
    throw new Error(`"${name}" did not give the right answer to "${query.name}".`, { cause });
  }
}

export function median<T extends Sample>(samples: readonly T[]): T {
  return samples.toSorted((a, b) => a.milliseconds - b.milliseconds)[Math.floor(samples.length / 2)] as T;
}
