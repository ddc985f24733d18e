import { and, caseOf, nullOf } from '../plan/builders.js';
import { unknownType } from '../plan/types.js';
import type { Planner } from '../planner-hook.js';
import { decodeExpression } from '../raw/decode-expression.js';
import { joinTypes } from '../raw/enums.js';
import {
  contains,
  findNodes,
  findTagged,
  type Item,
  type Node,
  nodeOf,
  nodesOf,
  numberOf,
  raw,
  replaceNodes,
  withFields,
  writeNode,
} from '../raw/nodes.js';

/**
 * An index scan works out its key before any other condition, so `a.k <> 0 AND b.v > 70 / a.k` would divide by zero.
 * Such an operand becomes `CASE WHEN a.k <> 0 THEN 70 / a.k END`, which gives the same rows and still suits an index.
 */

const executorParameter = 1;

/** Whether Postgres applies a condition on this relation when it scans it, and so before any join. */
type IsFiltered = (relation: string) => boolean;

/** The relations that an expression reads, each as its query's level and its number there. */
function relationsIn(expression: Node): string[] {
  const isOuterValue = (node: Node): boolean => numberOf(node, 'paramkind') === executorParameter;
  return [
    ...findTagged(expression, 'VAR').map(({ fields }) => `${fields.varlevelsup}.${fields.varno}`),
    ...findNodes(expression, isOuterValue).map(() => 'outer'),
  ];
}

/** `condition` must stand where NULL is as good as false. */
export function withGuardedOperands(condition: Node, isFiltered: IsFiltered, planner: Planner): Node {
  const parts = nodesOf(condition, 'args');
  if (condition.fields.boolop === 'or')
    return withFields(condition, { args: parts.map((arm) => withGuardedOperands(arm, () => false, planner)) });
  if (condition.fields.boolop !== 'and') return condition;

  const guards = parts.filter(
    (part) =>
      !relationsIn(part).every(isFiltered) &&
      !contains(part, 'SUBLINK', 'AGGREF') &&
      !planner.isVolatile(writeNode(part)),
  );
  const guarded = (operand: Node, comparison: Node): Node => {
    const result = decodeExpression(operand);
    if (!contains(operand, 'FUNCEXPR', 'OPEXPR', 'COERCEVIAIO') || result.type === unknownType) return operand;
    const relations = relationsIn(operand);
    if (relationsIn(comparison).every((relation) => relations.includes(relation))) return operand;
    const own = guards.filter((guard) => relationsIn(guard).every((relation) => relations.includes(relation)));
    if (own.length === 0) return operand;
    return caseOf([{ condition: and(own.map(decodeExpression)), result }], nullOf(result.type))[raw];
  };
  const args = parts.map((part) =>
    part.tag === 'OPEXPR' || (part.tag === 'SCALARARRAYOPEXPR' && part.fields.useOr === 'true')
      ? withFields(part, { args: nodesOf(part, 'args').map((operand) => guarded(operand, part)) })
      : withGuardedOperands(part, isFiltered, planner),
  );
  return withFields(condition, { args });
}

/** Guards the operands in every WHERE and ON of a query. */
export function withGuardedConditions<T extends Item>(query: T, planner: Planner): T {
  return replaceNodes(query, (node) => {
    const condition = nodeOf(node, 'quals');
    if (!condition || (node.tag !== 'FROMEXPR' && node.tag !== 'JOINEXPR')) return undefined;
    const type = joinTypes[numberOf(node, 'jointype')];
    if (type === 'full') return undefined;
    const preserved = type === 'left' ? node.fields.larg : type === 'right' ? node.fields.rarg : null;
    const unfiltered = findTagged(preserved, 'RANGETBLREF').map(({ fields }) => `0.${fields.rtindex}`);
    const isFiltered: IsFiltered = (relation) => relation.startsWith('0.') && !unfiltered.includes(relation);
    const inner = Object.entries(node.fields).map(([name, item]) => [name, withGuardedConditions(item, planner)]);
    const edited = withFields(node, Object.fromEntries(inner));
    return withFields(edited, { quals: withGuardedOperands(nodeOf(edited, 'quals') as Node, isFiltered, planner) });
  });
}
