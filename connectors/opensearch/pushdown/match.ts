import type { Comparison } from '../../../catalog/predicate.js';
import type { Value } from '../../../catalog/table.js';
import type { Query } from '../query.js';
import type { Check } from './checks.js';

/** How to search for a condition among the documents whose value is indexed. */
export interface Match {
  readonly superset: Query;
  /** Just the matching documents, provided that the checks pass. */
  readonly exact?: { readonly query: Query; readonly checks: readonly Check[] };
  /** The two are the same by construction, so a document that matches can be ruled out of the opposite condition. */
  readonly faithful?: boolean;
}

/** The conditions on values, for one kind of field. Undefined where a literal is beyond what a search takes. */
export interface Matcher {
  oneOf(values: readonly Value[]): Match | undefined;
  compare(operator: Comparison, value: Value): Match | undefined;
}

export const boundNames = { '<': 'lt', '<=': 'lte', '>': 'gt', '>=': 'gte' } as const;

/** Kinds that have no `terms` query take a range for each value, up to this many. */
export const maxRanges = 200;

export function faithfully(query: Query, checks: readonly Check[] = []): Match {
  return { superset: query, exact: { query, checks }, faithful: true };
}

export function range(field: string, bounds: Readonly<Record<string, string>>): Query {
  return { range: { [field]: bounds } };
}
