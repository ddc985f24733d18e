import { assertAnswer, type Expectation } from '../test/differential/compare.js';
import type { Counts } from '../test/support/relay.js';
import type { Query } from './baselines.js';
import { type Arena, type ContenderName, contenders } from './contenders.js';
import type { Stores } from './stores.js';

export interface Sample extends Counts {
  readonly milliseconds: number;
}

export interface Trial {
  readonly arena: Arena;
  readonly stores: Stores;
  readonly names: readonly ContenderName[];
  readonly runs: number;
}

/** Each contender's median run. They take turns, so that a change in the machine's load falls on all alike. */
export async function measure(trial: Trial, query: Query, expected: Expectation): Promise<Map<ContenderName, Sample>> {
  for (const name of trial.names) await warmUpAndCheck(trial.arena, name, query, expected);
  const samples = new Map(trial.names.map((name) => [name, [] as Sample[]]));
  for (let run = 0; run < trial.runs; run++) {
    for (const [name, taken] of samples) {
      await trial.stores.takeCounts();
      const start = performance.now();
      await contenders[name](trial.arena, query);
      const milliseconds = performance.now() - start;
      taken.push({ milliseconds, ...(await trial.stores.takeCounts()) });
    }
  }
  return new Map([...samples].map(([name, taken]) => [name, median(taken)]));
}

async function warmUpAndCheck(arena: Arena, name: ContenderName, query: Query, expected: Expectation): Promise<void> {
  try {
    const answer = await contenders[name](arena, query);
    assertAnswer({ columns: expected.columns, rows: await answer() }, expected);
  } catch (cause) {
    throw new Error(`"${name}" did not give the right answer to "${query.name}".`, { cause });
  }
}

function median(samples: readonly Sample[]): Sample {
  return samples.toSorted((a, b) => a.milliseconds - b.milliseconds)[Math.floor(samples.length / 2)] as Sample;
}
