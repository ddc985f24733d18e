import type { ExplainedRead } from '../explain.js';
import { type Node, replaceNodes } from '../plan/nodes.js';
import type { Option } from '../plan/options.js';
import type { PlanTree } from '../plan/plan-tree.js';
import { type ReadPlan, spellOut } from '../plan/read-plan.js';
import { admit } from './admission.js';
import { fillSummaries } from './fill-summaries.js';
import { Reading, type ReadReport } from './reading.js';
import type { Run } from './run.js';
import { Tally } from './tally.js';

/** Runs the reads that planning chose, until Postgres can run the statement on their feeds. */

export interface ChosenReads {
  readonly tree: PlanTree;
  readonly options: readonly Option[];
  /** Set if the tree is no longer the one that Postgres would make of the statement. */
  readonly isEdited: boolean;
  /** Chooses the reads of an edited statement, but for the feeds of these devices, which are filled. */
  replan(statement: Node, filled: ReadonlySet<number>): Promise<ChosenReads>;
}

export interface Fetched {
  /** The plan that Postgres must run, unless it is free to plan again with the feeds' sizes. */
  readonly plan: string | undefined;
  readonly reports: readonly ReadReport[];
}

/** The reads that `fetchReads` would start. */
export function previewReads({ options, tree }: ChosenReads): ExplainedRead[] {
  return spellOut(options, tree, false).reads.map(({ option, suppliers }) => ({
    option,
    keysFrom: suppliers.flatMap((supplier) => supplier.reads),
    tally: new Tally(),
    rows: 0,
  }));
}

export async function fetchReads(chosen: ChosenReads, run: Run, fetchSize: number | undefined): Promise<Fetched> {
  // Whether a summary is exact shows only in the store's answer, so the rest is planned once that is known.
  const tried = await fillSummaries(
    chosen.options.filter((option) => option.kind === 'summary'),
    run,
  );
  const made = tried.filter(({ replacement }) => replacement);
  const replacements = new Map(made.map(({ option, replacement }) => [option.summary.original, replacement]));
  const { tree, options, isEdited } =
    tried.length === 0
      ? chosen
      : await chosen.replan(
          replaceNodes(chosen.tree.statement, (node) => replacements.get(node)),
          new Set(made.map(({ option }) => option.reference.table.device)),
        );

  const plan = spellOut(options, tree, isEdited);
  // A streamed read that a cursor, a LIMIT or an EXISTS may cut short is stopped when it has spent its budget.
  const mayStop =
    fetchSize !== undefined || tree.steps.some(({ node, subplans }) => node.tag === 'LIMIT' || subplans.length > 0);
  await Promise.all(plan.reads.map(({ option, streamed }) => admit(option, streamed && mayStop, run)));
  for (const { reference } of options) run.plannedFeed(reference.table, reference.columns);
  // A table that the plan scans but no row can match gets an empty feed.
  for (const { table } of tree.scans) run.plannedFeed(table, []);
  return { plan: plan.plan, reports: [...tried, ...(await startReads(plan, run, fetchSize))] };
}

async function startReads(plan: ReadPlan, run: Run, fetchSize: number | undefined): Promise<Reading[]> {
  const readings = new Map<Option, Reading>();
  const readingOf = (option: Option): Reading => readings.get(option) as Reading;
  for (const read of plan.reads) readings.set(read.option, new Reading(read, run, readingOf, fetchSize));
  await Promise.all(Array.from(readings.values(), (reading) => reading.complete()));
  return [...readings.values()];
}
