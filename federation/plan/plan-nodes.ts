import { targetList } from './expressions.js';
import { type Item, makeNode, type Node, nodeOf, withFields } from './nodes.js';
import type { PlanTree } from './plan-tree.js';

/** Plans that pgspan puts together from parts of Postgres's own, and hands back to it to run. */

type Fields = Readonly<Record<string, Item | number | boolean>>;

export const noParameters = { initPlan: null, extParam: ['b'], allParam: ['b'] } as const;

/** `common` overrides the fields that all plan nodes share, and `own` follows them in Postgres's order. */
export function planNode(tag: string, common: Fields, own: Fields): Node {
  return makeNode(tag, {
    disabled_nodes: 0,
    startup_cost: 0,
    total_cost: 0,
    plan_rows: 1,
    plan_width: 0,
    parallel_aware: false,
    parallel_safe: false,
    async_capable: false,
    plan_node_id: 0,
    targetlist: null,
    qual: null,
    lefttree: null,
    righttree: null,
    ...noParameters,
    ...common,
    ...own,
  });
}

/** Evaluates the expressions for each row of the input, or once if there is none. */
export function projection(expressions: readonly Node[], input: Node | undefined): Node {
  const common = { targetlist: targetList(expressions), lefttree: input ?? null };
  return planNode('RESULT', common, { result_type: input ? 0 : 1, resconstantqual: null, relids: ['b'] });
}

/** A chain of nodes with its estimates replaced by a known count. */
export function withRows(node: Node, rows: number): Node {
  const input = nodeOf(node, 'lefttree');
  return withFields(node, { plan_rows: Math.max(1, rows), lefttree: input ? withRows(input, rows) : null });
}

/** A SELECT that runs `root` with the relations and subplans of the statement. */
export function selectOf(root: Node, tree: PlanTree): Node {
  const select = 1;
  const subplans = tree.statement.fields.hasModifyingCTE === 'true' ? null : (tree.statement.fields.subplans ?? null);
  return withFields(tree.statement, {
    commandType: select,
    hasReturning: false,
    hasModifyingCTE: false,
    canSetTag: true,
    planTree: root,
    subplans,
    resultRelationRelids: ['b'],
    rowMarks: null,
    rowMarkRelids: ['b'],
  });
}
