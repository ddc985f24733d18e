import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { ScanPlan, ScanRequest, Slice } from '../../../catalog/read.js';
import type { Index } from '../model/layout.js';
import type { TableModel } from '../model/table.js';
import { describeAudit, indexesLackingParts, indexesPassedOver, indexesToAudit } from './audit.js';
import { boxesOf } from './boxes.js';
import { type Cost, costOfGets, costOfPages, indexSize, itemsIn, recordsIn, shareMatching, total } from './estimate.js';
import { coverageOf, isGet, type KeyRange } from './key-ranges.js';
import { type Direction, directionOf, pinnedColumns, spellingCount } from './order.js';
import { describeRoute, narrows, type Route, routeOf, usableIndexes } from './route.js';

export interface ReadStrategy {
  readonly plan: Omit<ScanPlan, 'request' | 'splits'>;
  readonly route: Route;
  /** Undefined for a scan. */
  readonly ranges: readonly KeyRange[] | undefined;
  /** The parts of a scan. */
  readonly segments: readonly Slice[];
  readonly direction: Direction;
  /** Whether rows come in the same order each time, as paging with LIMIT and OFFSET needs. */
  readonly stable: boolean;
  /** Whether the ranges are one, under each spelling of its key. */
  readonly isRespelled: boolean;
  /** The indexes in doubt that it settles, if it is read to the end. */
  readonly audited: readonly Index[];
  /** One of them that would spare it the scan. */
  readonly awaited: Index | undefined;
}

const stableBelowRows = 10_000;
const largeFromItems = 1000;
const bytesPerSegment = 2 * 2 ** 20;
const maxSegments = 1_000_000;
export const maxParallelRequests = 16;

export function isOneGet({ route, ranges }: ReadStrategy): boolean {
  return ranges?.length === 1 && isGet(route.index, ranges[0] as KeyRange);
}

export function planRead(model: TableModel, request: ScanRequest, consistentRead: boolean): ReadStrategy {
  if (request.slice) return planSlice(model, request, request.slice);
  const strategiesOn = (index: Index): ReadStrategy[] => {
    const coverage = coverageOf(model, index, boxesOf(model, index, { kind: 'and', operands: request.filter }));
    return coverage ? [strategyOn(model, index, request, coverage.ranges)] : [];
  };
  const [table] = strategiesOn(model.layout.primary) as [ReadStrategy];
  // No index beats one GetItem.
  if (isOneGet(table)) return table;
  const strategies = [table, ...usableIndexes(model, consistentRead).slice(1).flatMap(strategiesOn)];
  // An audit may end between planning a read and starting it, which must not cost the read the order it promised.
  const canOrder = strategies.some(({ plan }) => plan.ordered);
  const candidates = strategies.filter(({ plan, route }) => plan.ordered || !canOrder || !route.index.audit.outcome);
  const keyed = candidates.filter(({ ranges }) => ranges);
  // An index may lag behind its table, so scanning one instead has to save much.
  const scans = candidates.filter((each) => each === table || each.plan.records < table.plan.records / 2);
  const effort = ({ plan }: ReadStrategy): number => {
    const share = plan.ordered && request.expectedRows ? Math.min(1, request.expectedRows / plan.rows) : 1;
    return plan.records * share + plan.requests;
  };
  // Fetching most of a large table item by item, after an index, costs more than scanning it.
  const mayScan = keyed.every(({ route }) => route.thenTable && table.plan.records >= largeFromItems);
  return (mayScan ? [...keyed, ...scans] : keyed).reduce((best, each) => (effort(each) < effort(best) ? each : best));
}

/**
 * Only DynamoDB knows which segment a key is in, and an index is cut by other keys, so a slice is one segment of the
 * table whatever the filter. Nothing promises that finer segments nest within it.
 */
function planSlice(model: TableModel, request: ScanRequest, slice: Slice): ReadStrategy {
  if (slice.count > maxSegments) {
    throw new SqlError(SqlState.invalidParameterValue, `DynamoDB cannot cut a table into ${slice.count} slices`, {
      hint: `Ask for at most ${maxSegments}.`,
    });
  }
  return strategyOn(model, model.layout.primary, request, undefined);
}

