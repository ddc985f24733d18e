import { sideOf } from '../plan/analysis/joins.js';
import { throughOutputs } from '../plan/plan-tree.js';
import { type Expression, has } from '../postgres/plan/expressions.js';
import type { PlanNode } from '../postgres/plan/nodes.js';

/** Follows an expression from the node that evaluates it down to the scans that its columns come from. */

export interface Traced {
  readonly node: PlanNode;
  /** Over what that node sees: its inputs' outputs, or for a scan its table's columns. */
  readonly expression: Expression;
}

/** The inputs that give all of the expression's columns: one, each branch of a union, or none. */
export function inputsBehind({ node, expression }: Traced): readonly PlanNode[] {
  const side = sideOf(expression);
  if (side === undefined) return [];
  return node.kind === 'append' ? node.inputs : node.inputs.slice(side, side + 1);
}

export function leavesBehind(traced: Traced): Traced[] {
  if (traced.node.inputs.length === 0) return has(traced.expression, 'column') ? [traced] : [];
  return inputsBehind(traced).flatMap((node) =>
    (throughOutputs(node, [traced.expression]) ?? []).flatMap((expression) => leavesBehind({ node, expression })),
  );
}
