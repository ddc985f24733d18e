import type { Builtins } from './builtins.js';
import { argumentsOf } from './expressions.js';
import { type Equality, equalitiesIn, otherSide, type Side, sideOf } from './joins.js';
import { type Node, nodesOf, writeNode } from './nodes.js';
import type { Step } from './plan-tree.js';

/** Join conditions that are plain equalities for as long as their right side is not NULL. BI tools write many. */

function isBoolean(qual: Node, operator: 'and' | 'or' | 'not'): boolean {
  return qual.tag === 'BOOLEXPR' && qual.fields.boolop === operator;
}

function requiresNull(qual: Node, value: Node): boolean {
  if (isBoolean(qual, 'and')) return argumentsOf(qual).some((part) => requiresNull(part, value));
  return (
    qual.tag === 'NULLTEST' && qual.fields.nulltesttype === '0' && writeNode(argumentsOf(qual)) === writeNode([value])
  );
}

/** `a IS NOT DISTINCT FROM b`, and `a = b OR (a IS NULL AND b IS NULL)`. */
function equalitiesUnlessNull(qual: Node, builtins: Builtins): Equality[] {
  const parts = argumentsOf(qual);
  const [negated] = parts;
  if (isBoolean(qual, 'not') && negated?.tag === 'DISTINCTEXPR')
    return equalitiesIn([{ ...negated, tag: 'OPEXPR' }], builtins);
  if (!isBoolean(qual, 'or')) return [];
  return parts.flatMap((part) =>
    equalitiesIn([part], builtins).filter(
      ({ right, anyElement }) => !anyElement && parts.every((other) => other === part || requiresNull(other, right)),
    ),
  );
}

/** With `left` on the given side and `right` on the other. */
export function nullMatchingEqualities(join: Step, side: Side, builtins: Builtins): Equality[] {
  return nodesOf(join.node, 'joinqual')
    .flatMap((qual) => equalitiesUnlessNull(qual, builtins))
    .filter(({ left, right }) => sideOf(left) === side && sideOf(right) === otherSide(side));
}
