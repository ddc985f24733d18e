// Chooses the index for a scan request or a count, and cuts the read into splits.

import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { Predicate } from '../../../catalog/predicate.js';
import type { AggregatePlan, AggregateRequest, ScanPlan, ScanRequest } from '../../../catalog/read.js';
import { canEvaluate } from '../../../catalog/values/evaluate.js';
import { all, fitsLimits, isConstant, junction } from '../model/expression.js';
import type { TableIndex } from '../model/layout.js';
import { maxParallelRequests } from '../model/limits.js';
import type { DynamoModel } from '../model/table.js';
import { withAudit } from './audit.js';
import { estimateByKey, estimateScan, indexSize } from './estimate.js';
import { filterOf } from './filter.js';
import { type Coverage, coverageOf, isGet, type KeyCondition } from './key-conditions.js';
import { directionOf, pinnedColumns, spellingCount } from './order.js';
import {
  accessTo,
  describeAccess,
  type IndexAccess,
  isSendable,
  mayLag,
  type Split,
  splitsByKey,
  splitsOfScan,
  usableIndexes,
} from './splits.js';
import { Obstacle, storedForm, usualType } from './stored-form.js';
import { domainsOf, keyFieldOf } from './tuple-domain.js';

/** One way to read the rows. */
interface Candidate {
  readonly plan: ScanPlan<Split>;
  /** Without what an audit adds. */
  readonly access: IndexAccess;
  readonly coverage: Coverage;
}

const stableBelowRows = 10_000;
const largeFromItems = 1000;
const bytesPerSegment = 2 * 2 ** 20;
const maxSegments = 1_000_000;

export function planScan(model: DynamoModel, request: ScanRequest, consistentRead: boolean): ScanPlan<Split> {
  const { slice } = request;
  if (!slice) return cheapest(model, request, consistentRead).plan;
  if (slice.count > maxSegments) {
    throw new SqlError(SqlState.invalidParameterValue, `DynamoDB cannot cut a table into ${slice.count} slices`, {
      hint: `Ask for at most ${maxSegments}.`,
    });
  }
  // Only DynamoDB knows which segment a key is in, and an index is cut by other keys. So a slice is one segment of the
  // table whatever the filter. Nothing promises that finer segments nest within it.
  return candidateOn(model, model.layout.primary, request, { conditions: undefined, exact: false }).plan;
}

function cheapest(model: DynamoModel, request: ScanRequest, consistentRead: boolean): Candidate {
  const candidatesOn = (index: TableIndex): Candidate[] => {
    const coverage = coverageOf(model, index, domainsOf(model, index, request.filter));
    return coverage ? [candidateOn(model, index, request, coverage)] : [];
  };
  const [table] = candidatesOn(model.layout.primary) as [Candidate];
  // No index beats one GetItem.
  if (table.plan.splits.length === 1 && table.plan.splits[0]?.operation === 'GetItem') return table;
  const candidates = [table, ...usableIndexes(model, consistentRead).slice(1).flatMap(candidatesOn)];
  const keyed = candidates.filter(({ plan }) => !plan.scans);
  // An index may lag behind its table, so scanning one instead has to save much.
  const scans = candidates.filter((each) => each === table || each.plan.records < table.plan.records / 2);
  const effort = ({ plan }: Candidate): number => {
    const share = plan.ordered && request.expectedRows ? Math.min(1, request.expectedRows / plan.rows) : 1;
    return plan.records * share + plan.requests;
  };
  // Fetching most of a large table item by item, after an index, costs more than scanning it.
  const mayScan = keyed.every(({ access }) => access.thenTable && table.plan.records >= largeFromItems);
  return (mayScan ? [...keyed, ...scans] : keyed).reduce((best, each) => (effort(each) < effort(best) ? each : best));
}

