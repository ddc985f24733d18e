import type { ReadChoice } from '../plan/choices.js';
import { fetchPlan } from '../plan/fetch-plan.js';
import type { ChosenReads } from '../plan/planner.js';
import { readAggregates } from './aggregate-read.js';
import { FullRead } from './full-read.js';
import { LimitRead } from './limit-read.js';
import { LookupRead } from './lookup-read.js';
import { preflight } from './preflight.js';
import { markProvisional } from './provisional.js';
import type { FetchScope } from './scope.js';
import type { ReadReport, TableRead } from './table-read.js';
import { Tally } from './tally.js';

/** Runs the reads that planning chose, until Postgres can run the statement on their feeds. */

export interface Fetched {
  /** The plan that Postgres must run, unless it is free to plan again with the feeds' sizes. */
  readonly plan: string | undefined;
  readonly reports: readonly ReadReport[];
}

const readers = { all: FullRead, limit: LimitRead, lookup: LookupRead };

/** The reads that `fetchReads` would start. */
export function previewReads(chosen: ChosenReads): ReadReport[] {
  return fetchPlan(chosen).reads.map(({ choice, suppliers }) => ({
    choice,
    keysFrom: suppliers.flatMap((supplier) => supplier.reads),
    tally: new Tally(),
    rows: 0,
  }));
}

export async function fetchReads(chosen: ChosenReads, scope: FetchScope): Promise<Fetched> {
  // Whether a pushed aggregate is exact shows only in the store's answer, so the rest is planned once that is known.
  const tried = await readAggregates(
    chosen.choices.filter((choice) => choice.kind === 'aggregate'),
    scope,
  );
  const final = tried.length === 0 ? chosen : await chosen.replan(tried.filter(({ isExact }) => isExact));
  const { tree, choices } = final;
  const plan = fetchPlan(final);
  // A streamed read that a cursor, a LIMIT or an EXISTS may cut short is stopped when it has spent its budget.
  const mayStop = scope.fetchSize !== undefined || plan.mayStopEarly;
  await Promise.all(plan.reads.map(({ choice, streamed }) => preflight(choice, streamed && mayStop, scope)));
  for (const { reference } of choices) scope.plannedFeed(reference.table, reference.columns);
  // A table that the plan scans but no row can match gets an empty feed.
  for (const { table } of tree.scans) scope.plannedFeed(table, []);

  const reads = new Map<ReadChoice, TableRead>();
  for (const scheduled of plan.reads) {
    const { choice } = scheduled;
    if (choice.kind === 'aggregate') throw new Error('an aggregate was planned after the aggregates were read');
    reads.set(choice, new readers[choice.kind](scheduled, scope, reads));
  }
  await Promise.all(Array.from(reads.values(), (read) => read.complete([])));
  markProvisional(plan.reads, scope);
  return { plan: plan.plan, reports: [...tried, ...reads.values()] };
}
