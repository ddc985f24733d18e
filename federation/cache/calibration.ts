// Finds a cache's threshold from pairs of questions that are known to mean the same, or not to.

import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { SqlError } from '../../catalog/errors.js';
import { ownContext } from '../../catalog/read.js';
import type { Embedder } from '../../catalog/services.js';

export interface Pair {
  readonly questions: readonly [string, string];
  /** Whether one answer serves both. */
  readonly same: boolean;
  /** The file and line, for messages. */
  readonly place: string;
}

/** Between the two questions of each pair. */
export interface Distances {
  readonly same: readonly number[];
  readonly different: readonly number[];
}

/** Thresholds are proposed in steps of a thousandth. */
const steps = 1000;

type Vector = readonly number[];

const pairsAtOnce = 4;

/** Only a vector tells its length, and getting one also proves the model's settings. */
export async function dimensionsOf(embedder: Embedder): Promise<number> {
  return (await embedder.embed('pgspan', ownContext(new AbortController().signal))).vector.length;
}

export async function measurePairs(embedder: Embedder, pairs: readonly Pair[], onPair: () => void): Promise<Distances> {
  const stop = new AbortController();
  const context = ownContext(stop.signal);
  const vectors = new LRUCache<string, Promise<Vector>>({
    max: 10_000,
    memoMethod: async (question) => (await embedder.embed(question, context)).vector,
  });
  const distances = { same: [] as number[], different: [] as number[] };
  const measure = async ({ questions: [first, second], same, place }: Pair): Promise<void> => {
    const [a, b] = await Promise.all([vectors.memo(first), vectors.memo(second)]).catch((error: unknown) => {
      throw error instanceof SqlError
        ? new SqlError(error.code, error.message, { ...error.fields, where: place })
        : error;
    });
    distances[same ? 'same' : 'different'].push(cosineDistance(a, b));
    onPair();
  };
  const limit = pLimit(pairsAtOnce);
  await limit.map(pairs, measure).finally(() => {
    limit.clearQueue();
    stop.abort();
  });
  return distances;
}

function cosineDistance(a: Vector, b: Vector): number {
  const dot = (x: Vector, y: Vector): number => x.reduce((sum, value, at) => sum + value * (y[at] ?? 0), 0);
  return Math.max(0, 1 - dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)));
}

export function countWithin(distances: readonly number[], threshold: number): number {
  return distances.reduce((count, distance) => count + Number(distance <= threshold), 0);
}

/**
 * The threshold with the most hits among those whose share of false hits is allowed, and then with the fewest false
 * ones. Of several that do equally well it is the middle one. Undefined if none has a hit.
 */
export function proposeThreshold({ same, different }: Distances, allowed: number): number | undefined {
  const options = Array.from({ length: steps }, (_, step) => step / steps)
    .map((threshold) => ({
      threshold,
      hits: countWithin(same, threshold),
      falseHits: countWithin(different, threshold),
    }))
    .filter(({ hits, falseHits }) => hits > 0 && falseHits / different.length <= allowed);
  const first = options.find(({ hits }) => hits === options.at(-1)?.hits);
  const best = options.filter(({ hits, falseHits }) => hits === first?.hits && falseHits === first.falseHits);
  return best[Math.floor((best.length - 1) / 2)]?.threshold;
}

/** The rate that the true one is below with 95% confidence, by Wilson's score interval. */
export function upperBound(count: number, total: number): number {
  const z = 1.645;
  return (count + z ** 2 / 2 + z * Math.sqrt((count * (total - count)) / total + z ** 2 / 4)) / (total + z ** 2);
}