function candidateOn(model: DynamoModel, index: TableIndex, request: ScanRequest, coverage: Coverage): Candidate {
  const { conditions } = coverage;
  const { access, verdicts } = accessTo(model, index, request, conditions !== undefined);
  const pinned = pinnedColumns(request.filter);
  const needsNoOrder = request.order.every(({ column }) => pinned.includes(column));
  const isPaged = (request.expectedRows ?? Infinity) < stableBelowRows;

  if (!conditions) {
    const count = needsNoOrder && isPaged ? 1 : segmentCount(model, index);
    const segments = request.slice ? [request.slice] : Array.from({ length: count }, (_, at) => ({ index: at, count }));
    const audit =
      !request.slice && index.name === undefined ? withAudit(model, access, request.filter) : { access, note: '' };
    const path = describeAccess(access, conditions, true) + audit.note;
    const estimate = estimateScan(model, access, request, segments.length);
    const splits = splitsOfScan(audit.access, segments);
    const plan = { request, path, verdicts, splits, ordered: needsNoOrder, scans: true, ...estimate };
    return { plan, access, coverage };
  }

  const [first] = conditions;
  const isAlike = (each: KeyCondition): boolean => !isGet(index, each) && each.equal.length === first?.equal.length;
  const isOne = conditions.length === 1;
  const areSpellings =
    !isOne && conditions.length === spellingCount(model, request.filter) && conditions.every(isAlike);
  const direction =
    first && (isOne || areSpellings) ? directionOf(model, index, first, request.order, pinned) : undefined;
  const ordered = direction !== undefined || !first || needsNoOrder;
  const merge = areSpellings ? 'spellings' : ordered && isPaged ? 'sequence' : undefined;
  const estimate = estimateByKey(model, access, request, conditions);
  const splits = splitsByKey({ ...access, merge, records: estimate.records }, conditions, direction);
  const path = describeAccess(access, conditions, !isOne);
  return { plan: { request, path, verdicts, splits, ordered, scans: false, ...estimate }, access, coverage };
}

function segmentCount({ sample }: DynamoModel, index: TableIndex): number {
  const items = indexSize(sample, index);
  if (sample.complete && items < largeFromItems) return 1;
  return Math.min(maxParallelRequests, Math.max(4, Math.ceil((items * sample.bytesPerItem) / bytesPerSegment)));
}

/**
 * Plans count(*) with Select COUNT. No item comes back to be rechecked, so DynamoDB's own answer has to be exact, and
 * one number cannot also tell of values that do not fit. Hence only conditions on keys qualify.
 */
export function planCount(
  model: DynamoModel,
  request: AggregateRequest,
  consistentRead: boolean,
): AggregatePlan<Split[]> | undefined {
  const { filter, groups, measures } = request;
  const countsRows = groups.length === 0 && measures.every(({ kind }) => kind === 'rows');
  if (!countsRows || model.entity || !filter.every(canEvaluate) || filter.some(mayMeetMisfit)) return undefined;

  const scan = { columns: [], filter, identify: false, order: [] };
  const { plan, access, coverage } = cheapest(model, scan, consistentRead);
  const { splits, ordered: _, ...cost } = plan;
  const { index } = access;
  const byKey = !plan.scans;
  // A number cannot be corrected for the items that an index has yet to hear of.
  if (mayLag(access) || (byKey && !coverage.exact)) return undefined;
  // A get cannot count. Nor can a count audit an index, so one that awaits an audit would scan every time.
  if (splits.some((split) => 'keys' in split || split.access.awaited)) return undefined;

  const exact = filter.map((predicate) =>
    byKey && isKeyCondition(model, index, predicate) ? all() : filterOf(model, index, predicate).exact,
  );
  if (!exact.every((each) => each !== undefined)) return undefined;
  const condition = junction('AND', exact);
  const neverTrue = isConstant(condition) && condition.kind === 'OR';
  if (neverTrue || !isSendable(index, byKey, condition) || !fitsLimits(condition)) return undefined;

  const counting = { ...access, filter: condition, counts: true };
  return {
    ...cost,
    request,
    path: `${describeAccess(access, coverage.conditions, true)} (COUNT)`,
    verdicts: filter.map(() => ({ trust: 'exact' })),
    rows: 1,
    split: splits.map((split) => ({ ...split, access: counting })),
  };
}

/** For example, the key 1.5 lies within a range of an integer column, and reading it is an error. */
function mayMeetMisfit(predicate: Predicate): boolean {
  if ('operands' in predicate) return predicate.operands.some(mayMeetMisfit);
  if (predicate.kind === 'opaque') return true;
  const isEquality = predicate.kind === 'in' && !predicate.negated;
  return !isEquality && !['text', 'numeric', 'bytea'].includes(predicate.field.type);
}

function isKeyCondition(model: DynamoModel, index: TableIndex, predicate: Predicate): boolean {
  if (!('field' in predicate)) return false;
  const keyField = keyFieldOf(model, index, predicate.field);
  if (!keyField) return false;
  // A number that is stored as a string key, or the reverse, need not convert.
  if (predicate.kind === 'null') return predicate.negated && usualType(keyField.place) === keyField.type;
  const form = storedForm(predicate, keyField.place, keyField.type);
  return !('negated' in predicate && predicate.negated) && !(form instanceof Obstacle) && form.exact;
}
