import type { Field } from '../../../catalog/predicate.js';
import type { TimeUnit } from '../../../catalog/read.js';
import type { Value } from '../../../catalog/table.js';
import { call, textCast, textConstant } from '../../postgres/plan/builders.js';
import type { Expression } from '../../postgres/plan/expressions.js';
import { types } from '../../postgres/plan/types.js';
import { truncationOf } from '../analysis/fields.js';
import { asTimestamptz, type ConditionContext, type ConditionRule, narrowedBy, testIn, valuesAs } from './operands.js';
import { isComparison, withinBounds } from './predicates.js';

const marginDays = 2;
const marginMs = marginDays * 86_400_000;

/** Where a period starts, and an instant safely to each side of that. */
interface Boundary {
  readonly before: Value;
  readonly at: Value;
  readonly after: Value;
}

function plus(instant: Expression, interval: string): Expression {
  return call('addInterval', instant, textCast(textConstant(interval), types.interval));
}

function lengthOf(unit: TimeUnit): string {
  return unit === 'quarter' ? '3 months' : `1 ${unit}`;
}

function boundaryAt(instant: Expression, context: ConditionContext): Boundary | undefined {
  const instants = [plus(instant, `-${marginDays} days`), instant, plus(instant, `${marginDays} days`)];
  const [before, at, after] = instants.map((expression) => valuesAs('timestamptz', expression, context)?.[0]);
  return before && at && after ? { before, at, after } : undefined;
}

/** Where the clocks change, a day can start twice: in Havana, midnight is repeated. */
function clocksAreSteady({ before, at, after }: Boundary): boolean {
  return Date.parse(at) - Date.parse(before) === marginMs && Date.parse(after) - Date.parse(at) === marginMs;
}

/** `at::date = day` and `date_trunc('month', at) >= time` are ranges of `at`. Postgres works out their ends. */
export const truncatedTime: ConditionRule = (condition, context) => {
  const test = testIn(condition, context, 'call');
  const truncation = test && truncationOf(test.subject, context.scan);
  if (!truncation || truncation.timeZone || !(test.symbol === '=' || isComparison(test.symbol))) return undefined;
  const operand = asTimestamptz(test.operand);
  if (operand.type !== types.timestamptz) return undefined;

  const periodStart = call('dateTrunc', textConstant(truncation.unit), operand);
  const value = valuesAs('timestamptz', operand, context)?.[0];
  const start = boundaryAt(periodStart, context);
  const end = boundaryAt(plus(periodStart, lengthOf(truncation.unit)), context);
  if (!value || !start || !end) return undefined;

  const { symbol } = test;
  const field: Field = { column: truncation.column, path: [], type: 'timestamptz' };
  if (!clocksAreSteady(start) || !clocksAreSteady(end)) {
    return narrowedBy(withinBounds(field, symbol, start.before, end.after), condition, context);
  }
  // Truncated, the instants from `equalFrom` up to `end` equal the value. There are none unless it starts a period.
  const equalFrom = value === start.at ? start.at : end.at;
  return withinBounds(field, symbol, symbol === '>' ? end.at : equalFrom, symbol === '<' ? equalFrom : end.at);
};
