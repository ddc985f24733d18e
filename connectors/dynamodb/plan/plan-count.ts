import type { Predicate } from '../../../catalog/predicate.js';
import type { AccessPath, AggregateRequest } from '../../../catalog/read.js';
import { canEvaluate } from '../../../catalog/values/evaluate.js';
import type { Index } from '../model/layout.js';
import type { TableModel } from '../model/table.js';
import { boxesOf, slotOf } from './boxes.js';
import { all, type Condition, fitsLimits, isConstant, junction } from './expression.js';
import { filterOf } from './filter.js';
import { coverageOf, isGet } from './key-ranges.js';
import { planRead, type ReadStrategy } from './plan-read.js';
import { describeRoute, isSendable } from './route.js';
import { Refusal, storedForm, usualType } from './stored-form.js';

export interface CountStrategy extends Pick<ReadStrategy, 'route' | 'ranges' | 'segments'> {
  readonly plan: AccessPath;
}

/**
 * Plans count(*) with Select COUNT. No item comes back to be rechecked, so DynamoDB's own answer has to be exact, and
 * one number cannot also tell of values that do not fit. Hence only conditions on keys qualify.
 */
export function planCount(
  model: TableModel,
  request: AggregateRequest,
  consistentRead: boolean,
): CountStrategy | undefined {
  const { filter, groups, measures } = request;
  const countsRows = groups.length === 0 && measures.every(({ kind }) => kind === 'rows');
  if (!countsRows || model.entity || !filter.every(canEvaluate) || filter.some(mayMeetMisfit)) return undefined;

  const read = planRead(model, { columns: [], filter, identify: false, order: [] }, consistentRead);
  const { ranges, route } = read;
  const { index } = route;
  // A number cannot be corrected for the items that an index has yet to hear of.
  if (route.mayLag) return undefined;
  // A count verifies no index, so it would scan every time.
  if (read.awaited || ranges?.some((range) => isGet(index, range))) return undefined;
  if (!coverageOf(model, index, boxesOf(model, index, { kind: 'and', operands: filter }))?.exact && ranges)
    return undefined;

  const conditions = filter.map((predicate) =>
    ranges && isKeyCondition(model, index, predicate) ? all() : filterOf(model, index, predicate).exact,
  );
  if (!conditions.every((each): each is Condition => each !== undefined)) return undefined;
  const condition = junction('AND', conditions);
  const neverTrue = isConstant(condition) && condition.kind === 'OR';
  if (neverTrue || !isSendable(index, ranges !== undefined, condition) || !fitsLimits(condition)) return undefined;

  const verdicts = filter.map(() => ({ trust: 'exact' }) as const);
  const plan = { ...read.plan, path: `${describeRoute(route, ranges, true)} (COUNT)`, verdicts, rows: 1 };
  return { ...read, plan, route: { ...route, filter: condition } };
}

/** A key of 1.5 lies within a range of an integer column, and reading it is an error. */
function mayMeetMisfit(predicate: Predicate): boolean {
  if ('operands' in predicate) return predicate.operands.some(mayMeetMisfit);
  if (predicate.kind === 'opaque') return true;
  const isEquality = predicate.kind === 'in' && !predicate.negated;
  return !isEquality && !['text', 'numeric', 'bytea'].includes(predicate.field.type);
}

function isKeyCondition(model: TableModel, index: Index, predicate: Predicate): boolean {
  if (!('field' in predicate)) return false;
  const slot = slotOf(model, index, predicate.field);
  if (!slot) return false;
  // A number that is stored as a string key, or the reverse, need not convert.
  if (predicate.kind === 'null') return predicate.negated && usualType(slot.place) === slot.type;
  const form = storedForm(predicate, slot.place, slot.type);
  return !('negated' in predicate && predicate.negated) && !(form instanceof Refusal) && form.exact;
}
