import { byRank, type Match } from '../../catalog/search.js';
import type { Combination } from './combination.js';
import type { Normalization } from './normalization.js';

export interface Fusion {
  readonly normalize: Normalization;
  readonly combine: Combination;
  /** One for each list. */
  readonly weights: readonly number[];
}

export interface Fused extends Match {
  score: number;
  /** The document's score in each list, as that sub-query gave it and as normalised. */
  readonly scores: (number | null)[];
  readonly normalized: number[];
}

/** Merges lists that are each best first into one. */
export function fuse(lists: readonly (readonly Match[])[], { normalize, combine, weights }: Fusion): Fused[] {
  const entries = new Map<string, Fused>();

  function entryFor({ id, index, routing }: Match): Fused {
    // No index has a slash in its name.
    const key = `${index}/${routing.length}/${routing}${id}`;
    const known = entries.get(key);
    if (known) return known;
    const entry = { id, index, routing, score: 0, scores: lists.map(() => null), normalized: lists.map(() => 0) };
    entries.set(key, entry);
    return entry;
  }

  for (const [place, list] of lists.entries()) {
    const normalized = list.length > 0 ? normalize(list.map(({ score }) => score)) : [];
    list.forEach((match, at) => {
      const entry = entryFor(match);
      entry.scores[place] = match.score;
      entry.normalized[place] = normalized[at] ?? 0;
    });
  }
  for (const entry of entries.values()) entry.score = combine(entry.normalized, weights);
  return [...entries.values()].sort(byRank);
}
