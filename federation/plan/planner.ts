import { setImmediate } from 'node:timers/promises';
import { type Expression, fingerprint } from '../postgres/plan/expressions.js';
import type { Plan } from '../postgres/plan/statement.js';
import type { Reference } from './choices.js';
import type { PlanTree, Scan } from './plan-tree.js';
import type { AnsweredAggregate, Facts, PlanEdit, Planning, Question, Rule } from './rule.js';
import { aggregatePushdown } from './rules/aggregate-pushdown.js';
import { aggregateSubstitution } from './rules/aggregate-substitution.js';
import { bindJoin } from './rules/bind-join.js';
import { bulkInsert, type ForBulkInsert } from './rules/bulk-insert.js';
import { cardinalityFeedback } from './rules/cardinality-feedback.js';
import { conflictProbe, type ForConflictProbe } from './rules/conflict-probe.js';
import { constantFolding } from './rules/constant-folding.js';
import { costBasedChoice } from './rules/cost-based-choice.js';
import { limitPushdown } from './rules/limit-pushdown.js';
import { type ForMemberGuards, memberChecks, memberGuards } from './rules/member-checks.js';
import { type ForMisfitChecks, misfitChecks } from './rules/misfit-checks.js';
import { nearestNeighbourPushdown } from './rules/nearest-neighbour-pushdown.js';
import { type ForPackedRows, packedRows } from './rules/packed-rows.js';
import { predicatePushdown } from './rules/predicate-pushdown.js';
import { projectionPushdown } from './rules/projection-pushdown.js';
import { type ForRowMarks, rowMarks } from './rules/row-marks.js';
import { settingDependence } from './rules/setting-dependence.js';
import { slicePushdown } from './rules/slice-pushdown.js';

/** The planner: every optimisation, and every edit of a plan, in the order in which they are applied. */

/**
 * From Postgres's plan to the reads that it needs. One more rule, "stage tables" in `staging/choose.ts`, needs the sizes
 * of the feeds, and so is applied once they are filled.
 */
export const rules: readonly Rule[] = [
  aggregateSubstitution,
  slicePushdown,
  settingDependence,
  constantFolding,
  memberChecks,
  predicatePushdown,
  projectionPushdown,
  bindJoin,
  limitPushdown,
  nearestNeighbourPushdown,
  aggregatePushdown,
  costBasedChoice,
  cardinalityFeedback,
];

/** The edits of a plan on its way to Postgres, which may have planned the statement anew since the rules saw it. */
export const planEdits: readonly PlanEdit<WantedEdits>[] = [
  bulkInsert,
  conflictProbe,
  memberGuards,
  packedRows,
  rowMarks,
  misfitChecks,
];

/** Each edit is asked for by one member, which holds what that edit needs to know. */
export type WantedEdits = ForBulkInsert &
  ForConflictProbe &
  ForMemberGuards &
  ForPackedRows &
  ForRowMarks &
  ForMisfitChecks;

/** Undefined if no edit changes the plan. */
export function editPlan(plan: Plan, wanted: Partial<WantedEdits>): Plan | undefined {
  let edited: Plan | undefined;
  for (const edit of planEdits) edited = edit.apply(edited ?? plan, wanted) ?? edited;
  return edited;
}

/** Answers the rules' questions. Neither function rejects: without an answer, a plan is only less well informed. */
export interface Oracle {
  /** Postgres's text for each expression, or undefined if one of them fails. */
  evaluate(expressions: readonly Expression[], plan: Plan): Promise<readonly (string | null)[] | undefined>;
  /** How many records match the reference's conditions. */
  count(reference: Reference): Promise<number | undefined>;
}

export interface ChosenReads extends Planning {
  /** Chooses the remaining reads, once the stores have answered or declined the pushed aggregates. */
  replan(answered: readonly AnsweredAggregate[]): Promise<ChosenReads>;
}

async function answer(question: Question, { tree, values }: Planning, oracle: Oracle): Promise<Partial<Planning>> {
  if (question.kind === 'values') {
    const texts = await oracle.evaluate(question.expressions, tree.plan);
    const folded = question.expressions.map((expression, at) => [fingerprint(expression), texts?.[at]] as const);
    return { values: new Map([...values, ...folded]) };
  }
  const counts = new Map<Scan, number>();
  const counting = question.references.map(async (reference) => {
    const count = await oracle.count(reference);
    if (count !== undefined) counts.set(reference.scans[0] as Scan, count);
  });
  await Promise.all(counting);
  return { counts };
}

const nothing = new Map<never, never>();
/** Planning a list of 100,000 keys takes a while, so other connections get a turn between the rules. */
export const longestTurnMs = 20;

/** `before` is the first round of planning, if this is the second. */
export async function chooseReads(
  tree: PlanTree,
  facts: Facts,
  oracle: Oracle,
  before?: Planning,
): Promise<ChosenReads> {
  const planning: ChosenReads = {
    tree,
    isEdited: before?.isEdited ?? false,
    answered: before?.answered,
    slices: before?.slices ?? nothing,
    provisional: undefined,
    values: before?.values ?? nothing,
    extra: before?.extra,
    references: [],
    joins: [],
    limits: [],
    aggregates: [],
    counts: nothing,
    choices: [],
    replan: (answered) => chooseReads(planning.tree, facts, oracle, { ...planning, answered }),
  };
  let turnEnds = performance.now() + longestTurnMs;
  for (const rule of rules) {
    if (performance.now() > turnEnds) {
      await setImmediate();
      turnEnds = performance.now() + longestTurnMs;
    }
    const question = rule.ask?.(planning, facts);
    if (question) Object.assign(planning, await answer(question, planning, oracle));
    Object.assign(planning, rule.apply?.(planning, facts));
  }
  return planning;
}