function strategyOn(
  model: TableModel,
  index: Index,
  request: ScanRequest,
  ranges: readonly KeyRange[] | undefined,
): ReadStrategy {
  const route = routeOf(model, index, request, ranges !== undefined);

  const pinned = pinnedColumns(request.filter);
  const only = ranges?.length === 1 ? ranges[0] : undefined;
  const isAlike = (range: KeyRange): boolean =>
    !isGet(index, range) && range.equal.length === ranges?.[0]?.equal.length;
  const isRespelled = !only && ranges?.length === spellingCount(model, request.filter) && ranges.every(isAlike);
  const range = isRespelled ? ranges[0] : only;
  const direction = range && directionOf(model, index, range, request.order, pinned);
  const ordered =
    direction !== undefined || ranges?.length === 0 || request.order.every(({ column }) => pinned.includes(column));
  const stable = ordered && (request.expectedRows ?? Infinity) < stableBelowRows;
  const segments = request.slice ? [request.slice] : cutInto(stable || ranges ? 1 : segmentsFor(model, index));
  const estimate = ranges
    ? estimateRanges(model, route, request, ranges)
    : estimateScan(model, route, request, segments.length);
  const scansTable = !ranges && !request.slice && index.name === undefined;
  const audited = scansTable ? indexesToAudit(model.layout) : [];
  const passedOver = scansTable ? indexesPassedOver(model, request.filter) : [];
  const lacking = scansTable ? indexesLackingParts(model, request.filter) : [];
  const awaited = passedOver.find((each) => audited.includes(each));
  const path = describeRoute(route, ranges, !only) + describeAudit(audited, passedOver, lacking);
  const plan = { path, verdicts: route.verdicts, ordered, scans: !ranges, ...estimate };
  return { plan, route, ranges, segments, direction: direction ?? 'forward', stable, isRespelled, audited, awaited };
}

function cutInto(count: number): Slice[] {
  return Array.from({ length: count }, (_, index) => ({ index, count }));
}

function segmentsFor({ sample }: TableModel, index: Index): number {
  const items = indexSize(sample, index);
  if (sample.complete && items < largeFromItems) return 1;
  return Math.min(maxParallelRequests, Math.max(4, Math.ceil((items * sample.bytesPerItem) / bytesPerSegment)));
}

type Estimate = Cost & { readonly rows: number };

function estimateScan(model: TableModel, route: Route, request: ScanRequest, segments: number): Estimate {
  const { sample } = model;
  const records = indexSize(sample, route.index) / (request.slice?.count ?? 1);
  const rows = records * shareMatching(model, request.filter, itemsIn(sample, route.index));
  return rounded(rows, costOfPages(sample, records, segments), costOfGets(sample, route.thenTable ? records : 0));
}

/** With `keys`, the ranges are those of one typical key of that many. */
export function estimateRanges(
  model: TableModel,
  { index, thenTable }: Route,
  { filter }: ScanRequest,
  ranges: readonly KeyRange[],
  keys?: { readonly count: number; readonly rowsEach: number },
): Estimate {
  const { sample } = model;
  const queries = ranges.filter((range) => !isGet(index, range));
  const others = filter.filter((predicate) => !narrows(model, index, predicate));
  const items = itemsIn(sample, index);
  const share =
    others.length === 0 ? 1 : Math.min(1, shareMatching(model, others, items) / shareMatching(model, [], items));

  const count = keys?.count ?? 1;
  const gets = (ranges.length - queries.length) * count;
  const recordsEach = recordsIn(sample, index, queries, keys !== undefined);
  const records = Math.min(recordsEach, (keys?.rowsEach ?? Infinity) / share) * count;
  const fetched = costOfGets(sample, gets + (thenTable ? records : 0));
  return rounded((gets + records) * share, costOfPages(sample, records, queries.length * count), fetched);
}

function rounded(rows: number, ...costs: Cost[]): Estimate {
  const { records, requests, readUnits } = total(...costs);
  return { rows: Math.ceil(rows), records: Math.ceil(records), requests, readUnits };
}
