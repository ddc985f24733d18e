import type { Predicate } from '../../../catalog/predicate.js';
import { fieldTest } from './field-tests.js';
import { type ConditionRule, narrowedBy, testBetween } from './operands.js';
import { allOf, anyOf, compareWith, never } from './predicates.js';

/** `(a, b) > (x, y)`, as keyset paging writes it, is `a >= x AND (a > x OR b > y)`. */
export const rowComparison: ConditionRule = (condition, context) => {
  if (condition.kind !== 'row comparison' || condition.pairs.some(({ collation }) => collation !== 'binary'))
    return undefined;
  const tests = condition.pairs.map(({ left, operator, right }) => {
    const test = fieldTest(testBetween(left, operator, right, context), context);
    return test && !test.array && /^[<>]=?$/.test(operator) ? test : undefined;
  });

  const from = (at: number): Predicate | undefined => {
    const test = tests[at];
    if (!test) return undefined;
    const compared = (symbol: string): Predicate =>
      compareWith(test.field, symbol, test.values[0] ?? null, 'binary') ?? never;
    if (at === tests.length - 1) return compared(test.symbol);
    const strict = test.symbol.replace('=', '');
    const bound = compared(`${strict}=`);
    const rest = from(at + 1);
    return rest ? allOf([bound, anyOf([compared(strict), rest])]) : narrowedBy(bound, condition, context);
  };
  return from(0);
};
