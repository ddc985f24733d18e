import { project, selectFromScan, selectOf } from '../postgres/plan/edits.js';
import type { Expression } from '../postgres/plan/expressions.js';
import { isKind, type PlanNode } from '../postgres/plan/nodes.js';
import { type Plan, writePlan } from '../postgres/plan/statement.js';
import { fieldOf } from './analysis/fields.js';
import { dependsOnRowOrder, type Origin, scansBehind } from './analysis/origins.js';
import type { ReadChoice } from './choices.js';
import { markOf, withRowMarks } from './edits/row-marks.js';
import { isScan, type PlanTree, type Scan, scansUnder, standsAlone } from './plan-tree.js';
import type { Planning } from './rule.js';
import { keysFollowSettings } from './rules/setting-dependence.js';
import { isFunctionTable } from './table-functions.js';

/** The chosen reads, spelled out to the point where running them takes no knowledge of plans. */

export interface ScheduledRead {
  readonly choice: ReadChoice;
  /** Nothing waits for its end, so it is read as Postgres asks for rows. */
  readonly streamed: boolean;
  /** What tells its rows from the others in the feed, if they must be kept apart. */
  readonly mark: string | undefined;
  /** For a lookup: where its keys come from. */
  readonly suppliers: readonly Supplier[];
  /** For a LIMIT that may fall short: a plan that gives the LIMIT's rows, and the other reads that it takes. */
  readonly trial: { readonly plan: string; readonly reads: readonly ReadChoice[] } | undefined;
  /** The settings that must keep their values for its rows to be all that Postgres needs. Mostly there are none. */
  readonly reliesOn: readonly string[];
  /** Whether it relies on them only through the reads that supply its keys. */
  readonly reliesThroughKeys: boolean;
}

export type Supplier = { readonly reads: readonly ReadChoice[] } & (
  | /** These columns of each row of one read. */ { readonly kind: 'columns'; readonly columns: readonly number[] }
  | /** A plan to run over each batch of one read's rows. */ { readonly kind: 'rows'; readonly plan: string }
  | /** A plan to run once the reads are in their feeds. */ { readonly kind: 'feeds'; readonly plan: string }
);

export interface FetchPlan {
  readonly reads: readonly ScheduledRead[];
  /** The plan that Postgres must run, unless it is free to plan again with the feeds' sizes. */
  readonly plan: string | undefined;
  /** Whether a LIMIT or a subquery may leave rows of a streamed read unread. */
  readonly mayStopEarly: boolean;
}

/** The scan's conditions that can be applied to its rows beforehand, to spare keys. */
function keyConditions(scan: Scan, tree: PlanTree): Expression[] {
  return scan.conditions.filter((condition) => standsAlone(condition, tree));
}

/** The key's columns, if each row that the read delivers is one that Postgres would take a key from. */
function keyColumns(origin: Origin & { kind: 'scan' }, supplier: ReadChoice, tree: PlanTree): number[] | undefined {
  const { reference, access } = supplier;
  const isSettled = (condition: Expression): boolean => {
    const predicate = reference.conditions.find(({ expression }) => expression === condition)?.predicate;
    return access.verdicts[predicate ? access.request.filter.indexOf(predicate) : -1]?.trust === 'exact';
  };
  const columns = origin.expressions.map((expression) => {
    const field = fieldOf(expression, origin.scan);
    // A real's shortest spelling is not that of the double it is compared as.
    return field && field.path.length === 0 && !field.array && field.type !== 'real'
      ? reference.columns.indexOf(field.column)
      : -1;
  });
  return !columns.includes(-1) && keyConditions(origin.scan, tree).every(isSettled) ? columns : undefined;
}

function streamedUnder(node: PlanNode): Scan[] {
  if (isScan(node)) return [node];
  if (node.kind === 'join') return node.method === 'nested loop' ? streamedUnder(node.inputs[0] as PlanNode) : [];
  const passesRows =
    node.kind === 'append'
      ? !node.isSorted
      : isKind(node, 'result', 'subquery scan', 'project set', 'limit', 'material');
  return passesRows ? node.inputs.flatMap(streamedUnder) : [];
}

