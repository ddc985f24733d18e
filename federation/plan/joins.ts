import type { Builtins } from './builtins.js';
import { argumentsOf, innerInput, operatorSymbol } from './expressions.js';
import { findTagged, type Item, type Node, nodesOf, numberOf } from './nodes.js';
import type { Step } from './plan-tree.js';
import { firstUserObjectId } from './types.js';

/** 0 for a join's outer input and 1 for its inner, as in `Step.inputs`. */
export type Side = 0 | 1;

/** What a join does with one of its inputs. */
export interface SideRole {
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

export const JoinType = { inner: 0, left: 1, full: 2, right: 3, semi: 4, anti: 5, rightSemi: 6, rightAnti: 7 } as const;

const roles: Readonly<Record<number, readonly [SideRole, SideRole]>> = {
  [JoinType.inner]: [matched, matched],
  [JoinType.left]: [preserved, optional],
  [JoinType.right]: [optional, preserved],
  [JoinType.semi]: [matched, matched],
  [JoinType.rightSemi]: [matched, matched],
  [JoinType.anti]: [preserved, optional],
  [JoinType.rightAnti]: [optional, preserved],
};

export function isJoin(step: Step): boolean {
  return 'jointype' in step.node.fields;
}

export function roleOf(join: Step, side: Side): SideRole {
  return roles[numberOf(join.node, 'jointype')]?.[side] ?? either;
}

export function otherSide(side: Side): Side {
  return side === 0 ? 1 : 0;
}

/** The one input that all variables in the item come from. */
export function sideOf(item: Item): Side | undefined {
  const sides = new Set(findTagged(item, 'VAR').map((node): Side => (numberOf(node, 'varno') === innerInput ? 1 : 0)));
  return sides.size === 1 ? [...sides][0] : undefined;
}

/** `left = right`, or with `anyElement` `left = ANY(right)`. */
export interface Equality {
  readonly left: Node;
  readonly right: Node;
  readonly anyElement: boolean;
  readonly qual: Node;
}

/** The equalities among these conditions, each plain one both ways round. */
export function equalitiesIn(quals: readonly Node[], builtins: Builtins): Equality[] {
  return quals.flatMap((qual): Equality[] => {
    const [left, right] = argumentsOf(qual);
    if (qual.tag === 'BOOLEXPR' && qual.fields.boolop === 'and') return equalitiesIn(argumentsOf(qual), builtins);
    if (!left || !right || operatorSymbol(qual, builtins) !== '=' || numberOf(qual, 'inputcollid') >= firstUserObjectId)
      return [];
    if (qual.tag === 'SCALARARRAYOPEXPR')
      return qual.fields.useOr === 'true' ? [{ left, right, anyElement: true, qual }] : [];
    if (qual.tag !== 'OPEXPR') return [];
    return [
      { left, right, anyElement: false, qual },
      { left: right, right: left, anyElement: false, qual },
    ];
  });
}

/** The equalities that decide a match, with `left` on the given side and `right` on the other. */
export function joinEqualities(join: Step, side: Side, builtins: Builtins): Equality[] {
  const quals = ['hashclauses', 'mergeclauses', 'joinqual'].flatMap((name) => nodesOf(join.node, name));
  return equalitiesIn(quals, builtins).filter(
    ({ left, right }) => sideOf(left) === side && sideOf(right) === otherSide(side),
  );
}

/** For a bare column of an inner join's input: the columns of its other input that always hold the same value. */
export function twinsOf(step: Step, column: Node, builtins: Builtins): Node[] {
  const side = sideOf(column);
  if (column.tag !== 'VAR' || side === undefined || numberOf(step.node, 'jointype') !== JoinType.inner) return [];
  return joinEqualities(step, side, builtins)
    .filter(
      ({ left, anyElement }) => !anyElement && left.tag === 'VAR' && left.fields.varattno === column.fields.varattno,
    )
    .map(({ right }) => right)
    .filter((twin) => twin.tag === 'VAR' && twin.fields.vartype === column.fields.vartype);
}
