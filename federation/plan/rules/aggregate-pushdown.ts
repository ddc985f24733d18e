import type { GroupKey, Measure } from '../../../catalog/read.js';
import type { Column } from '../../../catalog/table.js';
import { call, inputColumn, integerConstant, substitute } from '../../postgres/plan/builders.js';
import { columnsWithin, type Expression, type ExpressionOf, has, withTrait } from '../../postgres/plan/expressions.js';
import { isKind, type NodeOf, type PlanNode } from '../../postgres/plan/nodes.js';
import { isInteger, types } from '../../postgres/plan/types.js';
import { columnOf, columnsIn, fieldOf, truncationOf } from '../analysis/fields.js';
import { type Groups, overGroups } from '../analysis/measures.js';
import type { PushedAggregate } from '../choices.js';
import { isScan, outputColumn, type PlanTree, type Scan, standsAlone, throughOutputs } from '../plan-tree.js';
import type { Rule } from '../rule.js';

/**
 * Finds the aggregates over one table of which a store can do the bulk. Postgres adds the store's groups up again, so
 * those may be finer than the statement's: by `country` for `GROUP BY upper(country)` or `count(DISTINCT country)`.
 *
 * Cost-based choice follows. Whether a store's answer is exact shows only when it comes, so the plan is edited later,
 * by aggregate substitution.
 */
export const aggregatePushdown: Rule = {
  name: 'aggregate pushdown',
  apply({ tree, answered, slices, provisional, settings, isPlannedAnew }) {
    if (answered || isPlannedAnew || !settings.pushdown) return undefined;
    const aggregates = tree.nodes
      .flatMap((node) => (isKind(node, 'aggregate', 'unique') && pushed(node, tree, settings.timeZone)) || [])
      // Rows cannot follow groups in a feed, as they would have to if a provisional read were outdated.
      .filter(({ scan }) => !slices.has(scan.table.device) && !provisional?.scans.has(scan));
    return { aggregates };
  },
};

type Grouping = NodeOf<'aggregate' | 'unique'>;

/** The nodes from the aggregate's input down to the scan, if all of them just pass rows on. */
function chainUnder({ inputs: [input, ...others] }: PlanNode): PlanNode[] | undefined {
  if (!input || others.length > 0 || input.subqueries.length > 0) return undefined;
  if (isScan(input)) return [input];
  const rest = input.conditions.length === 0 && isKind(input, 'sort', 'result', 'append') && chainUnder(input);
  return rest ? [input, ...rest] : undefined;
}

/** The keys by which rows must be told apart for the expression to have one value in each group. */
function keysFor(expression: Expression, scan: Scan, timeZone: string): GroupKey[] {
  const truncation = truncationOf(expression, scan);
  if (truncation) {
    const { column, unit } = truncation;
    return [{ column, truncate: { unit, timeZone: truncation.timeZone ?? timeZone } }];
  }
  if (['call', 'text cast', 'relabel'].includes(expression.kind))
    return expression.args.flatMap((argument) => keysFor(argument, scan, timeZone));
  return columnsIn(expression, scan).map((part) => ({ column: part.name }));
}

function distinct<T>(items: readonly T[]): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];
}

/** What a node shows besides its aggregates: its keys, and columns that depend on them or, as in DISTINCT ON, do not. */
function shownColumns({ groupColumns, outputs, conditions }: Grouping, input: PlanNode): Expression[] {
  const own = [...outputs, ...conditions].map((expression) =>
    substitute(expression, ({ kind }) => (kind === 'aggregate' ? integerConstant(0) : undefined)),
  );
  return [...groupColumns.map((column) => outputColumn(input, column)), ...columnsWithin(own)];
}

/** The node's outputs and HAVING over groups, unless one of its aggregates needs the rows themselves. */
function restated(node: Grouping, groups: Groups): Pick<PushedAggregate, 'outputs' | 'conditions'> | undefined {
  const aggregates = withTrait([...node.outputs, ...node.conditions], 'aggregate') as ExpressionOf<'aggregate'>[];
  const replacements = new Map<Expression, Expression | undefined>(
    aggregates.map((aggregate) => [aggregate, overGroups(aggregate, groups)]),
  );
  if ([...replacements.values()].includes(undefined)) return undefined;
  const restate = (expression: Expression): Expression => substitute(expression, (part) => replacements.get(part));
  return { outputs: node.outputs.map(restate), conditions: node.conditions.map(restate) };
}

/** The column whose values the expression has. A widening cast changes no integer, whereas a real gains digits. */
function measuredColumn(expression: Expression, scan: Scan): Column | undefined {
  const field = fieldOf(expression, scan);
  const isWidened = field && isInteger(field.type) && field.path.length === 0;
  return isWidened ? columnsIn(expression, scan)[0] : columnOf(expression, scan);
}

function pushed(node: Grouping, tree: PlanTree, timeZone: string): PushedAggregate | undefined {
  const chain = chainUnder(node) ?? [];
  const [input, scan] = [chain[0], chain.at(-1)];
  if (!input || !scan || !isScan(scan) || !chain.every((link) => standsAlone(link.expressions, tree))) return undefined;
  if (node.kind === 'aggregate' && (node.hasGroupingSets || node.isSplit)) return undefined;
  const atScan = (expression: Expression): Expression | undefined =>
    chain.reduce<Expression | undefined>((upper, link) => upper && throughOutputs(link, [upper])?.[0], expression);

  const kept = shownColumns(node, input);
  const measures: Measure[] = [];
  const measure = (wanted: Measure): Expression => {
    const known = measures.findIndex((other) => JSON.stringify(other) === JSON.stringify(wanted));
    const place = known < 0 ? measures.push(wanted) - 1 : known;
    return call('jsonElementText', inputColumn(input.outputs.length + 1, types.jsonb), integerConstant(place));
  };
  const results = restated(node, {
    measure,
    keep: (expression) => kept.push(expression),
    columnOf(expression) {
      const scanned = atScan(expression);
      return scanned && measuredColumn(scanned, scan);
    },
  });

  const keys = kept.map(atScan);
  if (!results || !keys.every((key) => key !== undefined) || !standsAlone(keys, tree)) return undefined;
  const groups = distinct(keys.flatMap((key) => keysFor(key, scan, timeZone)));
  // The feed has one place for each column, so it cannot hold both the day and the month of one.
  if (new Set(groups.map(({ column }) => column)).size < groups.length) return undefined;
  // Without keys the store answers with a row even for no records, and only the count tells that it stands for none.
  if (groups.length === 0) measure({ kind: 'rows' });
  const onePerGroup =
    node.kind === 'aggregate' &&
    node.conditions.length === 0 &&
    !has(node.expressions, 'aggregate') &&
    keys.every((key) => columnOf(key, scan)) &&
    groups.length === node.groupColumns.length;
  return { node, chain, scan, groups, measures, onePerGroup, ...results };
}
