import {
  type AllOption,
  expectedKeys,
  type Facts,
  type Keys,
  lookingUp,
  type ReadChoice,
  readingAll,
  readingBeginning,
  summarizing,
} from './choices.js';
import type { KeyRoute } from './key-routes.js';
import { withKnockOn } from './knock-on.js';
import { dependsOnRowOrder, scansBehind } from './origins.js';
import { type Scan, scansUnder } from './plan-tree.js';
import { merged, type Reference } from './references.js';
import { remembered } from './remembered.js';

/** Picks an choice for every reference. Each choice comes after those that supply its keys. */

/** Only the cheapest few references are tried as the place to start. */
const mostStarts = 8;

/** Asking a store for a plan is not free, so each question is put once. */
interface Prices {
  readonly facts: Facts;
  all(reference: Reference): AllOption;
  lookup(all: AllOption, keys: Keys): readonly ReadChoice[];
}

/** A route that can be taken once the scans that supply its keys have their choices. */
interface WaitingRoute {
  readonly route: KeyRoute;
  readonly all: AllOption;
  readonly needs: readonly Scan[];
}

export function totalCost(choices: readonly ReadChoice[]): number {
  return choices.reduce((sum, { cost }) => sum + cost, 0);
}

function cheapest<T>(candidates: readonly T[], cost: (candidate: T) => number): T {
  return candidates.reduce((best, candidate) => (cost(candidate) < cost(best) ? candidate : best));
}

function pricesFor(facts: Facts): Prices {
  const alls = new Map<Reference, AllOption>();
  const lookups = new Map<KeyRoute, Map<number, ReadChoice[]>>();
  return {
    facts,
    all: (reference) => remembered(alls, reference, () => readingAll(reference, facts)),
    lookup(all, keys) {
      const byKeys = remembered(lookups, keys.route, () => new Map<number, ReadChoice[]>());
      return remembered(byKeys, keys.count, () => lookingUp(all, keys, facts));
    },
  };
}

function selectivity({ reference, rows }: AllOption): number {
  return Math.min(1, Math.max(1, rows) / Math.max(1, reference.table.source.table.estimatedRows));
}

/** The choices that need no keys. */
function directOptions(all: AllOption, alls: readonly AllOption[], facts: Facts): ReadChoice[] {
  const summaries = summarizing(all, facts);
  // DISTINCT with a LIMIT that it never reaches would read every row; a summary reads none.
  if (summaries.length > 0) return summaries;
  const beginnings = facts.stops
    .filter(({ scan }) => all.reference.scans.includes(scan))
    .flatMap((stop) => {
      const joined = new Set(scansUnder(stop.limit));
      const survival = alls
        .filter((other) => other !== all && other.reference.scans.some((scan) => joined.has(scan)))
        .reduce((share, other) => share * selectivity(other), 1);
      return readingBeginning(all, stop, survival, facts);
    });
  return [all, ...beginnings];
}

function waitingRoutes(routes: readonly KeyRoute[], alls: readonly AllOption[]): WaitingRoute[] {
  const allOfScan = new Map(alls.flatMap((all) => all.reference.scans.map((scan) => [scan, all] as const)));
  const isShared = (scan: Scan): boolean => allOfScan.get(scan)?.reference.shared === true;
  return routes.flatMap((route) => {
    const all = allOfScan.get(route.scan);
    // Rows that another reference adds to the feed later could change which of several ties come first.
    const unsteady = route.supply.some((origin) => dependsOnRowOrder(origin) && scansBehind(origin).some(isShared));
    if (all?.reference.scans.length !== 1 || unsteady) return [];
    return { route, all, needs: route.supply.flatMap(scansBehind).filter((scan) => allOfScan.has(scan)) };
  });
}

function keysOf(route: KeyRoute, routes: readonly WaitingRoute[], chosen: ReadonlyMap<Scan, ReadChoice>): Keys {
  const atStake = (): number => {
    const onward = routes.filter((next) => next.needs.includes(route.scan) && !chosen.has(next.route.scan));
    return totalCost([...new Set(onward.map(({ all }) => all))]);
  };
  return { route, count: expectedKeys(route, (scan) => chosen.get(scan)?.rows ?? 0), atStake };
}