/** The scans whose rows go straight to the client or to an EXISTS, so that they can be read as they are asked for. */
function streamedScans({ root, nodes, scans }: PlanTree): Set<Scan> {
  const tests = nodes
    .flatMap(({ subqueries }) => subqueries)
    .filter(({ call }) => call.form === 'exists' && call.argumentIds.length === 0);
  // The calls of a table function are read apart, into one feed, and a feed can wait for one read only.
  const hasFeedToItself = (scan: Scan): boolean =>
    !isFunctionTable(scan.table) || scans.every((other) => other === scan || other.table !== scan.table);
  return new Set([root, ...tests.map((test) => test.root)].flatMap(streamedUnder).filter(hasFeedToItself));
}

function originsOf(choice: ReadChoice): readonly Origin[] {
  return choice.kind === 'lookup' ? choice.join.supply : [];
}

/** Whether a change of a setting could make the read need other rows, even if those of the other reads stay. */
function followsSettings(choice: ReadChoice, planning: Planning): boolean {
  if (choice.kind === 'lookup' && keysFollowSettings(choice.join, planning)) return true;
  return choice.reference.scans.some((scan) => planning.provisional?.scans.has(scan));
}

/** The reads that leave out rows on account of a setting, and those that take keys from them. */
function provisionalReads(planning: Planning): ReadChoice[] {
  if (!planning.provisional) return [];
  const affected = new Set(planning.provisional.scans);
  return planning.choices.filter((choice) => {
    const suppliers = originsOf(choice).flatMap(scansBehind);
    if (!followsSettings(choice, planning) && !suppliers.some((scan) => affected.has(scan))) return false;
    for (const scan of choice.reference.scans) affected.add(scan);
    return choice.kind !== 'all' || choice.access.verdicts.some(({ trust }) => trust !== 'local');
  });
}

export function fetchPlan(planning: Planning): FetchPlan {
  const { choices, tree } = planning;
  const markedReads = choices.filter(markOf);
  const write = (plan: Plan): string => writePlan(withRowMarks(plan, markedReads));
  const readsOf = (scans: readonly Scan[]): ReadChoice[] =>
    choices.filter(({ reference }) => reference.scans.some((scan) => scans.includes(scan)));

  const supplierOf = (origin: Origin): Supplier[] => {
    const reads = readsOf(scansBehind(origin));
    const { expressions } = origin;
    if (origin.kind === 'subplan')
      return [{ kind: 'feeds', reads, plan: write(selectOf(project(expressions, origin.node), tree.plan)) }];
    if (!reads[0]) return [];
    const columns = keyColumns(origin, reads[0], tree);
    if (columns) return [{ kind: 'columns', reads, columns }];
    const keys = selectFromScan(origin.scan, expressions, keyConditions(origin.scan, tree), tree.plan);
    return [{ kind: 'rows', reads, plan: writePlan(keys) }];
  };

  const origins = choices.flatMap(originsOf);
  const tried = choices.flatMap((choice) => (choice.kind === 'limit' && !choice.certain ? [choice.limit.node] : []));
  const awaited = new Set([...origins.flatMap(scansBehind), ...tried.flatMap(scansUnder)]);
  const streamed = streamedScans(tree);
  const provisional = provisionalReads(planning);
  const reads = choices.map((choice) => ({
    choice,
    mark: markOf(choice),
    streamed:
      choice.kind === 'all' &&
      !choice.reference.shared &&
      choice.reference.scans.every((scan) => streamed.has(scan) && !awaited.has(scan)),
    suppliers: originsOf(choice).flatMap(supplierOf),
    trial:
      choice.kind === 'limit' && !choice.certain
        ? {
            plan: write(selectOf(project([], choice.limit.node), tree.plan)),
            reads: readsOf(scansUnder(choice.limit.node)).filter((other) => other !== choice),
          }
        : undefined,
    reliesOn: (provisional.includes(choice) && planning.provisional?.settings) || [],
    reliesThroughKeys: !followsSettings(choice, planning),
  }));
  // Another plan could break ties another way, and then need keys that were not looked up.
  const isFixed = planning.isEdited || markedReads.length > 0 || origins.some(dependsOnRowOrder);
  const mayStopEarly = tree.nodes.some(({ kind, subqueries }) => kind === 'limit' || subqueries.length > 0);
  return { reads, mayStopEarly, plan: isFixed ? write(tree.plan) : undefined };
}
