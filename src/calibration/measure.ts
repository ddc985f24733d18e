import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { SqlError } from '../../catalog/errors.js';
import { ownContext } from '../../catalog/read.js';
import type { Embedder } from '../../catalog/services.js';
import type { Pair } from './pairs.js';
import type { Distances } from './threshold.js';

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