/** A table has one choice, and a LIMIT stops one table early, or one in each branch of a UNION ALL. */
function excludes(chosen: ReadChoice, other: ReadChoice): boolean {
  if (chosen.reference === other.reference) return true;
  if (chosen.kind !== 'limit' || other.kind !== 'limit') return false;
  return chosen.limit.limit === other.limit.limit && !(chosen.limit.inBranch && other.limit.inBranch);
}

type Choice = (open: readonly ReadChoice[]) => ReadChoice;

const byCost: Choice = (open) => cheapest(open, ({ cost }) => cost);

/** A dear lookup may be the only way to the keys of a table that would otherwise be read whole. */
const lookupsFirst: Choice = (open) => {
  const lookups = open.filter(({ kind }) => kind === 'lookup');
  return byCost(lookups.length > 0 ? lookups : open);
};

/** Starts with `first`, and then always chooses among the choices that what is already chosen allows. */
function greedyOrder(
  first: ReadChoice,
  choose: Choice,
  independent: readonly ReadChoice[],
  routes: readonly WaitingRoute[],
  prices: Prices,
): ReadChoice[] {
  const chosen = new Map<Scan, ReadChoice>();
  const missing = new Map(routes.map((waiting) => [waiting, [...waiting.needs]]));
  let open = [...independent];
  for (let next = first; ; next = choose(open)) {
    for (const scan of next.reference.scans) chosen.set(scan, next);
    open = open.filter((other) => !excludes(next, other));
    if (open.length === 0) return [...new Set(chosen.values())];
    for (const [waiting, scans] of missing) {
      while (chosen.has(scans.at(-1) as Scan)) scans.pop();
      if (scans.length > 0) continue;
      missing.delete(waiting);
      const { route, all } = waiting;
      if (!chosen.has(route.scan)) open.push(...prices.lookup(all, keysOf(route, routes, chosen)));
    }
  }
}

function bestOrder(references: readonly Reference[], routes: readonly KeyRoute[], prices: Prices): ReadChoice[] {
  const alls = references.map(prices.all);
  const usable = waitingRoutes(routes, alls);
  const waiting = usable.filter(({ needs }) => needs.length > 0);
  const byStatementKeys = usable
    .filter(({ needs }) => needs.length === 0)
    .flatMap(({ route, all }) => prices.lookup(all, keysOf(route, waiting, new Map())));
  const independent = [...alls.flatMap((all) => directOptions(all, alls, prices.facts)), ...byStatementKeys];

  const starts = new Map<Reference, ReadChoice>();
  for (const choice of independent.toSorted((left, right) => left.cost - right.cost)) {
    remembered(starts, choice.reference, () => choice);
  }
  const choices = references.length > 2 ? [byCost, lookupsFirst] : [byCost];
  const orders = [...starts.values()]
    .slice(0, waiting.length > 0 ? mostStarts : 1)
    .flatMap((first) => choices.map((choose) => greedyOrder(first, choose, independent, waiting, prices)));
  return orders.length === 0 ? [] : cheapest(orders, totalCost);
}

/** The references to one table become one read, or a summary each, wherever that is no dearer. */
export function chooseReads(
  byTable: readonly (readonly Reference[])[],
  routes: readonly KeyRoute[],
  facts: Facts,
): ReadChoice[] {
  const prices = pricesFor(facts);
  let groups = byTable;
  let chosen = bestOrder(groups.flat(), routes, prices);
  for (const group of byTable.filter(({ length }) => length > 1)) {
    const tryInstead = (references: readonly Reference[], isAllowed = (_: ReadChoice): boolean => true): void => {
      const others = groups.map((other) => (other[0]?.table === group[0]?.table ? references : other));
      const candidate = bestOrder(others.flat(), routes, prices);
      const allowed = candidate.every((choice) => !references.includes(choice.reference) || isAllowed(choice));
      if (allowed && totalCost(candidate) <= totalCost(chosen)) [groups, chosen] = [others, candidate];
    };
    tryInstead([merged(group)]);
    // Summaries can share a feed with each other, as each finds its own rows there, but not with records.
    if (group.every(({ scans }) => facts.summaries.some(({ scan }) => scans.includes(scan)))) {
      tryInstead(
        group.map((reference) => ({ ...reference, shared: false })),
        ({ kind }) => kind === 'aggregate',
      );
    }
  }
  return withKnockOn(chosen);
}
