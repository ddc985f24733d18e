import { call } from '../../postgres/plan/builders.js';
import { type Expression, has } from '../../postgres/plan/expressions.js';
import { constantValues } from '../../postgres/plan/values.js';
import type { Evaluate } from '../folded-values.js';
import { buildPlanTree, isFoldable, type PlanTree } from '../plan-tree.js';

/** What the checks of JSON members share. */

export function usesJson({ nodes }: PlanTree): boolean {
  return nodes.some(({ expressions }) => has(expressions, 'json'));
}

/** The tree with the scans of parent tables too, since that is where a write's rows are staged. */
export function withParentScans({ plan, tableByOid, trustsSettings }: PlanTree): PlanTree {
  return { ...buildPlanTree(plan, () => undefined), tableByOid, trustsSettings };
}

/** The operand as JSON. Undefined if it can differ from row to row, or is not known. */
export function operandValue(operand: Expression, tree: PlanTree, evaluate: Evaluate): unknown {
  const texts = constantValues(operand);
  if (texts) return texts;
  if (has(operand, 'case subject') || !isFoldable(operand, tree)) return undefined;
  const json = evaluate(call('toJsonb', operand));
  return json === undefined ? undefined : JSON.parse(json ?? 'null');
}
