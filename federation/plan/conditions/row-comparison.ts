import type { Predicate } from '../../../catalog/predicate.js';
import { type Node, nodesOf, numbersOf } from '../nodes.js';
import { ordersByBytes } from '../types.js';
import { fieldTest } from './field-tests.js';
import { type ConditionRule, narrowedBy, testBetween } from './operands.js';
import { allOf, anyOf, compareWith, never } from './predicates.js';

/** `(a, b) > (x, y)`, as keyset paging writes it, is `a >= x AND (a > x OR b > y)`. */
export const rowComparison: ConditionRule = (qual, context) => {
  if (qual.tag !== 'ROWCOMPAREEXPR' || !numbersOf(qual, 'inputcollids').every(ordersByBytes)) return undefined;
  const { builtins } = context;
  const [lefts, rights] = [nodesOf(qual, 'largs'), nodesOf(qual, 'rargs')];
  const tests = numbersOf(qual, 'opnos').map((id, at) => {
    const symbol = builtins.operators[id]?.symbol ?? '';
    const test = fieldTest(testBetween(lefts[at] as Node, symbol, rights[at] as Node, builtins), context);
    return test && !test.array && /^[<>]=?$/.test(symbol) ? test : undefined;
  });

  const from = (at: number): Predicate | undefined => {
    const test = tests[at];
    if (!test) return undefined;
    const compared = (symbol: string): Predicate => compareWith(test.field, symbol, test.values[0] ?? null, 0) ?? never;
    if (at === tests.length - 1) return compared(test.symbol);
    const strict = test.symbol.replace('=', '');
    const bound = compared(`${strict}=`);
    const rest = from(at + 1);
    return rest ? allOf([bound, anyOf([compared(strict), rest])]) : narrowedBy(bound, qual, context);
  };
  return from(0);
};
