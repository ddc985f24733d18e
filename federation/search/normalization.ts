/** The formulas of OpenSearch's neural-search plugin, oddities included. */

/** Takes the scores of one sub-query, which are best first and at least one. */
export type Normalization = (scores: readonly number[]) => number[];

/** Stands in for zero, which would mean that the sub-query did not find the document. */
const leastScore = 0.001;

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export const normalizations = {
  min_max(scores) {
    const [max = 0, min = 0] = [scores[0], scores.at(-1)];
    return scores.map((score) => (max === min ? 1 : (score - min) / (max - min) || leastScore));
  },

  l2(scores) {
    const norm = Math.sqrt(sum(scores.map((score) => score * score)));
    return scores.map((score) => (norm === 0 ? 0 : score / norm));
  },

  z_score(scores) {
    // Whether a score equals the mean is judged in single precision, as in the plugin.
    const exact = scores.map(Math.fround);
    const mean = sum(exact) / exact.length;
    const deviation = Math.sqrt(sum(exact.map((score) => (score - mean) ** 2)) / (exact.length - 1));
    return exact.map((score) => {
      if (score === Math.fround(mean)) return scores[0] ?? 0;
      return score > mean ? (score - mean) / deviation : leastScore;
    });
  },
} satisfies Record<string, Normalization>;

export function reciprocalRanks(rankConstant: number): Normalization {
  return (scores) => scores.map((_, at) => 1 / (rankConstant + at + 1));
}
