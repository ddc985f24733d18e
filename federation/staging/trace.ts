import { innerInput } from '../plan/expressions.js';
import { findTagged, type Node, numberOf } from '../plan/nodes.js';
import { type Step, throughOutputs } from '../plan/plan-tree.js';

/** Follows an expression from the node that evaluates it down to the scans that its columns come from. */

export interface Traced {
  readonly step: Step;
  /** Over what that node sees: its inputs' outputs, or for a scan its table's columns. */
  readonly expression: Node;
}

/** The inputs that give all of the expression's columns: one, each branch of a union, or none. */
export function inputsBehind({ step, expression }: Traced): readonly Step[] {
  const sides = new Set(findTagged(expression, 'VAR').map((column) => numberOf(column, 'varno')));
  if (sides.size !== 1) return [];
  if (step.node.tag.endsWith('APPEND')) return step.inputs;
  return step.inputs.slice(...(sides.has(innerInput) ? [1, 2] : [0, 1]));
}

export function leavesBehind(traced: Traced): Traced[] {
  if (traced.step.inputs.length === 0) return findTagged(traced.expression, 'VAR').length > 0 ? [traced] : [];
  return inputsBehind(traced).flatMap((step) =>
    (throughOutputs(step, [traced.expression]) ?? []).flatMap((expression) => leavesBehind({ step, expression })),
  );
}
