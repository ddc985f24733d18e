import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { spelledAlike } from '../../postgres/plan/types.js';
import { fieldOf, printedFieldOf } from '../analysis/fields.js';
import { type ConditionRule, narrowedBy, testIn, valuesAs } from './operands.js';
import { equalsAny, isComparison, present, withinBounds } from './predicates.js';

/** Conditions on a field behind a cast that loses something, so that a store can only narrow them. */

/** A few times the share by which a number can change on its way to a double. */
const roundingMargin = 1e-15;

/** `amount > $1` with a float for `$1`, which makes Postgres round the column. */
export const roundedField: ConditionRule = (condition, context) => {
  const test = testIn(condition, context, 'call');
  if (test?.subject.functionName !== 'float8') return undefined;
  const [exact] = test.subject.args;
  const field = exact && fieldOf(exact, context.scan);
  if (!field || !spelledAlike(field.type, 'numeric') || !(test.symbol === '=' || isComparison(test.symbol))) {
    return undefined;
  }
  const value = Number(valuesAs('double precision', test.operand, context)?.[0] ?? Number.NaN);
  const margin = Math.max(Math.abs(value), 1) * roundingMargin;
  const [start, end] = [value - margin, value + margin].map((bound) => canonicalDecimal(String(bound)));
  return start && end ? narrowedBy(withinBounds(field, test.symbol, start, end), condition, context) : undefined;
};

/** `id::text = '7'` and `id::text IN (…)`. */
export const printedField: ConditionRule = (condition, context) => {
  const test = testIn(condition, context, 'call', 'list test');
  if (test?.symbol !== '=' || (condition.kind === 'list test' && !condition.any)) return undefined;
  const printed = printedFieldOf(test.subject, context.scan);
  const texts = printed && valuesAs('text', test.operand, context);
  if (!texts) return undefined;
  const { field, spelling } = printed;
  const values = present(texts)
    .filter((text) => spelling.test(text))
    .map((text) => (field.type === 'uuid' ? text : (canonicalDecimal(text) ?? null)));
  return narrowedBy(equalsAny(field, values), condition, context);
};
