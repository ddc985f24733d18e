import type { Predicate } from '../../../catalog/predicate.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { castThroughText } from '../expressions.js';
import { jsonPathOf } from '../fields.js';
import { typeIds } from '../types.js';
import { type ConditionRule, narrowedBy, testIn } from './operands.js';
import { allOf, equalsAny } from './predicates.js';

/** A number with this many digits may be rounded as the JSON is parsed. */
const longNumber = /[\d.]{16}/;

/** `j @> '{"a": 1}'` implies `(j ->> 'a')::numeric = 1`, and so for each scalar that is not in a list. */
export const containment: ConditionRule = (qual, context) => {
  const test = testIn(qual, context.builtins, 'OPEXPR');
  const container = test?.symbol === '@>' ? jsonPathOf(test.subject, context.scan, context.builtins) : undefined;
  const json = test && container && context.evaluate(castThroughText(test.operand, typeIds.text))?.[0];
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
  return implied.length > 0 ? narrowedBy(allOf(implied), qual, context) : undefined;
};
