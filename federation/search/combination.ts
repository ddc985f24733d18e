import { sum } from './normalization.js';

/** Takes a document's normalised score in each sub-query, with 0 where it was not found. */
export type Combination = (scores: readonly number[], weights: readonly number[]) => number;

function weightedSum(scores: readonly number[], weights: readonly number[]): number {
  return scores.reduce((total, score, at) => total + score * (weights[at] ?? 0), 0);
}

/** A score of zero would decide a geometric or harmonic mean alone, so OpenSearch leaves it out together with its weight. */
function meanThrough(there: (score: number) => number, back: (mean: number) => number): Combination {
  return (scores, weights) => {
    const weight = weightedSum(scores.map(Math.sign), weights);
    const mapped = scores.map((score) => (score > 0 ? there(score) : 0));
    return weight > 0 ? back(weightedSum(mapped, weights) / weight) : 0;
  };
}

const reciprocal = (value: number): number => 1 / value;

export const combinations = {
  arithmetic_mean: (scores, weights) => weightedSum(scores, weights) / sum(weights),
  geometric_mean: meanThrough(Math.log, Math.exp),
  harmonic_mean: meanThrough(reciprocal, reciprocal),
  rrf: weightedSum,
} satisfies Record<string, Combination>;
