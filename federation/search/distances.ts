import type { Distance } from '../../catalog/read.js';

type Vector = readonly number[];

interface DistanceMetric {
  /** As pgvector defines it. NaN where there is none, as for the cosine of a zero vector. */
  between(left: Vector, right: Vector): number;
  /** As OpenSearch's k-NN gives it, so that it is never negative and higher is better. */
  score(distance: number): number;
}

function dot(left: Vector, right: Vector): number {
  return left.reduce((total, value, at) => total + value * (right[at] as number), 0);
}

export const metrics: Readonly<Record<Distance, DistanceMetric>> = {
  cosine: {
    between: (left, right) => 1 - dot(left, right) / Math.sqrt(dot(left, left) * dot(right, right)),
    score: (distance) => Math.max(0, 1 - distance / 2),
  },
  l2: {
    between: (left, right) =>
      Math.sqrt(left.reduce((total, value, at) => total + (value - (right[at] as number)) ** 2, 0)),
    score: (distance) => 1 / (1 + distance ** 2),
  },
  'inner product': {
    between: (left, right) => -dot(left, right),
    score: (distance) => (distance < 0 ? 1 - distance : 1 / (1 + distance)),
  },
};
