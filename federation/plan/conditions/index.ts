import type { Predicate } from '../../../catalog/predicate.js';
import { argumentsOf } from '../expressions.js';
import type { Node } from '../nodes.js';
import { printedField, roundedField } from './cast-fields.js';
import { containment } from './containment.js';
import { distinctTest, listTest, operatorTest, truthTest } from './field-tests.js';
import { type ConditionContext, type ConditionRule, opaque } from './operands.js';
import { allOf, anyOf } from './predicates.js';
import { rowComparison } from './row-comparison.js';
import { truncatedTime } from './truncated-time.js';

/** Turns a scan's conditions into predicates. It is an allow-list: whatever no rule knows stays opaque. */

const andOr: ConditionRule = (qual, context) => {
  const { boolop } = qual.fields;
  if (boolop !== 'and' && boolop !== 'or') return undefined;
  const operands = argumentsOf(qual).map((operand) => predicateOf(operand, context));
  return boolop === 'and' ? allOf(operands) : anyOf(operands);
};

const rules: readonly ConditionRule[] = [
  andOr,
  operatorTest,
  listTest,
  distinctTest,
  truthTest,
  rowComparison,
  truncatedTime,
  containment,
  roundedField,
  printedField,
];

export function predicateOf(qual: Node, context: ConditionContext): Predicate {
  for (const rule of rules) {
    const predicate = rule(qual, context);
    if (predicate) return predicate;
  }
  return opaque(qual, context);
}
