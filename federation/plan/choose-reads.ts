import type { KeyRoute } from './key-routes.js';
import {
  type AllOption,
  type Facts,
  lookingUp,
  type Option,
  readingAll,
  readingBeginning,
  scansBehind,
  summarizing,
} from './options.js';
import { type Scan, type Step, scansUnder, stepsUnder } from './plan-tree.js';
import { merged, type Reference } from './references.js';

/** Picks an option for every reference. Each option comes after those that supply its keys. */

/** Only the cheapest few references are tried as the place to start. */
const mostStarts = 8;

export function totalCost(options: readonly Option[]): number {
  return options.reduce((sum, { cost }) => sum + cost, 0);
}

function cheapest<T>(candidates: readonly T[], cost: (candidate: T) => number): T {
  return candidates.reduce((best, candidate) => (cost(candidate) < cost(best) ? candidate : best));
}

/** Whether the step's output can depend on the order in which rows reach it, as with ties under a LIMIT. */
export function dependsOnRowOrder(step: Step): boolean {
  return [...stepsUnder(step)].some(({ node }) =>
    ['LIMIT', 'WINDOWAGG', 'UNIQUE', 'AGG', 'GROUP', 'SETOP'].includes(node.tag),
  );
}

function selectivity({ reference, rows }: AllOption): number {
  return Math.min(1, Math.max(1, rows) / Math.max(1, reference.table.source.table.estimatedRows));
}

function directOptions(all: AllOption, everyAll: readonly AllOption[], facts: Facts): Option[] {
  const summaries = summarizing(all, facts);
  // DISTINCT with a LIMIT that it never reaches would read every row; a summary reads none.
  if (summaries.length > 0) return summaries;
  const beginnings = facts.stops.flatMap((stop) => {
    if (!all.reference.scans.includes(stop.scan)) return [];
    const joined = scansUnder(stop.limit);
    const others = everyAll.filter(
      (other) => other !== all && other.reference.scans.some((scan) => joined.includes(scan)),
    );
    return readingBeginning(
      all,
      stop,
      others.reduce((share, other) => share * selectivity(other), 1),
      facts,
    );
  });
  return [all, ...beginnings];
}

/** Greedy from each start: always takes the cheapest option that what is already chosen allows. */
function bestOrder(references: readonly Reference[], routes: readonly KeyRoute[], facts: Facts): Option[] {
  const alls = references.map((reference) => readingAll(reference, facts));
  const direct = new Map(alls.map((all) => [all, directOptions(all, alls, facts)]));
  const isRead = (scan: Scan): boolean => references.some(({ scans }) => scans.includes(scan));

  const optionsAfter = (all: AllOption, chosen: readonly Option[]): Option[] => {
    const optionFor = (scan: Scan): Option | undefined =>
      chosen.find(({ reference }) => reference.scans.includes(scan));
    const isSupplied = ({ supply }: KeyRoute): boolean =>
      supply.every((origin) => {
        const behind = scansBehind(origin).filter(isRead).map(optionFor);
        // Rows that another reference adds to the feed later could change which of several ties come first.
        const mustStayAsIs = origin.kind === 'subplan' && origin.step !== undefined && dependsOnRowOrder(origin.step);
        return behind.every((option) => option && !(mustStayAsIs && option.reference.shared));
      });
    const { scans } = all.reference;
    const usable = routes.filter((route) => scans.length === 1 && route.scan === scans[0] && isSupplied(route));
    const limitIsTaken = (option: Option): boolean =>
      option.kind === 'beginning' &&
      chosen.some((other) => other.kind === 'beginning' && other.stop.limit === option.stop.limit);
    return [
      ...(direct.get(all) ?? []).filter((option) => !limitIsTaken(option)),
      ...usable.flatMap((route) => lookingUp(all, route, (scan) => optionFor(scan)?.rows ?? 0, facts)),
    ];
  };
  const best = (among: readonly AllOption[], chosen: readonly Option[]): Option =>
    cheapest(
      among.flatMap((all) => optionsAfter(all, chosen)),
      ({ cost }) => cost,
    );
  const from = (start: AllOption): Option[] => {
    const chosen = [best([start], [])];
    for (let rest = alls.filter((all) => all !== start); rest.length > 0; ) {
      const next = best(routes.length > 0 ? rest : rest.slice(0, 1), chosen);
      chosen.push(next);
      rest = rest.filter((all) => all.reference !== next.reference);
    }
    return chosen;
  };
  const starts = alls.toSorted((left, right) => best([left], []).cost - best([right], []).cost);
  const orders = starts.slice(0, routes.length > 0 ? mostStarts : 1).map(from);
  return orders.length === 0 ? [] : cheapest(orders, totalCost);
}

export function chooseReads(
  byTable: readonly (readonly Reference[])[],
  routes: readonly KeyRoute[],
  facts: Facts,
): Option[] {
  let groups = byTable;
  let chosen = bestOrder(groups.flat(), routes, facts);
  for (const group of byTable.filter(({ length }) => length > 1)) {
    const withMerge = groups.map((other) => (other === group ? [merged(group)] : other));
    const candidate = bestOrder(withMerge.flat(), routes, facts);
    if (totalCost(candidate) <= totalCost(chosen)) [groups, chosen] = [withMerge, candidate];
  }
  return chosen;
}
