import {
  columnsWithin,
  type Expression,
  type Expressions,
  fingerprint,
  type Side,
} from '../../postgres/plan/expressions.js';
import type { JoinType, NodeOf, PlanNode } from '../../postgres/plan/nodes.js';

/** What a join does with its inputs, and which equalities decide a match. */

/** What a join does with one of its inputs. */
interface SideRole {
  /** Its rows that match nothing play no part in the result. */
  readonly dropsUnmatched: boolean;
  /** Its columns may come out as NULL for a row of the other side. */
  readonly nullExtended: boolean;
  /** More rows on this side only ever add to the result. */
  readonly monotone: boolean;
}

const matched: SideRole = { dropsUnmatched: true, nullExtended: false, monotone: true };
const preserved: SideRole = { dropsUnmatched: false, nullExtended: false, monotone: true };
const optional: SideRole = { dropsUnmatched: true, nullExtended: true, monotone: false };
const either: SideRole = { dropsUnmatched: false, nullExtended: true, monotone: false };

const roles: Readonly<Record<JoinType, readonly [SideRole, SideRole]>> = {
  inner: [matched, matched],
  left: [preserved, optional],
  right: [optional, preserved],
  full: [either, either],
  semi: [matched, matched],
  'right semi': [matched, matched],
  anti: [preserved, optional],
  'right anti': [optional, preserved],
};

export function roleOf({ joinType }: NodeOf<'join'>, side: Side): SideRole {
  return roles[joinType][side];
}

export function otherSide(side: Side): Side {
  return side === 0 ? 1 : 0;
}

/** The one input that all columns in the expressions come from. */
export function sideOf(expressions: Expressions): Side | undefined {
  const [first, ...others] = columnsWithin(expressions);
  return others.every(({ side }) => side === first?.side) ? first?.side : undefined;
}

/** `left = right`, or with `anyElement` `left = ANY(right)`. */
export interface Equality {
  readonly left: Expression;
  readonly right: Expression;
  readonly anyElement: boolean;
  readonly condition: Expression;
}

/** The operands of a condition that compares with `=`, both ways round unless one is a list. */
function operandsOfEquality(condition: Expression): Equality[] {
  const [left, right] = condition.args;
  if (!left || !right || condition.operator !== '=' || condition.collation === 'custom') return [];
  if (condition.kind === 'list test') return condition.any ? [{ left, right, anyElement: true, condition }] : [];
  return [
    { left, right, anyElement: false, condition },
    { left: right, right: left, anyElement: false, condition },
  ];
}

/** The equalities among these conditions, each plain one both ways round. */
export function equalitiesIn(conditions: readonly Expression[]): Equality[] {
  return conditions.flatMap((condition) => {
    if (condition.kind === 'and') return equalitiesIn(condition.args);
    return condition.kind === 'call' || condition.kind === 'list test' ? operandsOfEquality(condition) : [];
  });
}

function isAcross({ left, right }: Equality, side: Side): boolean {
  return sideOf(left) === side && sideOf(right) === otherSide(side);
}

/** The equalities that decide a match, with `left` on the given side and `right` on the other. */
export function joinEqualities({ keyConditions, joinConditions }: NodeOf<'join'>, side: Side): Equality[] {
  return equalitiesIn([...keyConditions, ...joinConditions]).filter((equality) => isAcross(equality, side));
}

function requiresNull(condition: Expression, value: Expression): boolean {
  if (condition.kind === 'and') return condition.args.some((part) => requiresNull(part, value));
  return condition.kind === 'null test' && !condition.negated && fingerprint(condition.args) === fingerprint(value);
}

/** `a IS NOT DISTINCT FROM b`, and `a = b OR (a IS NULL AND b IS NULL)`. */
function equalitiesUnlessNull({ kind, args }: Expression): Equality[] {
  if (kind === 'not' && args[0]?.kind === 'distinct test') return operandsOfEquality(args[0]);
  if (kind !== 'or') return [];
  return args.flatMap((part) =>
    equalitiesIn([part]).filter(
      ({ right, anyElement }) => !anyElement && args.every((other) => other === part || requiresNull(other, right)),
    ),
  );
}

/** The conditions that are such equalities for as long as their right side is not NULL. BI tools write many. */
export function nullMatchingEqualities({ joinConditions }: NodeOf<'join'>, side: Side): Equality[] {
  return joinConditions.flatMap(equalitiesUnlessNull).filter((equality) => isAcross(equality, side));
}

/** For a bare column of an inner join's input: the columns of its other input that always hold the same value. */
export function twinsOf(join: PlanNode, column: Expression): Expression[] {
  if (join.kind !== 'join' || join.joinType !== 'inner' || column.kind !== 'column') return [];
  return joinEqualities(join, column.side)
    .filter(({ left, anyElement }) => !anyElement && left.kind === 'column' && left.number === column.number)
    .map(({ right }) => right)
    .filter((twin) => twin.kind === 'column' && twin.type === column.type);
}
