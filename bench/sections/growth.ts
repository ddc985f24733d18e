// The same work at its usual size and at ten times that, each on a fresh server.

import { withCleanup } from '../../sandbox/cleanup.js';
import type { Settings } from '../../sandbox/pgspan.js';
import { times } from '../../sandbox/random.js';
import { runOnWire } from '../../sandbox/reference/result.js';
import { customerIndex } from '../generated/tables.js';
import { growthWorkloads, type Job } from '../growth-workloads.js';
import { count, figure, table } from '../markdown.js';
import { type Metered, median, metered } from '../measure.js';
import { isChosen } from '../options.js';
import { startServer } from '../parties.js';
import { type Bench, progress, ratio, type Section, type Verdict } from '../section.js';
import { type Stores, startGeneratedStores } from '../stores.js';

interface Outcome extends Metered<void> {
  readonly megabytes: number;
}

export const growthSection: Section = async (bench) => {
  const { options } = bench;
  const pairs = growthWorkloads(options)
    .filter((workload) => isChosen(options, workload))
    .map(({ name, job }) => ({ name, usual: job(1), tenfold: job(10) }));
  const jobs = pairs.flatMap(({ usual, tenfold }) => [usual, tenfold]);
  const sizes = new Map(jobs.flatMap(({ index }) => (index ? [[index.name, index.documents]] : [])));
  progress('indexing');
  const stores = await startGeneratedStores(
    jobs.flatMap((job) => job.table ?? []),
    Object.fromEntries([...sizes].map(([name, documents]) => [name, customerIndex(options.seed, documents)])),
    bench,
  );

  const rows: string[][] = [];
  const verdicts: Verdict[] = [];
  for (const { name, usual, tenfold } of pairs) {
    progress(name);
    const small = await onFreshServer(usual, usual, options.runs, stores, bench);
    const large = await onFreshServer(usual, tenfold, 1, stores, bench);
    const both = (cell: (outcome: Outcome) => string, unit: string): string => `${cell(small)} → ${cell(large)}${unit}`;
    rows.push([
      name,
      both(({ records }) => count(records), ''),
      both(({ milliseconds }) => count(milliseconds), ' ms'),
      both(({ cpu, records }) => figure((cpu * 1000) / records), ' µs'),
      both(({ megabytes }) => count(megabytes), ' MB'),
    ]);
    verdicts.push(
      ratio(`${name}: time`, large.milliseconds, small.milliseconds, ['at most', 12]),
      ratio(`${name}: peak RSS`, large.megabytes, small.megabytes, ['at most', 1.25]),
    );
  }
  return { figures: table(['Work', 'Records', 'Time', 'CPU a record', 'Peak RSS'], rows), verdicts };
};

/** Both sizes warm up on the usual one, since a cold small run would flatter the ratio. */
async function onFreshServer(warmUp: Job, job: Job, runs: number, stores: Stores, bench: Bench): Promise<Outcome> {
  const samples: Outcome[] = [];
  await withCleanup(async (cleanup) => {
    const { connection, usage } = await startServer({}, stores, { ...bench, cleanup }, showing([warmUp, job]));
    for (const each of [warmUp, ...times(runs, () => job)]) {
      const { result, ...sample } = await metered(stores, usage, () => runOnWire(connection, 'simple', each.sql));
      if (samples.length === 1) each.check(result.rows);
      samples.push({ ...sample, result: undefined, megabytes: usage.peakMegabytes() });
    }
  });
  // The peak after as many statements at both sizes.
  return { ...median(samples.slice(1)), megabytes: (samples[1] as Outcome).megabytes };
}

/** The samples of other tables would add to the memory. */
function showing(jobs: readonly Job[]): Settings {
  const only = (shown: readonly { readonly name: string }[]): object => ({
    exclude: ['*'],
    tables: Object.fromEntries(shown.map(({ name }) => [name, {}])),
  });
  return {
    dynamodb: only(jobs.flatMap((job) => job.table ?? [])),
    opensearch: only(jobs.flatMap((job) => job.index ?? [])),
  };
}
