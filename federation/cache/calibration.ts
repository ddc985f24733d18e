// Finds a cache's threshold from pairs of questions that are known to mean the same, or not to.

import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { SqlError } from '../../catalog/errors.js';
import { ownContext } from '../../catalog/read.js';
import type { Embedder } from '../../catalog/services.js';
import { metrics } from '../search/distances.js';

export interface Pair {
  readonly questions: readonly [string, string];
  /** Whether one answer serves both. */
  readonly same: boolean;
  /** The file and line, for messages. */
  readonly place: string;
}

/** Between the two questions of each pair. */
interface Distances {
  readonly same: readonly number[];
  readonly different: readonly number[];
}

/** Thresholds are proposed in steps of a thousandth. */
const steps = 1000;
const pairsAtOnce = 4;

/** Only a vector tells its length, and getting one also proves the model's settings. */
export async function dimensionsOf(embedder: Embedder): Promise<number> {
  return (await embedder.embed('pgspan', ownContext(new AbortController().signal))).vector.length;
}

export async function measurePairs(embedder: Embedder, pairs: readonly Pair[], onPair: () => void): Promise<Distances> {
  const stop = new AbortController();
  const context = ownContext(stop.signal);
  const vectors = new LRUCache<string, Promise<readonly number[]>>({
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
    distances[same ? 'same' : 'different'].push(Math.max(0, metrics.cosine.between(a, b)));
    onPair();
  };
  const limit = pLimit(pairsAtOnce);
  await limit.map(pairs, measure).finally(() => {
    limit.clearQueue();
    stop.abort();
  });
  return distances;
}

function countWithin(distances: readonly number[], threshold: number): number {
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
function upperBound(count: number, total: number): number {
  const z = 1.645;
  return (count + z ** 2 / 2 + z * Math.sqrt((count * (total - count)) / total + z ** 2 / 4)) / (total + z ** 2);
}

const binWidths = [0.005, 0.01, 0.02, 0.05, 0.1];
const mostBins = 24;
const longestBar = 26;

export function describeCalibration(model: string, distances: Distances, threshold: number | undefined): string {
  const lines = [`Cosine distances by ${model}`, '', ...plot(distances, threshold)];
  if (threshold !== undefined) lines.push('', ...proposal(distances, threshold));
  return `${lines.join('\n')}\n`;
}

/** Two histograms side by side. Each has its own scale, since one kind of pair may be much rarer. */
function plot({ same, different }: Distances, threshold: number | undefined): string[] {
  const farthest = [...same, ...different].reduce((a, b) => Math.max(a, b), threshold ?? 0);
  const width = binWidths.find((each) => farthest / each < mostBins) as number;
  const binOf = (distance: number): number => Math.floor(distance / width + 1e-9);
  const bars = (distances: readonly number[]): string[] => {
    const counts = new Array<number>(binOf(farthest) + 1).fill(0);
    for (const bin of distances.map(binOf)) counts[bin] = (counts[bin] ?? 0) + 1;
    const tallest = Math.max(...counts);
    return counts.map((count) => (count ? `${'█'.repeat(Math.ceil((count / tallest) * longestBar))} ${count}` : ''));
  };
  const line = (label: string, left: string, right = ''): string =>
    `${label.padEnd(15)}${left.padEnd(longestBar + 7)}${right}`.trimEnd();
  const right = bars(different);
  const rows = bars(same).map((bar, bin) => {
    const mark = threshold !== undefined && bin === binOf(threshold) ? '>' : ' ';
    return line(`${mark} ${(bin * width).toFixed(3)}-${((bin + 1) * width).toFixed(3)}`, bar, right[bin]);
  });
  return [line('  distance', `same (${same.length} pairs)`, `different (${different.length} pairs)`), ...rows];
}

function proposal({ same, different }: Distances, threshold: number): string[] {
  const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;
  const rate = (count: number, total: number): string => `${percent(count / total)} (${count} of ${total})`;
  const falseHits = countWithin(different, threshold);
  const bound = percent(upperBound(falseHits, different.length));
  return [
    `threshold: ${threshold}`,
    `Hit rate among the same pairs: ${rate(countWithin(same, threshold), same.length)}`,
    `False-hit rate among the different pairs: ${rate(falseHits, different.length)}, and below ${bound} with 95% confidence`,
  ];
}
