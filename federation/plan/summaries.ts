import type { GroupKey, Measure, TimeUnit } from '../../catalog/source.js';
import type { Column } from '../../catalog/table.js';
import { constantValues } from './constants.js';
import {
  argumentsOf,
  call,
  castThroughText,
  functionName,
  integerConstant,
  outerInput,
  standsAlone,
  targetEntry,
  targetList,
  typeIdOf,
  variable,
} from './expressions.js';
import { columnOf, columnsIn } from './fields.js';
import {
  findTagged,
  type Item,
  makeNode,
  type Node,
  nodeOf,
  nodesOf,
  numberOf,
  numbersOf,
  replaceNodes,
  withFields,
} from './nodes.js';
import { isScan, outputVariable, type PlanTree, type Scan, type Step, throughOutputs } from './plan-tree.js';
import { isInteger, ordersByBytes, typeIds } from './types.js';

/**
 * Lets a store do the bulk of an aggregate. The feed then has one row for each of the store's groups, with the group's
 * keys in their own columns and its measures as a JSON list in the filler column. Postgres adds those up again, so the
 * store may group more finely than the statement: by `country` for `GROUP BY upper(country)` or `count(DISTINCT country)`.
 */
export interface Summary {
  readonly scan: Scan;
  readonly groups: readonly GroupKey[];
  readonly measures: readonly Measure[];
  /** The aggregating node, and the one to run in its place over the summary's feed. */
  readonly original: Node;
  readonly replacement: Node;
}

const timeUnits: readonly string[] = [
  'second',
  'minute',
  'hour',
  'day',
  'week',
  'month',
  'quarter',
  'year',
] satisfies TimeUnit[];
const functionIds = { sumOfNumerics: 2114, numericDivide: 1727, floatDivide: 217, jsonElementText: 3216 } as const;
const internalTypeId = 2281;

/** The steps from the aggregate's input down to the scan, if all of them just pass rows on. */
function chainUnder(step: Step): Step[] | undefined {
  const [input, ...others] = step.inputs;
  if (!input || others.length > 0 || input.subplans.length > 0) return undefined;
  if (isScan(input)) return [input];
  const rest = ['SORT', 'APPEND', 'MERGEAPPEND'].includes(input.node.tag) ? chainUnder(input) : undefined;
  return rest && [input, ...rest];
}

/** The keys by which rows must be told apart for the expression to have one value in each group. */
function keysFor(expression: Node, scan: Scan, tree: PlanTree, timeZone: string): GroupKey[] {
  const name = functionName(expression, tree.builtins);
  const args = argumentsOf(expression);
  const [instant, unit, zone] =
    name === 'date_trunc' ? [args[1], args[0], args[2]] : [name === 'date' ? args[0] : undefined];
  const column = instant && columnOf(instant, scan);
  if (column?.type === 'timestamptz' && !column.array) {
    const unitName = unit ? constantValues(unit)?.[0]?.toLowerCase() : 'day';
    const zoneName = zone ? constantValues(zone)?.[0] : timeZone;
    if (unitName && zoneName && timeUnits.includes(unitName)) {
      return [{ column: column.name, truncate: { unit: unitName as TimeUnit, timeZone: zoneName } }];
    }
  }
  if (['FUNCEXPR', 'OPEXPR', 'COERCEVIAIO', 'RELABELTYPE'].includes(expression.tag)) {
    return args.flatMap((argument) => keysFor(argument, scan, tree, timeZone));
  }
  return columnsIn(expression, scan).map((part) => ({ column: part.name }));
}

function total(part: Node, original: Node): Node {
  return withFields(original, {
    aggfnoid: functionIds.sumOfNumerics,
    aggtype: typeIds.numeric,
    aggcollid: 0,
    inputcollid: 0,
    aggtranstype: internalTypeId,
    aggargtypes: ['o', String(typeIds.numeric)],
    args: targetList([castThroughText(part, typeIds.numeric)]),
    aggstar: false,
  });
}

/** An aggregate over rows as one over groups, given the text of each measure. */
function overGroups(
  aggregate: Node,
  name: string,
  column: Column | undefined,
  measure: (wanted: Measure) => Node,
): Node | undefined {
  const resultType = typeIdOf(aggregate);
  const sum = (wanted: Measure): Node => total(measure(wanted), aggregate);
  if (name === 'count') {
    const count = castThroughText(sum(column ? { kind: 'count', column: column.name } : { kind: 'rows' }), resultType);
    return makeNode('COALESCEEXPR', {
      coalescetype: resultType,
      coalescecollid: 0,
      args: [count, integerConstant('bigint', 0)],
      location: -1,
    });
  }
  if (!column || column.array) return undefined;
  if (name === 'min' || name === 'max') {
    const extreme = castThroughText(measure({ kind: name, column: column.name }), resultType);
    return ordersByBytes(numberOf(aggregate, 'inputcollid'))
      ? withFields(aggregate, { args: targetList([extreme]) })
      : undefined;
  }
  if ((name !== 'sum' && name !== 'avg') || !(isInteger(column.type) || column.type === 'double precision'))
    return undefined;
  const added = castThroughText(sum({ kind: 'sum', column: column.name }), resultType);
  if (name === 'sum') return added;
  const divide = resultType === typeIds.numeric ? functionIds.numericDivide : functionIds.floatDivide;
  return call(divide, resultType, [added, castThroughText(sum({ kind: 'count', column: column.name }), resultType)]);
}

