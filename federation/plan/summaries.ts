import type { GroupKey, Measure } from '../../catalog/read.js';
import {
  argumentsOf,
  call,
  castThroughText,
  integerConstant,
  outerInput,
  standsAlone,
  targetEntry,
  variable,
} from './expressions.js';
import { columnOf, columnsIn, fieldOf, truncationOf } from './fields.js';
import { type Groups, overGroups } from './measures.js';
import {
  contains,
  findTagged,
  type Item,
  type Node,
  nodesOf,
  numberOf,
  numbersOf,
  replaceNodes,
  withFields,
} from './nodes.js';
import { isScan, outputVariable, type PlanTree, qualsOf, type Scan, type Step, throughOutputs } from './plan-tree.js';
import { fillerOf, isText } from './rows-apart.js';
import { isInteger, typeIds } from './types.js';

/**
 * Lets a store do the bulk of an aggregate. The feed then has one row for each of the store's groups, with the group's
 * keys in their own columns and its measures as a JSON list in the filler column. Postgres adds those up again, so the
 * store may group more finely than the statement: by `country` for `GROUP BY upper(country)` or `count(DISTINCT country)`.
 */
export interface Summary {
  readonly scan: Scan;
  readonly groups: readonly GroupKey[];
  readonly measures: readonly Measure[];
  /** Each of the store's groups gives the node exactly one row, as in a plain DISTINCT of columns. */
  readonly onePerGroup: boolean;
  /** The aggregating node, and the one to run in its place over the summary's feed. */
  readonly original: Node;
  readonly replacement: Node;
}

const jsonElementTextId = 3216;
const unsplit = '0';

/** The steps from the aggregate's input down to the scan, if all of them just pass rows on. */
function chainUnder(step: Step): Step[] | undefined {
  const [input, ...others] = step.inputs;
  if (!input || others.length > 0 || input.subplans.length > 0) return undefined;
  if (isScan(input)) return [input];
  if (qualsOf(input).length > 0) return undefined;
  const rest = ['SORT', 'RESULT', 'APPEND', 'MERGEAPPEND'].includes(input.node.tag) ? chainUnder(input) : undefined;
  return rest && [input, ...rest];
}

/** The keys by which rows must be told apart for the expression to have one value in each group. */
function keysFor(expression: Node, scan: Scan, tree: PlanTree, timeZone: string): GroupKey[] {
  const truncation = truncationOf(expression, scan, tree.builtins);
  if (truncation) {
    const { column, unit } = truncation;
    return [{ column, truncate: { unit, timeZone: truncation.timeZone ?? timeZone } }];
  }
  if (['FUNCEXPR', 'OPEXPR', 'COERCEVIAIO', 'RELABELTYPE'].includes(expression.tag)) {
    return argumentsOf(expression).flatMap((argument) => keysFor(argument, scan, tree, timeZone));
  }
  return columnsIn(expression, scan).map((part) => ({ column: part.name }));
}

/** The chain without the scan's conditions and the parent table, and with the measures as one more output. */
function overSummary([step, ...rest]: readonly Step[], measured: boolean): Node {
  const { node } = step as Step;
  const outputs = nodesOf(node, 'targetlist');
  const withOutput = (measures: Node): Item =>
    measured ? [...outputs, targetEntry(measures, outputs.length + 1)] : outputs;
  if (step && isScan(step)) {
    return withFields(node, {
      targetlist: withOutput(castThroughText(fillerOf(step), typeIds.jsonb)),
      qual: null,
      fdw_private: null,
    });
  }
  const input = overSummary(rest, measured);
  if (node.tag.endsWith('APPEND')) return input;
  return withFields(node, {
    targetlist: withOutput(variable(outerInput, nodesOf(input, 'targetlist').length, typeIds.jsonb)),
    lefttree: input,
  });
}

function distinct<T>(items: readonly T[]): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];
}

/** What a node shows besides its aggregates: its keys, and columns that depend on them or, as in DISTINCT ON, do not. */
function shownColumns(step: Step, input: Step): Node[] {
  const { node } = step;
  const keys = numbersOf(node, node.tag === 'UNIQUE' ? 'uniqColIdx' : 'grpColIdx');
  const own = replaceNodes([...nodesOf(node, 'targetlist'), ...nodesOf(node, 'qual')], (part) =>
    part.tag === 'AGGREF' ? integerConstant('integer', 0) : undefined,
  );
  return [...keys.map((column) => outputVariable(input, column)), ...findTagged(own, 'VAR')];
}

