import type { Predicate } from '../../../catalog/predicate.js';
import type { ScalarType } from '../../../catalog/table.js';
import type { Builtins } from '../builtins.js';
import { constantValues, type Values } from '../constants.js';
import { describeExpression } from '../describe.js';
import { argumentsOf, call, functionName, operatorSymbol, standsAlone, typeIdOf } from '../expressions.js';
import { contains, type Node, numberOf } from '../nodes.js';
import type { Scan } from '../plan-tree.js';
import { firstUserObjectId, spelledAlike, timestampTypeId, typeIds, valueType } from '../types.js';
import { allOf } from './predicates.js';

/** What all rules for conditions share. */

export interface ConditionContext {
  readonly scan: Scan;
  readonly builtins: Builtins;
  /**
   * The value of an expression that is the same for all rows but not a constant, such as `now() - interval '1 day'`.
   * A first pass only collects them, so a rule asks for all that it needs before it looks at any answer.
   */
  evaluate(expression: Node): Values | undefined;
}

/** Undefined where the rule does not apply. */
export type ConditionRule = (qual: Node, context: ConditionContext) => Predicate | undefined;

/** `subject symbol operand`, where the operand is the same for all rows. */
export interface Test {
  readonly subject: Node;
  readonly symbol: string;
  readonly operand: Node;
  /** Whether the statement has it the other way round. */
  readonly mirrored: boolean;
}

const mirrors = new Map(
  Object.entries({ '=': '=', '<>': '<>', '<': '>', '<=': '>=', '>': '<', '>=': '<=', '&&': '&&', '<@': '@>' }),
);
/** The casts that an operator between timestamptz and these types applies. */
const castsToTimestamptz = new Map<number, number>([
  [typeIds.date, 1174],
  [timestampTypeId, 2028],
]);

function isSameForAllRows(expression: Node, builtins: Builtins): boolean {
  return !contains(expression, 'VAR') && standsAlone(expression, builtins);
}

export function testBetween(left: Node, symbol: string, right: Node, builtins: Builtins): Test | undefined {
  if (isSameForAllRows(right, builtins)) return { subject: left, symbol, operand: right, mirrored: false };
  const mirror = mirrors.get(symbol);
  if (!mirror || !isSameForAllRows(left, builtins)) return undefined;
  return { subject: right, symbol: mirror, operand: left, mirrored: true };
}

/** The test that the condition makes, if it is a node of one of these kinds. */
export function testIn(qual: Node, builtins: Builtins, ...tags: string[]): Test | undefined {
  const [left, right] = argumentsOf(qual);
  const symbol = functionName(qual, builtins) === 'starts_with' ? '^@' : operatorSymbol(qual, builtins);
  const userCollation = numberOf(qual, 'inputcollid') >= firstUserObjectId;
  if (!tags.includes(qual.tag) || !left || !right || !symbol || userCollation) return undefined;
  return testBetween(left, symbol, right, builtins);
}

export function asTimestamptz(operand: Node): Node {
  const cast = castsToTimestamptz.get(typeIdOf(operand));
  return cast ? call(cast, typeIds.timestamptz, [operand]) : operand;
}

/** The operand's values, if they are spelled as those of the type are. */
export function valuesAs(type: ScalarType, operand: Node, { evaluate }: ConditionContext): Values | undefined {
  const expression = type === 'timestamptz' ? asTimestamptz(operand) : operand;
  const kind = valueType(typeIdOf(expression));
  if (!kind || !spelledAlike(kind.type, type)) return undefined;
  return expression.tag === 'CONST' ? constantValues(expression) : evaluate(expression);
}

export function opaque(qual: Node, { scan, builtins }: ConditionContext): Predicate {
  return { kind: 'opaque', text: describeExpression(qual, scan, builtins) };
}

/** For a predicate that only follows from the condition. The opaque part keeps a store from calling it exact. */
export function narrowedBy(implied: Predicate, qual: Node, context: ConditionContext): Predicate {
  return allOf([implied, opaque(qual, context)]);
}
