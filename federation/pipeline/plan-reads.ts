import { readableColumns } from '../../catalog/grants.js';
import type { Row } from '../../catalog/table.js';
import type { FetchScope } from '../fetch/scope.js';
import type { ReadChoice } from '../plan/choices.js';
import { chooseReads, totalCost } from '../plan/choose-reads.js';
import { printedValues, type Values } from '../plan/constants.js';
import { earlyStops } from '../plan/early-stops.js';
import { typeIdOf } from '../plan/expressions.js';
import { keyRoutes } from '../plan/key-routes.js';
import { type Node, replaceNodes, withFields, writeNode } from '../plan/nodes.js';
import { dependsOnRowOrder } from '../plan/origins.js';
import { projection, selectOf, withRows } from '../plan/plan-nodes.js';
import type { PlanTree, Scan, StoreTable } from '../plan/plan-tree.js';
import type { ChosenReads } from '../plan/planner.js';
import { filterOf, type Reference, referencesOf, wholeTable } from '../plan/references.js';
import { takeSlices } from '../plan/slices.js';
import { readingTag, summaries } from '../plan/summaries.js';
import { isFunctionTable } from '../plan/table-functions.js';
import { valueType } from '../plan/types.js';
import type { StatementTables } from './statement-tables.js';

/** Chooses the reads of a plan. These are the steps of planning that need Postgres or a store. */

/** A plan that costs less than this is not worth a round trip to improve. */
const worthCounting = 500;

/** With the values of `now() - interval '1 day'` and the like, which Postgres works out in one go. */
async function evaluatedReferences(tree: PlanTree, scope: FetchScope): Promise<Reference[][]> {
  const wanted = new Map<string, Node>();
  const references = referencesOf(tree, (expression) => void wanted.set(writeNode(expression), expression));
  if (wanted.size === 0 || !scope.settings.printsCanonically) return references;
  const plan = withFields(selectOf(projection([...wanted.values()], undefined), tree), { subplans: null });
  // An expression that fails is left to the statement, which may never reach it.
  const [row] = await scope.host.select(writeNode(plan), 1, []).catch((): Row[] => []);
  const texts = [...wanted.keys()];
  return referencesOf(tree, (expression): Values | undefined => {
    const type = valueType(typeIdOf(expression));
    return row && type && printedValues(type, row[texts.indexOf(writeNode(expression))] ?? null);
  });
}

async function countMatches(references: readonly Reference[], scope: FetchScope): Promise<Map<Scan, number>> {
  const counted = references.map(async ({ table: { source }, scans: [scan], conditions }) => {
    const filter = filterOf(conditions).filter(({ kind }) => kind !== 'opaque');
    if (!scan || !source.countRows || filter.length === 0) return [];
    // Without the count the plan is only less well informed.
    return source.countRows(filter, scope.context()).then(
      (count) => [[scan, count] as const],
      () => [],
    );
  });
  return new Map((await Promise.all(counted)).flat());
}

/** The table that a statement changes is staged with all its columns, and is never cut short. */
function staged(reference: Reference, target: StoreTable | undefined): Reference {
  if (reference.table !== target) return reference;
  return { ...reference, columns: target.source.table.columns.map(({ name }) => name), shared: true };
}

async function chooseOptions(
  tree: PlanTree,
  scope: FetchScope,
  summarize: boolean,
  target?: StoreTable,
): Promise<ReadChoice[]> {
  const { printsCanonically, timeZone, pushdown, consistentRead } = scope.settings;
  // A table function has no whole to read.
  const isPushed = (table: StoreTable): boolean => pushdown || isFunctionTable(table);
  const references = [
    ...(await evaluatedReferences(tree, scope))
      .filter(([first]) => first && isPushed(first.table))
      .map((group) => group.map((reference) => staged(reference, target))),
    ...[...new Set(tree.scans.map(({ table }) => table))]
      .filter((table) => !isPushed(table))
      .map((table) => [wholeTable(tree, table, readableColumns(scope.role, table.source.table))]),
  ];
  // Postgres plans a write anew once its rows are staged, and may then break ties another way.
  const everyRoute = keyRoutes(tree).filter(
    ({ scan, supply }) => isPushed(scan.table) && !(target && supply.some(dependsOnRowOrder)),
  );
  // Keys that Postgres works out come back as text, which such settings can round.
  const routes = everyRoute.filter(
    ({ types }) => printsCanonically || types.every(({ type }) => /text|numeric|int|uuid/.test(type)),
  );
  const facts = {
    tree,
    consistentRead,
    replans: target !== undefined,
    stops: earlyStops(tree).filter(({ scan }) => isPushed(scan.table)),
    summaries: summarize && pushdown ? summaries(tree, timeZone) : [],
    counts: new Map(),
  };
  const choices = chooseReads(references, routes, facts);
  if (routes.length === 0 || totalCost(choices) < worthCounting) return choices;
  const counts = await countMatches(references.flat(), scope);
  return counts.size === 0 ? choices : chooseReads(references, routes, { ...facts, counts });
}

/** `target` is the table that the statement changes. */
export async function planReads(
  statement: Node,
  tables: StatementTables,
  scope: FetchScope,
  target?: StoreTable,
): Promise<ChosenReads> {
  const whole = tables.treeOf(statement);
  const sliced = takeSlices(whole);
  const choose = async (tree: PlanTree, summarize: boolean, isEdited: boolean): Promise<ChosenReads> => ({
    tree,
    choices: await chooseOptions(tree, scope, summarize, target),
    isEdited,
    replan: (answered) => {
      const replacements = new Map(
        answered.map(({ choice: { aggregate }, tag, rows }) => [
          aggregate.original,
          withRows(readingTag(aggregate, tag), rows),
        ]),
      );
      const filled = new Set(answered.map(({ choice }) => choice.reference.table.device));
      const edited = replaceNodes(tree.statement, (node) => replacements.get(node));
      return choose(tables.treeOf(edited, filled, sliced?.tables), false, isEdited || filled.size > 0);
    },
  });
  return choose(
    sliced ? tables.treeOf(sliced.statement, new Set(), sliced.tables) : whole,
    !target,
    sliced !== undefined,
  );
}