/** The node's outputs and HAVING over groups, unless one of its aggregates needs the rows themselves. */
function restated({ node }: Step, groups: Groups): Record<'targetlist' | 'qual', Item> | undefined {
  const own = [nodesOf(node, 'targetlist'), nodesOf(node, 'qual')];
  const replacements = new Map(
    findTagged(own, 'AGGREF').map((aggregate) => [aggregate, overGroups(aggregate, groups)]),
  );
  if ([...replacements.values()].includes(undefined)) return undefined;
  // Aggregates with one number share their state.
  let aggregates = 0;
  const renumbered = (part: Node): Node | undefined =>
    part.tag === 'AGGREF' ? withFields(part, { aggno: aggregates, aggtransno: aggregates++ }) : undefined;
  const [targetlist = null, qual = null] = replaceNodes(
    replaceNodes(own, (part) => replacements.get(part)),
    renumbered,
  );
  return { targetlist, qual };
}

function summaryOf(step: Step, tree: PlanTree, timeZone: string): Summary | undefined {
  const { node } = step;
  const { builtins } = tree;
  const chain = chainUnder(step) ?? [];
  const [input, scan] = [chain[0], chain.at(-1)];
  if (!input || !scan || !isScan(scan)) return undefined;
  if (!chain.every((link) => standsAlone(link.expressions, builtins))) return undefined;
  // The first half of an aggregate that Postgres splits around a join yields inner states, not results.
  const yieldsStates = (node.fields.aggsplit ?? unsplit) !== unsplit;
  if (node.fields.groupingSets || yieldsStates) return undefined;
  const atScan = (expression: Node): Node | undefined =>
    chain.reduce<Node | undefined>((upper, link) => upper && throughOutputs(link, [upper])?.[0], expression);

  const kept = shownColumns(step, input);
  const measures: Measure[] = [];
  const measuresColumn = variable(outerInput, nodesOf(input.node, 'targetlist').length + 1, typeIds.jsonb);
  const measure = (wanted: Measure): Node => {
    const known = measures.findIndex((other) => JSON.stringify(other) === JSON.stringify(wanted));
    const index = known < 0 ? measures.push(wanted) - 1 : known;
    return call(jsonElementTextId, typeIds.text, [measuresColumn, integerConstant('integer', index)]);
  };
  const fields = restated(step, {
    builtins,
    measure,
    keep: (expression) => kept.push(expression),
    columnOf(expression) {
      const scanned = atScan(expression);
      const field = scanned && fieldOf(scanned, scan, builtins);
      // A widening cast changes no integer, whereas a real gains digits.
      if (!field || !isInteger(field.type) || field.path.length > 0) return scanned && columnOf(scanned, scan);
      return columnsIn(scanned, scan)[0];
    },
  });

  const keptAtScan = kept.map(atScan);
  const isKey = (expression: Node | undefined): expression is Node => !!expression && standsAlone(expression, builtins);
  if (!fields || !keptAtScan.every(isKey)) return undefined;
  const groups = distinct(keptAtScan.flatMap((expression) => keysFor(expression, scan, tree, timeZone)));
  // The feed has one place for each column, so it cannot hold both the day and the month of one.
  if (new Set(groups.map(({ column }) => column)).size < groups.length) return undefined;

  const replacement = withFields(node, { ...fields, lefttree: overSummary(chain, measures.length > 0) });
  // Without keys the store answers with a row even for no records, and only this tells that it stands for none.
  if (groups.length === 0) measure({ kind: 'rows' });
  const onePerGroup =
    node.tag !== 'UNIQUE' &&
    qualsOf(step).length === 0 &&
    !contains(step.expressions, 'AGGREF') &&
    keptAtScan.every((key) => columnOf(key, scan)) &&
    groups.length === numberOf(node, 'numCols');
  return { scan, groups, measures, onePerGroup, original: node, replacement };
}

/** The replacement, reading only the rows whose list of measures ends with this tag. */
export function readingTag({ scan, replacement }: Summary, tag: string): Node {
  const measures = castThroughText(fillerOf(scan), typeIds.jsonb);
  const last = call(jsonElementTextId, typeIds.text, [measures, integerConstant('integer', -1)]);
  const qual = [isText(last, tag)];
  return replaceNodes(replacement, (node) => (node.tag === 'FOREIGNSCAN' ? withFields(node, { qual }) : undefined));
}

export function summaries(tree: PlanTree, timeZone: string): Summary[] {
  return tree.steps
    .filter((step) => ['AGG', 'GROUP', 'UNIQUE'].includes(step.node.tag))
    .flatMap((step) => summaryOf(step, tree, timeZone) ?? []);
}
