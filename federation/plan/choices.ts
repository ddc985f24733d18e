import type {
  AccessPath,
  AggregatePlan,
  AggregateRequest,
  LookupPlan,
  LookupRequest,
  ScanPlan,
  ScanRequest,
} from '../../catalog/read.js';
import type { Source } from '../../catalog/source.js';
import { predicateOf } from './conditions/index.js';
import { constantValues } from './constants.js';
import type { EarlyStop } from './early-stops.js';
import { fieldOf } from './fields.js';
import type { KeyRoute } from './key-routes.js';
import { type Node, nodeOf, numberOf } from './nodes.js';
import { canRunAlone, type Origin, scansBehind } from './origins.js';
import { type PlanTree, qualsOf, type Scan } from './plan-tree.js';
import { holdsPrimaryKey } from './primary-key.js';
import { filterOf, type Reference } from './references.js';
import type { Summary } from './summaries.js';
import { isFunctionTable } from './table-functions.js';

/** The ways to read one reference, and what each would cost. */

interface Priced {
  readonly reference: Reference;
  readonly access: AccessPath;
  /** The rows that it is expected to deliver. */
  readonly rows: number;
  readonly cost: number;
}

export type ReadChoice = Priced &
  (
    | { readonly kind: 'all'; readonly request: ScanRequest; readonly access: ScanPlan }
    /** `certain`: the first rows are known to be enough, so no trial is needed. */
    | {
        readonly kind: 'limit';
        readonly request: ScanRequest;
        readonly access: ScanPlan;
        readonly limit: EarlyStop;
        readonly certain: boolean;
      }
    | {
        readonly kind: 'aggregate';
        readonly request: AggregateRequest;
        readonly access: AggregatePlan;
        readonly aggregate: Summary;
      }
    | {
        readonly kind: 'lookup';
        readonly request: LookupRequest;
        readonly access: LookupPlan;
        readonly join: KeyRoute;
        readonly instead: AllOption;
      }
  );

export type AllOption = Priced & { readonly kind: 'all'; readonly request: ScanRequest; readonly access: ScanPlan };

export interface Facts {
  readonly tree: PlanTree;
  readonly consistentRead: boolean;
  /** Postgres will plan the statement anew, and not run the plan that it is given. */
  readonly replans?: boolean;
  readonly stops: readonly EarlyStop[];
  readonly summaries: readonly Summary[];
  /** How many records match a scan's conditions, where the store was asked. */
  readonly counts: ReadonlyMap<Scan, number>;
}

/** Costs are in records. A request is a round trip, and takes as much work as a score of them. */
const requestCost = 20;
/** Read units are the bill. One pays for a scan of 8 KB, but for only two reads by key, however little they find. */
const readUnitCost = 10;
export const keyCost = 0.05;
/** A table that seems small may have grown since it was measured, while a lookup costs what it is told to. */
const wholeTableRisk = 100 * requestCost;
/** Keys can repeat, so their number is often far too high, and a lookup that turns out dear gives way to a scan. */
const benefitOfDoubt = 3;
/** Running a part of the plan twice is not free. */
const subplanCost = 20;
/** An choice that can fall back on reading all is priced at least this much below that. */
const preference = { beginning: 1, summary: 2, lookup: 3 } as const;

export function costOf({
  records,
  requests,
  readUnits,
}: Pick<AccessPath, 'records' | 'requests' | 'readUnits'>): number {
  return records + readUnitCost * readUnits + requestCost * requests;
}

function costOfLookup(access: AccessPath, keys: number): number {
  return costOf(access) + keys * keyCost;
}

function isExact({ verdicts }: AccessPath): boolean {
  return verdicts.every(({ trust }) => trust === 'exact');
}

function requestFor({ columns, conditions, shared }: Reference): ScanRequest {
  return { columns, filter: filterOf(conditions), identify: shared, order: [] };
}

/** A summary would take the place of what the table's other references see. */
function soleScan({ scans, shared }: Reference): Scan | undefined {
  return scans.length === 1 && !shared ? scans[0] : undefined;
}

/** Only an edited plan can keep the rows of an early stop apart from those of the table's other references. */
function stoppableScan({ table, scans, shared }: Reference, { replans }: Facts): Scan | undefined {
  return scans.length === 1 && !(shared && (replans || isFunctionTable(table))) ? scans[0] : undefined;
}

