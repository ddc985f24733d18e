import type { Predicate } from '../../../catalog/predicate.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { textCast } from '../../postgres/plan/builders.js';
import { types } from '../../postgres/plan/types.js';
import { jsonPathOf } from '../analysis/fields.js';
import { type ConditionRule, narrowedBy, testIn, valuesAs } from './operands.js';
import { allOf, equalsAny } from './predicates.js';

/** A number with this many digits may be rounded as the JSON is parsed. */
const longNumber = /[\d.]{16}/;

/** `j @> '{"a": 1}'` implies `(j ->> 'a')::numeric = 1`, and so for each scalar that is not in a list. */
export const containment: ConditionRule = (condition, context) => {
  const test = testIn(condition, context, 'call');
  const container = test?.symbol === '@>' ? jsonPathOf(test.subject, context.scan) : undefined;
  const json = test && container && valuesAs('text', textCast(test.operand, types.text), context)?.[0];
  if (!container || !json) return undefined;

  const membersOf = (object: unknown, parent: readonly string[]): Predicate[] => {
    if (typeof object !== 'object' || object === null || Array.isArray(object)) return [];
    return Object.entries(object).flatMap(([name, value]) => {
      const place = { column: container.column, path: [...parent, name] };
      if (typeof value === 'object') return membersOf(value, place.path);
      if (typeof value !== 'number') return equalsAny({ ...place, type: 'text' }, [String(value)]);
      const decimal = longNumber.test(json) ? undefined : canonicalDecimal(String(value));
      return decimal ? equalsAny({ ...place, type: 'numeric' }, [decimal]) : [];
    });
  };
  const implied = membersOf(JSON.parse(json), container.path);
  return implied.length > 0 ? narrowedBy(allOf(implied), condition, context) : undefined;
};
