import { LRUCache } from 'lru-cache';

/** A miss that came this long before another of its question is taken to be abandoned. */
const generationMs = 120_000;
/** A miss this soon after another is judged by that one's time, which keeps the list of a busy question short. */
const grainMs = 1000;

/**
 * When each question missed. Its answer is generated after that, which takes seconds, so a source that is invalidated
 * meanwhile may have gone into it.
 */
export class Misses {
  readonly #open = new LRUCache<string, { times: number[]; unanswered: number }>({ max: 50_000, ttl: 3_600_000 });

  record(id: string, atMs: number): void {
    const earlier = this.#open.get(id);
    const times = earlier?.times.filter((time) => time > atMs - generationMs) ?? [];
    const unanswered = earlier && times.length > 0 ? earlier.unanswered + 1 : 1;
    if (!times.some((time) => time <= atMs && time > atMs - grainMs)) times.push(atMs);
    this.#open.set(id, { times, unanswered });
  }

  /** A put does not say which miss it answers, so it is judged by the first. */
  timeOf(id: string): number | undefined {
    const miss = this.#open.get(id);
    return miss && Math.min(...miss.times);
  }

  /** A put that follows no miss, such as one that warms the cache, is then not judged by an old one. */
  answer(id: string): void {
    const miss = this.#open.get(id);
    if (miss && --miss.unanswered === 0) this.#open.delete(id);
  }
}