const everyRecord: ScanRequest = { columns: [], filter: [], identify: false, order: [] };
const wholeSizes = new WeakMap<Source, number>();

function recordsOfAll(source: Source): number {
  const records = wholeSizes.get(source) ?? source.planScan(everyRecord, false).records;
  wholeSizes.set(source, records);
  return records;
}

export function readingAll(reference: Reference, { counts, consistentRead }: Facts): AllOption {
  const { source } = reference.table;
  const request = requestFor(reference);
  const planned = source.planScan(request, consistentRead);
  const count = reference.scans.length === 1 ? counts.get(reference.scans[0] as Scan) : undefined;
  const requests = (rows: number): number =>
    Math.max(1, Math.ceil((planned.requests * rows) / Math.max(1, planned.rows)));
  const access = count === undefined ? planned : { ...planned, rows: count, records: count, requests: requests(count) };
  const isWhole = request.filter.length === 0 || planned.records >= recordsOfAll(source);
  const risk = count === undefined && isWhole ? wholeTableRisk : 0;
  return { kind: 'all', reference, request, access, rows: access.rows, cost: costOf(access) + risk };
}

/** `survival` is the share of the driver's rows that the other tables under the LIMIT are expected to let through. */
export function readingBeginning(all: AllOption, stop: EarlyStop, survival: number, facts: Facts): ReadChoice[] {
  const { tree, consistentRead } = facts;
  const { reference } = all;
  if (stoppableScan(reference, facts) !== stop.scan) return [];
  const wanted = stop.lossless ? stop.rows : Math.ceil(stop.rows / survival);
  const request = { ...all.request, order: stop.order, expectedRows: stop.rows };
  const plan = reference.table.source.planScan(request, consistentRead);
  const certain = stop.lossless && isExact(plan);
  if (stop.order.length > 0 && !plan.ordered) return [];
  // In a trial, the rows of the other branches would fill the LIMIT whatever this one still holds.
  if (!certain && (stop.inBranch || !canRunAlone(stop.limit, tree))) return [];
  const share = Math.min(1, wanted / Math.max(1, all.rows));
  const whole = stop.order.length > 0 ? plan : all.access;
  const access = {
    ...plan,
    rows: all.rows * share,
    records: whole.records * share,
    requests: Math.max(1, whole.requests * share),
    readUnits: whole.readUnits * share,
  };
  const cost = Math.min(costOf(access), all.cost - preference.beginning);
  return [{ kind: 'limit', reference, request, limit: stop, certain, access, rows: access.rows, cost }];
}

export function summarizing(all: AllOption, { summaries, stops, consistentRead }: Facts): ReadChoice[] {
  const { reference } = all;
  return summaries
    .filter(({ scan }) => scan === soleScan(reference))
    .flatMap((summary) => {
      const { groups, measures, onePerGroup, original } = summary;
      const stop = stops.find(({ limit, order }) => limit.inputs[0]?.node === original && order.length === 0);
      const request = {
        filter: all.request.filter,
        groups,
        measures,
        enoughGroups: onePerGroup ? stop?.rows : undefined,
      };
      const access = reference.table.source.aggregates?.plan(request, consistentRead);
      if (!access) return [];
      const cost = Math.min(costOf(access), all.cost - preference.summary);
      return [{ kind: 'aggregate', reference, request, aggregate: summary, access, rows: access.rows, cost }];
    });
}

function keysOutOf(origin: Origin, rowsOf: (scan: Scan) => number): number {
  if (origin.kind === 'scan') return rowsOf(origin.scan);
  if (!origin.step) return 1;
  const { node } = origin.step;
  const rowsRead = scansBehind(origin).map(rowsOf);
  // Postgres's estimate is as good as any where it has no feed to guess about.
  if (rowsRead.length === 0) return numberOf(node, 'plan_rows');
  const count = nodeOf(node, 'limitCount');
  const limit = Number((count && constantValues(count)?.[0]) ?? Number.POSITIVE_INFINITY);
  return Math.min(limit, Math.max(...rowsRead) / 2);
}

export function expectedKeys({ supply }: KeyRoute, rowsOf: (scan: Scan) => number): number {
  const keys = supply.reduce((sum, origin) => sum + keysOutOf(origin, rowsOf), 0);
  return Math.max(1, Math.ceil(keys));
}

