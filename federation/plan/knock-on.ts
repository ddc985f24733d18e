import type { ReadChoice } from './choices.js';
import { scansBehind } from './origins.js';

/**
 * A lookup that gives way to a scan passes on the keys of all rows, and makes the lookups that it supplies dearer.
 * This adds that to the price of its scan. Each choice comes after those that supply its keys.
 */
export function withKnockOn(choices: readonly ReadChoice[]): ReadChoice[] {
  const priced: ReadChoice[] = [];
  for (const choice of choices.toReversed()) {
    if (choice.kind !== 'lookup') {
      priced.unshift(choice);
      continue;
    }
    const { reference, rows, instead } = choice;
    const growth = instead.rows / Math.max(1, rows);
    let { cost } = instead;
    for (const next of priced) {
      if (next.kind !== 'lookup') continue;
      if (next.join.supply.flatMap(scansBehind).some((scan) => reference.scans.includes(scan)))
        cost += Math.max(0, Math.min(next.cost * growth, next.instead.cost) - next.cost);
    }
    priced.unshift({ ...choice, instead: { ...instead, cost } });
  }
  return priced;
}
