import { totalCost } from '../choices.js';
import type { Rule } from '../rule.js';
import { cheapestReads } from './cost-based-choice.js';

/** A plan that costs less than this is not worth a round trip to improve. */
const worthCounting = 500;

/**
 * Asks the stores that can count how many records match, and chooses again with those numbers in place of estimates.
 * It follows cost-based choice, since it asks only about a dear plan in which a bind join could make a difference.
 */
export const cardinalityFeedback: Rule = {
  name: 'cardinality feedback',
  ask({ joins, choices, references }) {
    if (joins.length === 0 || totalCost(choices) < worthCounting) return undefined;
    const countable = references.flat().filter(({ table, slice }) => table.source.countRows && !slice);
    return { kind: 'counts', references: countable };
  },
  apply: (planning, facts) => (planning.counts.size > 0 ? { choices: cheapestReads(planning, facts) } : undefined),
};
