import type { ReadChoice } from '../plan/choices.js';
import { type FetchPlan, fetchPlan } from '../plan/fetch-plan.js';
import type { ChosenReads } from '../plan/planner.js';
import { admit } from './admission.js';
import { fillSummaries } from './fill-summaries.js';
import { Reading, type ReadReport } from './reading.js';
import type { Run } from './run.js';
import { Tally } from './tally.js';

/** Runs the reads that planning chose, until Postgres can run the statement on their feeds. */

export interface Fetched {
  /** The plan that Postgres must run, unless it is free to plan again with the feeds' sizes. */
  readonly plan: string | undefined;
  readonly reports: readonly ReadReport[];
}

/** The reads that `fetchReads` would start. */
export function previewReads(chosen: ChosenReads): ReadReport[] {
  return fetchPlan(chosen).reads.map(({ choice, suppliers }) => ({
    choice,
    keysFrom: suppliers.flatMap((supplier) => supplier.reads),
    tally: new Tally(),
    rows: 0,
  }));
}

export async function fetchReads(chosen: ChosenReads, run: Run, fetchSize: number | undefined): Promise<Fetched> {
  // Whether a summary is exact shows only in the store's answer, so the rest is planned once that is known.
  const tried = await fillSummaries(
    chosen.choices.filter((choice) => choice.kind === 'aggregate'),
    run,
  );
  const final = tried.length === 0 ? chosen : await chosen.replan(tried.filter(({ isExact }) => isExact));
  const { tree, choices } = final;
  const plan = fetchPlan(final);
  // A streamed read that a cursor, a LIMIT or an EXISTS may cut short is stopped when it has spent its budget.
  const mayStop = fetchSize !== undefined || plan.mayStopEarly;
  await Promise.all(plan.reads.map(({ choice, streamed }) => admit(choice, streamed && mayStop, run)));
  for (const { reference } of choices) run.plannedFeed(reference.table, reference.columns);
  // A table that the plan scans but no row can match gets an empty feed.
  for (const { table } of tree.scans) run.plannedFeed(table, []);
  return { plan: plan.plan, reports: [...tried, ...(await startReads(plan, run, fetchSize))] };
}

async function startReads(plan: FetchPlan, run: Run, fetchSize: number | undefined): Promise<Reading[]> {
  const readings = new Map<ReadChoice, Reading>();
  const readingOf = (choice: ReadChoice): Reading => readings.get(choice) as Reading;
  for (const read of plan.reads) readings.set(read.choice, new Reading(read, run, readingOf, fetchSize));
  await Promise.all(Array.from(readings.values(), (reading) => reading.complete()));
  return [...readings.values()];
}