/** The route's one origin, if each row that its read is expected to deliver gives a key. */
function countedOrigin(
  { supply: [origin, ...others] }: KeyRoute,
  { builtins }: PlanTree,
): (Origin & { kind: 'scan' }) | undefined {
  if (origin?.kind !== 'scan' || others.length > 0) return undefined;
  // No estimate tells how many rows pass a condition that only Postgres understands.
  const isEstimated = (qual: Node): boolean =>
    predicateOf(qual, { scan: origin.scan, builtins, evaluate: () => undefined }).kind !== 'opaque';
  return qualsOf(origin.scan).every(isEstimated) ? origin : undefined;
}

/** Whether the origin's table is expected to hold one row for each key. */
function hasDistinctKeys({ scan, expressions }: Origin & { kind: 'scan' }, { builtins }: PlanTree): boolean {
  if (holdsPrimaryKey(expressions, scan, builtins)) return true;
  const keyFields = expressions.flatMap((expression) => fieldOf(expression, scan, builtins) ?? []);
  if (keyFields.length < expressions.length || isFunctionTable(scan.table)) return false;
  if (keyFields.some(({ array, type }) => array || type === 'jsonb')) return false;
  return (scan.table.source.lookups?.plan({ ...everyRecord, keyFields }, 1, false)?.rows ?? Infinity) <= 1;
}

/** The keys that a route is expected to bring. */
export interface Keys {
  readonly route: KeyRoute;
  readonly count: number;
  /** The most that the reads which take keys from this one could lose if it were not keyed. */
  atStake(): number;
}

/** Whether reading all is the better way even if the keys repeat more than expected. */
function isOutdone(all: AllOption, { route, count, atStake }: Keys, access: LookupPlan, tree: PlanTree): boolean {
  const estimate = costOfLookup(access, count);
  if (estimate > all.cost * benefitOfDoubt) return true;
  const { records } = all.access;
  // So many keys reach most of the table, and reading it all adds at most half to what their own read takes.
  const reachMost = records >= wholeTableRisk && count >= 2 * records;
  // For keys that one wave of requests would serve, the choice can wait until they are known.
  const isDearer =
    count > access.batchSize * access.concurrency && estimate > all.cost && estimate > all.cost + atStake();
  const origin = reachMost || isDearer ? countedOrigin(route, tree) : undefined;
  return origin !== undefined && (reachMost || hasDistinctKeys(origin, tree));
}

export function lookingUp(all: AllOption, expected: Keys, facts: Facts): ReadChoice[] {
  const { route, count: keys } = expected;
  const { reference } = all;
  const { source } = reference.table;
  const others = reference.conditions.filter(({ qual }) => !qual || !route.quals.includes(qual));
  const plain: LookupRequest = { ...all.request, filter: filterOf(others), keyFields: route.fields };
  const plainPlan = source.lookups?.plan(plain, keys, facts.consistentRead);
  if (!plainPlan) return [];

  // A lateral `ORDER BY … LIMIT 3` needs three rows for each key, when the key is all that ties it to the outer row.
  const isPerKey = route.quals.length === route.fields.length && isExact(plainPlan);
  const stop = facts.stops.find(
    ({ scan, lossless, withTies }) => isPerKey && lossless && !withTies && scan === stoppableScan(reference, facts),
  );
  const request = stop ? { ...plain, order: stop.order, rowsPerKey: stop.rows } : plain;
  const access = (stop && source.lookups?.plan(request, keys, facts.consistentRead)) || plainPlan;

  const estimate = costOfLookup(access, keys);
  if (isOutdone(all, expected, access, facts.tree)) return [];
  const reruns = route.supply.filter((origin) => origin.kind === 'subplan' && scansBehind(origin).length > 0).length;
  // Of two routes that both get the benefit of the doubt, the one with the lower estimate still wins.
  const cost =
    Math.min(estimate, all.cost - preference.lookup + estimate / (all.cost * benefitOfDoubt)) + reruns * subplanCost;
  return [
    {
      kind: 'lookup',
      reference,
      request,
      join: route,
      access,
      instead: all,
      rows: Math.min(access.rows, all.rows),
      cost,
    },
  ];
}