/** The chain without the scan's conditions and the parent table, and with the measures as one more output. */
function overSummary([step, ...rest]: readonly Step[], measured: boolean): Node {
  const { node } = step as Step;
  const outputs = nodesOf(node, 'targetlist');
  const withOutput = (measures: Node): Item =>
    measured ? [...outputs, targetEntry(measures, outputs.length + 1)] : outputs;
  if (step && isScan(step)) {
    const filler = variable(numberOf(node, 'scanrelid'), step.table.source.table.columns.length + 1, typeIds.text);
    return withFields(node, {
      targetlist: withOutput(castThroughText(filler, typeIds.jsonb)),
      qual: null,
      fdw_private: null,
    });
  }
  const input = overSummary(rest, measured);
  if (node.tag !== 'SORT') return input;
  return withFields(node, {
    targetlist: withOutput(variable(outerInput, outputs.length + 1, typeIds.jsonb)),
    lefttree: input,
  });
}

function summaryOf(step: Step, tree: PlanTree, timeZone: string): Summary | undefined {
  const { node } = step;
  const chain = chainUnder(step);
  const [input, scan] = [chain?.[0], chain?.at(-1)];
  if (
    !chain ||
    !input ||
    !scan ||
    !isScan(scan) ||
    node.fields.groupingSets ||
    !standsAlone(scan.expressions, tree.builtins)
  )
    return undefined;
  const atScan = (expression: Node): Node | undefined =>
    chain.reduce<Node | undefined>((upper, link) => upper && throughOutputs(link, [upper])?.[0], expression);

  const measures: Measure[] = [];
  const measuresColumn = variable(outerInput, nodesOf(input.node, 'targetlist').length + 1, typeIds.jsonb);
  const measure = (wanted: Measure): Node => {
    const known = measures.findIndex((other) => JSON.stringify(other) === JSON.stringify(wanted));
    const index = known < 0 ? measures.push(wanted) - 1 : known;
    return call(functionIds.jsonElementText, typeIds.text, [measuresColumn, integerConstant('integer', index)]);
  };
  const kept = numbersOf(node, node.tag === 'UNIQUE' ? 'uniqColIdx' : 'grpColIdx').map((column) =>
    outputVariable(input, column),
  );
  const replaced = new Map<Node, Node>();
  const ownFields = [node.fields.targetlist ?? null, node.fields.qual ?? null];
  for (const aggregate of findTagged(ownFields, 'AGGREF')) {
    const args = nodesOf(aggregate, 'args').map((entry) => nodeOf(entry, 'expr') as Node);
    kept.push(...[nodeOf(aggregate, 'aggfilter') ?? [], aggregate.fields.aggdistinct ? args : []].flat());
    if (aggregate.fields.aggdistinct) continue;
    const argument = args[0] && atScan(args[0]);
    const column = argument && columnOf(argument, scan);
    const countsRows = args.length === 0 || (argument?.tag === 'CONST' && argument.fields.constisnull === 'false');
    const name = functionName(aggregate, tree.builtins) ?? '';
    const replacement =
      (column || countsRows) && !aggregate.fields.aggorder && overGroups(aggregate, name, column, measure);
    if (!replacement) return undefined;
    replaced.set(aggregate, replacement);
  }
  // Besides its aggregates, a node may show columns that depend on the primary key, or on nothing as in DISTINCT ON.
  kept.push(
    ...findTagged(
      replaceNodes(ownFields, (part) => (part.tag === 'AGGREF' ? integerConstant('integer', 0) : undefined)),
      'VAR',
    ),
  );

  const keptAtScan = kept.map(atScan);
  if (!keptAtScan.every((expression) => expression && standsAlone(expression, tree.builtins))) return undefined;
  const keys = (keptAtScan as Node[]).flatMap((expression) => keysFor(expression, scan, tree, timeZone));
  const groups = [...new Map(keys.map((key) => [JSON.stringify(key), key])).values()];
  if (new Set(groups.map(({ column }) => column)).size < groups.length) return undefined;

  let aggregates = 0;
  const renumbered = (part: Node): Node | undefined =>
    part.tag === 'AGGREF' ? withFields(part, { aggno: aggregates, aggtransno: aggregates++ }) : undefined;
  const [targetlist = null, qual = null] = replaceNodes(
    replaceNodes(ownFields, (part) => replaced.get(part)),
    renumbered,
  );
  const replacement = withFields(node, { targetlist, qual, lefttree: overSummary(chain, measures.length > 0) });
  // Without keys the store answers with a row even for no records, and only this tells that it stands for none.
  if (groups.length === 0) measure({ kind: 'rows' });
  return { scan, groups, measures, original: node, replacement };
}

export function summaries(tree: PlanTree, timeZone: string): Summary[] {
  return tree.steps
    .filter((step) => ['AGG', 'GROUP', 'UNIQUE'].includes(step.node.tag))
    .flatMap((step) => summaryOf(step, tree, timeZone) ?? []);
}
