import { dependsOnRowOrder, scansBehind } from '../analysis/origins.js';
import { type BindJoin, type FullChoice, type ReadChoice, type Reference, totalCost } from '../choices.js';
import { type Scan, scansUnder } from '../plan-tree.js';
import { remembered } from '../remembered.js';
import type { Planning } from '../rule.js';
import {
  aggregatingInStore,
  type ExpectedKeys,
  expectedKeys,
  lookingUp,
  readingAll,
  readingFirstRows,
} from './pricing.js';

/** A greedy search for the cheapest order in which references can be read, each with keys from those before it. */

/** Only the cheapest few references are tried as the place to start. */
const mostStarts = 8;

/** Asking a store for a plan is not free, so each question is put once. */
interface Prices {
  readonly planning: Planning;
  all(reference: Reference): FullChoice;
  lookup(all: FullChoice, keys: ExpectedKeys): readonly ReadChoice[];
}

/** A bind join that can be taken once the scans that supply its keys have their choices. */
interface WaitingJoin {
  readonly join: BindJoin;
  readonly all: FullChoice;
  readonly needs: readonly Scan[];
}

function cheapest<T>(candidates: readonly T[], cost: (candidate: T) => number): T {
  return candidates.reduce((best, candidate) => (cost(candidate) < cost(best) ? candidate : best));
}

export function pricesFor(planning: Planning): Prices {
  const alls = new Map<Reference, FullChoice>();
  const lookups = new Map<BindJoin, Map<number, ReadChoice[]>>();
  return {
    planning,
    all: (reference) => remembered(alls, reference, () => readingAll(reference, planning)),
    lookup(all, keys) {
      const byKeys = remembered(lookups, keys.join, () => new Map<number, ReadChoice[]>());
      return remembered(byKeys, keys.count, () => lookingUp(all, keys, planning));
    },
  };
}

function selectivity({ reference, rows }: FullChoice): number {
  return Math.min(1, Math.max(1, rows) / Math.max(1, reference.table.source.table.estimatedRows));
}

/** The choices that need no keys. */
function directChoices(all: FullChoice, alls: readonly FullChoice[], planning: Planning): ReadChoice[] {
  const aggregates = aggregatingInStore(all, planning);
  // DISTINCT with a LIMIT that it never reaches would read every row; an aggregate reads none.
  if (aggregates.length > 0) return aggregates;
  const limited = planning.limits
    .filter(({ scan }) => all.reference.scans.includes(scan))
    .flatMap((limit) => {
      const joined = new Set(scansUnder(limit.node));
      const survival = alls
        .filter((other) => other !== all && other.reference.scans.some((scan) => joined.has(scan)))
        .reduce((share, other) => share * selectivity(other), 1);
      return readingFirstRows(all, limit, survival, planning);
    });
  return [all, ...limited];
}

function waitingJoins(joins: readonly BindJoin[], alls: readonly FullChoice[]): WaitingJoin[] {
  const allOfScan = new Map(alls.flatMap((all) => all.reference.scans.map((scan) => [scan, all] as const)));
  const isShared = (scan: Scan): boolean => allOfScan.get(scan)?.reference.shared === true;
  return joins.flatMap((join) => {
    const all = allOfScan.get(join.scan);
    // Rows that another reference adds to the feed later could change which of several ties come first.
    const unsteady = join.supply.some((origin) => dependsOnRowOrder(origin) && scansBehind(origin).some(isShared));
    if (all?.reference.scans.length !== 1 || unsteady) return [];
    return { join, all, needs: join.supply.flatMap(scansBehind).filter((scan) => allOfScan.has(scan)) };
  });
}

function keysOf(join: BindJoin, joins: readonly WaitingJoin[], chosen: ReadonlyMap<Scan, ReadChoice>): ExpectedKeys {
  const atStake = (): number => {
    const onward = joins.filter((next) => next.needs.includes(join.scan) && !chosen.has(next.join.scan));
    return totalCost([...new Set(onward.map(({ all }) => all))]);
  };
  return { join, count: expectedKeys(join, (scan) => chosen.get(scan)?.rows ?? 0), atStake };
}

/** A table has one choice, and a LIMIT stops one table early, or one in each branch of a UNION ALL. */
function excludes(chosen: ReadChoice, other: ReadChoice): boolean {
  if (chosen.reference === other.reference) return true;
  if (chosen.kind !== 'limit' || other.kind !== 'limit') return false;
  return chosen.limit.node === other.limit.node && !(chosen.limit.inBranch && other.limit.inBranch);
}

type Strategy = (open: readonly ReadChoice[]) => ReadChoice;

const byCost: Strategy = (open) => cheapest(open, ({ cost }) => cost);

/** A dear lookup may be the only way to the keys of a table that would otherwise be read whole. */
const lookupsFirst: Strategy = (open) => {
  const lookups = open.filter(({ kind }) => kind === 'lookup');
  return byCost(lookups.length > 0 ? lookups : open);
};

/** Starts with `first`, and then always picks among the reads that those so far make possible. */
function greedyOrder(
  first: ReadChoice,
  choose: Strategy,
  independent: readonly ReadChoice[],
  joins: readonly WaitingJoin[],
  prices: Prices,
): ReadChoice[] {
  const chosen = new Map<Scan, ReadChoice>();
  const missing = new Map(joins.map((waiting) => [waiting, [...waiting.needs]]));
  let open = [...independent];
  for (let next = first; ; next = choose(open)) {
    for (const scan of next.reference.scans) chosen.set(scan, next);
    open = open.filter((other) => !excludes(next, other));
    if (open.length === 0) return [...new Set(chosen.values())];
    for (const [waiting, scans] of missing) {
      while (chosen.has(scans.at(-1) as Scan)) scans.pop();
      if (scans.length > 0) continue;
      missing.delete(waiting);
      const { join, all } = waiting;
      if (!chosen.has(join.scan)) open.push(...prices.lookup(all, keysOf(join, joins, chosen)));
    }
  }
}

export function bestOrder(references: readonly Reference[], prices: Prices): ReadChoice[] {
  const alls = references.map(prices.all);
  const usable = waitingJoins(prices.planning.joins, alls);
  const waiting = usable.filter(({ needs }) => needs.length > 0);
  const byStatementKeys = usable
    .filter(({ needs }) => needs.length === 0)
    .flatMap(({ join, all }) => prices.lookup(all, keysOf(join, waiting, new Map())));
  const independent = [...alls.flatMap((all) => directChoices(all, alls, prices.planning)), ...byStatementKeys];

  const starts = new Map<Reference, ReadChoice>();
  for (const choice of independent.toSorted((left, right) => left.cost - right.cost)) {
    remembered(starts, choice.reference, () => choice);
  }
  const strategies = references.length > 2 ? [byCost, lookupsFirst] : [byCost];
  const orders = [...starts.values()]
    .slice(0, waiting.length > 0 ? mostStarts : 1)
    .flatMap((first) => strategies.map((choose) => greedyOrder(first, choose, independent, waiting, prices)));
  return orders.length === 0 ? [] : cheapest(orders, totalCost);
}
