import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { Expression } from '../../postgres/plan/expressions.js';
import type { Values } from '../../postgres/plan/values.js';
import { fieldOf } from '../analysis/fields.js';
import { type ConditionContext, type ConditionRule, type OperatorTest, testIn, valuesAs } from './operands.js';
import { allOf, anyOf, compareWith, equalsAny, isAmong, never, present } from './predicates.js';

/** Conditions on a field itself, which a predicate states exactly. */

interface FieldTest extends OperatorTest {
  readonly field: Field;
  readonly array: boolean;
  readonly values: Values;
}

export function fieldTest(test: OperatorTest | undefined, context: ConditionContext): FieldTest | undefined {
  const found = test && fieldOf(test.subject, context.scan);
  if (!found) return undefined;
  const { array = false, ...field } = found;
  const values = valuesAs(field.type, test.operand, context);
  return values && { field, array, values, ...test };
}

function overlaps(field: Field, candidates: Values): Predicate {
  const values = present(candidates);
  return values.length === 0 ? never : { kind: 'overlaps', field, values };
}

/** `field < value`, `field LIKE pattern`, `tags && values` and the like. */
export const operatorTest: ConditionRule = (condition, context) => {
  const test = fieldTest(testIn(condition, context, 'call'), context);
  if (!test) return undefined;
  const { field, symbol, values } = test;
  if (!test.array) return compareWith(field, symbol, values[0] ?? null, condition.collation);
  if (symbol === '&&') return overlaps(field, values);
  // Every array contains the empty one, so that says only that the column is not NULL.
  return symbol === '@>' && values.length > 0 ? allOf(values.map((value) => overlaps(field, [value]))) : undefined;
};

/** `field = ANY (values)`, `field <> ALL (values)`, `value = ANY (tags)` and the like. */
export const listTest: ConditionRule = (condition, context) => {
  const test = fieldTest(testIn(condition, context, 'list test'), context);
  if (!test) return undefined;
  const { field, symbol, values } = test;
  const any = condition.kind === 'list test' && condition.any;
  if (any && symbol === '=') return test.mirrored ? overlaps(field, values) : equalsAny(field, values);
  // ALL over no elements holds even for NULL.
  if (test.mirrored || (!any && values.length === 0)) return undefined;
  if (!any && symbol === '<>') {
    return values.includes(null) ? never : { kind: 'in', field, values: present(values), negated: true };
  }
  const parts = values.map((value) => compareWith(field, symbol, value, condition.collation));
  if (!parts.every((part) => part !== undefined)) return undefined;
  return any ? anyOf(parts) : allOf(parts);
};

function withoutNot(condition: Expression): Expression {
  return (condition.kind === 'not' && condition.args[0]) || condition;
}

/** `field IS [NOT] DISTINCT FROM value`. */
export const distinctTest: ConditionRule = (condition, context) => {
  const positive = withoutNot(condition);
  const test = fieldTest(testIn(positive, context, 'distinct test'), context);
  if (!test || test.array) return undefined;
  const { field, values } = test;
  if (positive !== condition) return isAmong(field, values);
  if (values.includes(null)) return { kind: 'null', field, negated: true };
  return anyOf([isAmong(field, [null]), { kind: 'in', field, values: present(values), negated: true }]);
};

/** `field IS [NOT] NULL`, and for a boolean `field`, `NOT field`, `field IS NOT TRUE` and the like. */
export const truthTest: ConditionRule = (condition, { scan }) => {
  const subject =
    condition.kind === 'null test' || condition.kind === 'boolean test' ? condition.args[0] : withoutNot(condition);
  const found = subject && fieldOf(subject, scan);
  if (!found) return undefined;
  const field = { column: found.column, path: found.path, type: found.type };
  if (condition.kind === 'null test') return { kind: 'null', field, negated: condition.negated };
  if (condition.kind === 'boolean test') return isAmong(field, condition.accepted);
  return equalsAny(field, [String(subject === condition)]);
};
