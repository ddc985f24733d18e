import type { Comparison } from '../../../catalog/predicate.js';
import type { Value } from '../../../catalog/table.js';
import type { Query } from '../dsl/query.js';
import type { Audit } from './audits.js';

/** How to search for a condition among the documents whose value is indexed. */
export interface Translation {
  readonly superset: Query;
  /** Finds just the matching documents, provided that the audits pass. */
  readonly exact?: { readonly query: Query; readonly audits: readonly Audit[] };
  /** Set if `superset` is the exact query, so that a document that matches can be ruled out of the opposite condition. */
  readonly faithful?: boolean;
}

/** Translates conditions on one field. Undefined where a literal is beyond what a search takes. */
export interface Translator {
  oneOf(values: readonly Value[]): Translation | undefined;
  compare(operator: Comparison, value: Value): Translation | undefined;
}

export const boundNames = { '<': 'lt', '<=': 'lte', '>': 'gt', '>=': 'gte' } as const;

/** Field types without a usable `terms` query take a range for each value of a list, up to this many. */
export const maxRanges = 200;

export function faithfully(query: Query, audits: readonly Audit[] = []): Translation {
  return { superset: query, exact: { query, audits }, faithful: true };
}
