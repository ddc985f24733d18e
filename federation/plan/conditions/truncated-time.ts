import type { Field } from '../../../catalog/predicate.js';
import type { TimeUnit } from '../../../catalog/read.js';
import type { Value } from '../../../catalog/table.js';
import { call, castThroughText, textConstant, typeIdOf } from '../expressions.js';
import { truncationOf } from '../fields.js';
import type { Node } from '../nodes.js';
import { typeIds } from '../types.js';
import { asTimestamptz, type ConditionContext, type ConditionRule, narrowedBy, testIn } from './operands.js';
import { isComparison, withinBounds } from './predicates.js';

const functionIds = { dateTrunc: 1217, addInterval: 1189 } as const;
const intervalTypeId = 1186;
const marginDays = 2;
const marginMs = marginDays * 86_400_000;

/** Where a period starts, and an instant safely to each side of that. */
interface Boundary {
  readonly before: Value;
  readonly at: Value;
  readonly after: Value;
}

function plus(instant: Node, interval: string): Node {
  const length = castThroughText(textConstant(interval), intervalTypeId);
  return call(functionIds.addInterval, typeIds.timestamptz, [instant, length]);
}

function lengthOf(unit: TimeUnit): string {
  return unit === 'quarter' ? '3 months' : `1 ${unit}`;
}

function boundaryAt(instant: Node, { evaluate }: ConditionContext): Boundary | undefined {
  const instants = [plus(instant, `-${marginDays} days`), instant, plus(instant, `${marginDays} days`)];
  const [before, at, after] = instants.map((expression) => evaluate(expression)?.[0]);
  return before && at && after ? { before, at, after } : undefined;
}

/** Where the clocks change, a day can start twice: in Havana, midnight is repeated. */
function clocksAreSteady({ before, at, after }: Boundary): boolean {
  return Date.parse(at) - Date.parse(before) === marginMs && Date.parse(after) - Date.parse(at) === marginMs;
}

/** `at::date = day` and `date_trunc('month', at) >= time` are ranges of `at`. Postgres works out their ends. */
export const truncatedTime: ConditionRule = (qual, context) => {
  const test = testIn(qual, context.builtins, 'OPEXPR');
  const truncation = test && truncationOf(test.subject, context.scan, context.builtins);
  if (!truncation || truncation.timeZone || !(test.symbol === '=' || isComparison(test.symbol))) return undefined;
  const operand = asTimestamptz(test.operand);
  if (typeIdOf(operand) !== typeIds.timestamptz) return undefined;

  const periodStart = call(functionIds.dateTrunc, typeIds.timestamptz, [textConstant(truncation.unit), operand]);
  const value = context.evaluate(operand)?.[0];
  const start = boundaryAt(periodStart, context);
  const end = boundaryAt(plus(periodStart, lengthOf(truncation.unit)), context);
  if (!value || !start || !end) return undefined;

  const { symbol } = test;
  const field: Field = { column: truncation.column, path: [], type: 'timestamptz' };
  if (!clocksAreSteady(start) || !clocksAreSteady(end)) {
    return narrowedBy(withinBounds(field, symbol, start.before, end.after), qual, context);
  }
  // Truncated, the instants from `equalFrom` up to `end` equal the value. There are none unless it starts a period.
  const equalFrom = value === start.at ? start.at : end.at;
  return withinBounds(field, symbol, symbol === '>' ? end.at : equalFrom, symbol === '<' ? equalFrom : end.at);
};
