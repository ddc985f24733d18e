import {
  argumentsOf,
  innerInput,
  isRepeatable,
  isRowwise,
  outerInput,
  targetList,
  typeIdOf,
  variable,
} from './expressions.js';
import { type Equality, equalitiesIn, JoinType } from './joins.js';
import { findTagged, type Item, type Node, nodesOf, numberOf, numbersOf, replaceNodes, withFields } from './nodes.js';
import { noParameters, planNode, projection } from './plan-nodes.js';
import { type PlanTree, qualsOf, type Scan } from './plan-tree.js';

/**
 * A correlated subquery scans its feed once for each outer row. This rule makes that scan a hash join of the outer
 * values with the feed: Postgres keeps the hash table between rescans, so the feed is read once.
 */

function has(item: Item, ...tags: string[]): boolean {
  return findTagged(item, ...tags).length > 0;
}

/** The equality as a hash clause, which has the probing value on its left. */
function hashClause({ left, right, qual, anyElement }: Equality, tree: PlanTree): Node[] {
  const { operators } = tree.builtins;
  const written = numberOf(qual, 'opno');
  const id = argumentsOf(qual)[0] === left ? written : (operators[written]?.commutator ?? 0);
  const operator = operators[id];
  const fits = has(left, 'PARAM') && !has(left, 'VAR') && has(right, 'VAR') && !has(right, 'PARAM');
  if (anyElement || !operator?.hashable || !fits || !isRowwise(qual) || !isRepeatable(qual, tree.builtins)) return [];
  return [withFields(qual, { opno: id, opfuncid: operator.functionId, args: [left, right] })];
}

function hashed(scan: Scan, tree: PlanTree): Node | undefined {
  const { node } = scan;
  const quals = qualsOf(scan);
  const clauses = equalitiesIn(quals, tree.builtins).flatMap((equality) => hashClause(equality, tree));
  if (clauses.length === 0) return undefined;

  const isFixed = (qual: Node): boolean => !has(qual, 'PARAM', 'SUBPLAN') && isRepeatable(qual, tree.builtins);
  const columns = [
    ...new Map(findTagged(scan.expressions, 'VAR').map((column) => [column.fields.varattno, column])).values(),
  ];
  const from = <T extends Item>(input: number, item: T): T =>
    replaceNodes(item, (part) => {
      if (part.tag !== 'VAR') return undefined;
      const place = columns.findIndex((column) => column.fields.varattno === part.fields.varattno) + 1;
      return withFields(part, { varno: input, varattno: place });
    });
  const sides = (index: number): Node[] => clauses.map((clause) => argumentsOf(clause)[index] as Node);

  const feed = withFields(node, { targetlist: targetList(columns), qual: quals.filter(isFixed), ...noParameters });
  const hashOutputs = targetList(columns.map((column, index) => variable(outerInput, index + 1, typeIdOf(column))));
  const hash = planNode(
    'HASH',
    { targetlist: hashOutputs, lefttree: feed },
    { hashkeys: from(outerInput, sides(1)), skewTable: 0, skewColumn: 0, skewInherit: false, rows_total: 0 },
  );
  return planNode(
    'HASHJOIN',
    {
      targetlist: from(innerInput, nodesOf(node, 'targetlist')),
      lefttree: projection([], undefined),
      righttree: hash,
      initPlan: node.fields.initPlan ?? null,
      extParam: node.fields.extParam ?? null,
      allParam: node.fields.allParam ?? null,
    },
    {
      jointype: JoinType.inner,
      inner_unique: false,
      joinqual: from(
        innerInput,
        quals.filter((qual) => !isFixed(qual)),
      ),
      hashclauses: from(innerInput, clauses),
      hashoperators: ['o', ...clauses.map((clause) => String(clause.fields.opno))],
      hashcollations: ['o', ...clauses.map((clause) => String(clause.fields.inputcollid))],
      hashkeys: sides(0),
    },
  );
}

/** The replacement for each scan that the rule applies to. */
export function hashCorrelatedScans(tree: PlanTree): Map<Node, Node> {
  const correlated = new Set(
    tree.steps.flatMap((step) => [
      ...step.subplans.flatMap(({ call }) => numbersOf(call, 'parParam')),
      ...nodesOf(step.node, 'nestParams').map((parameter) => numberOf(parameter, 'paramno')),
    ]),
  );
  return new Map(
    tree.scans.flatMap((scan) => {
      const replacement = numbersOf(scan.node, 'extParam').some((id) => correlated.has(id)) && hashed(scan, tree);
      return replacement ? [[scan.node, replacement] as const] : [];
    }),
  );
}
