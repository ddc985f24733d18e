import type { Builtins } from '../builtins.js';
import {
  argumentsOf,
  innerInput,
  isRepeatable,
  isRowwise,
  outerInput,
  targetList,
  typeIdOf,
  variable,
} from '../expressions.js';
import { type Equality, equalitiesIn, JoinType } from '../joins.js';
import { contains, type Item, type Node, nodesOf, numberOf, replaceNodes, withFields, writeNode } from '../nodes.js';
import { canRunAlone } from '../origins.js';
import { noParameters, planNode, projection } from '../plan-nodes.js';
import { isScan, type PlanTree, qualsOf, type Step } from '../plan-tree.js';
import { remembered } from '../remembered.js';
import { clauseFields, commuted, hashOf } from './hash-nodes.js';

const filteringSteps = ['CTESCAN', 'SUBQUERYSCAN', 'AGG', 'GROUP'];

/** The equality as a hash clause, if it has a value of the outer query on its left and one of the row on its right. */
function hashClause({ left, right, qual, anyElement }: Equality, builtins: Builtins): Node | undefined {
  const probes = contains(left, 'PARAM') && !contains(left, 'VAR');
  const isStored = contains(right, 'VAR') && !contains(right, 'PARAM');
  if (anyElement || !probes || !isStored || !isRowwise(qual) || !isRepeatable(qual, builtins)) return undefined;
  const clause = argumentsOf(qual)[0] === left ? qual : commuted(qual, builtins);
  return clause && builtins.operators[numberOf(clause, 'opno')]?.hashable ? clause : undefined;
}

/** Whether it filters the same rows each time, and they come to an end. */
function filtersFixedRows(step: Step, tree: PlanTree): boolean {
  if (isScan(step)) return true;
  return filteringSteps.includes(step.node.tag) && step.inputs.every((input) => canRunAlone(input, tree));
}

/** The columns and aggregates that a step has at hand for each row, and its expressions over a table of those. */
function storedValues(): { values: Node[]; over(input: number, expressions: readonly Node[]): readonly Node[] } {
  const values: Node[] = [];
  const places = new Map<string, number>();
  const placeOf = (value: Node): number => remembered(places, writeNode(value), () => values.push(value));
  const over = (input: number, expressions: readonly Node[]): readonly Node[] =>
    replaceNodes(expressions, (part) =>
      ['VAR', 'AGGREF', 'GROUPINGFUNC'].includes(part.tag) ? variable(input, placeOf(part), typeIdOf(part)) : undefined,
    );
  return { values, over };
}

/** Makes a step that is filtered by `column = outer value` a hash join of the outer values with its rows. */
export function hashScan(step: Step, tree: PlanTree): Node | undefined {
  const { node } = step;
  const { builtins } = tree;
  const isFixed = (item: Item): boolean => !contains(item, 'PARAM', 'SUBPLAN') && isRepeatable(item, builtins);
  const fixed = qualsOf(step).filter(isFixed);
  const varying = qualsOf(step).filter((qual) => !isFixed(qual));
  const { values, over } = storedValues();
  const clausesOver = (input: number): Node[] =>
    equalitiesIn(over(input, varying), builtins).flatMap((equality) => hashClause(equality, builtins) ?? []);
  const operands = (clauses: readonly Node[], side: number): Node[] =>
    clauses.map((clause) => argumentsOf(clause)[side] as Node);

  const clauses = clausesOver(innerInput);
  const targetlist = over(innerInput, nodesOf(node, 'targetlist'));
  if (clauses.length === 0 || !isFixed(values) || !filtersFixedRows(step, tree)) return undefined;

  const rows = withFields(node, { targetlist: targetList(values), qual: fixed, ...noParameters });
  const { initPlan = null, extParam = null, allParam = null } = node.fields;
  return planNode(
    'HASHJOIN',
    {
      targetlist,
      lefttree: projection([], undefined),
      righttree: hashOf(rows, values.map(typeIdOf), operands(clausesOver(outerInput), 1)),
      initPlan,
      extParam,
      allParam,
    },
    {
      jointype: JoinType.inner,
      inner_unique: false,
      joinqual: over(innerInput, varying),
      ...clauseFields(clauses),
      hashkeys: operands(clauses, 0),
    },
  );
}
