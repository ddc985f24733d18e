import type { Field } from '../../../catalog/predicate.js';
import { columnsWithin, type Expression } from '../../postgres/plan/expressions.js';
import { isKind, type PlanNode } from '../../postgres/plan/nodes.js';
import { isScan, type PlanTree, type Scan, throughOutputs } from '../plan-tree.js';
import { fieldOf, printedFieldOf } from './fields.js';
import { sideOf, twinsOf } from './joins.js';

/** Follows one side of an equality down the plan, to the fields that could be looked up by the other side's values. */

export interface KeyTarget {
  readonly scan: Scan;
  readonly field: Field;
  /** Set where the field is compared as text. */
  readonly spelling?: RegExp;
  /** Set if the way leads through one of several readers of a CTE, and so holds for that reader alone. */
  readonly reader?: PlanNode | undefined;
}

/** All scans of the CTE that this node scans. */
export function readersLike({ inputs: [cte] }: PlanNode, { nodes }: PlanTree): PlanNode[] {
  return nodes.filter(({ kind, inputs }) => kind === 'cte scan' && inputs[0] === cte);
}

/**
 * The scans that give an output of the node its value, reached only through nodes where leaving out the rows with one
 * value cannot change the rows with another. That rules out LIMIT and set operations.
 */
export function targetsOf(node: PlanNode, output: Expression, tree: PlanTree): KeyTarget[] {
  const [expression] = throughOutputs(node, [output]) ?? [];
  return expression ? targetsWithin(node, expression, tree) : [];
}

/** Whether the node treats the rows that have one value in this column of its input apart from all others. */
function keepsValuesApart(node: PlanNode, column: number): boolean {
  if (node.kind === 'aggregate' && node.hasGroupingSets) return false;
  if (isKind(node, 'aggregate', 'unique', 'window')) return node.groupColumns.includes(column);
  return (
    isKind(node, 'append', 'cte scan', 'subquery scan', 'result', 'project set') ||
    isKind(node, 'hash', 'sort', 'incremental sort', 'material', 'memoize')
  );
}

/** The same as `targetsOf`, for an expression that the node itself evaluates. */
export function targetsWithin(node: PlanNode, expression: Expression, tree: PlanTree): KeyTarget[] {
  const [column, ...others] = columnsWithin(expression);
  if (!column || others.length > 0) return [];
  if (isScan(node)) {
    const printed = printedFieldOf(expression, node);
    if (printed) return [{ scan: node, ...printed }];
    const field = fieldOf(expression, node);
    return field && !field.array && field.type !== 'jsonb' ? [{ scan: node, field }] : [];
  }
  if (node.kind === 'join') {
    return [expression, ...twinsOf(node, expression)].flatMap((candidate) =>
      targetsOf(node.inputs[sideOf(candidate) ?? 0] as PlanNode, candidate, tree),
    );
  }
  const inputs = keepsValuesApart(node, column.number) ? node.inputs : [];
  const targets = inputs.flatMap((input) => targetsOf(input, expression, tree));
  if (node.kind !== 'cte scan' || readersLike(node, tree).length === 1) return targets;
  return targets.flatMap((target) => (target.reader ? [] : { ...target, reader: node }));
}
