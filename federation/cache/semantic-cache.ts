import { createHash, randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ReadContext } from '../../catalog/read.js';
import type {
  CacheEntry,
  CacheHit,
  CacheStatistics,
  CacheStore,
  Embedder,
  Question,
  SemanticCache,
} from '../../catalog/services.js';

export interface CacheSettings {
  /** The greatest cosine distance of a hit. */
  readonly threshold: number;
  readonly ttlSeconds: number;
}

/** An extension is billed for the whole entry, so a busy one gets it only once this part of its life has passed. */
const leastExtension = 0.01;

/** A miss that came this long before another of its question is taken to be abandoned. */
const generationMs = 120_000;
/** A miss this soon after another is judged by that one's time, which keeps the list of a busy question short. */
const grainMs = 1000;

/**
 * When each question missed. Its answer is generated after that, which takes seconds, so a source that is invalidated
 * meanwhile may have gone into it.
 */
class Misses {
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

/** Answers by the meaning of their questions: `embedder` gives that, and `store` keeps the entries. */
export class EmbeddingCache implements SemanticCache {
  readonly #misses = new Misses();
  /** Spares the put after a miss, and a question that is repeated word for word, their embedding. */
  readonly #vectors = new LRUCache<string, readonly number[]>({ max: 1000 });
  readonly #counts = { hits: 0, misses: 0, puts: 0, invalidated: 0, tokens: 0, storeMs: 0, embeddingMs: 0 };

  constructor(
    private readonly settings: CacheSettings,
    private readonly store: CacheStore,
    private readonly embedder: Embedder,
  ) {}

  async get(asked: Question, context: ReadContext): Promise<CacheHit | undefined> {
    const { threshold, ttlSeconds } = this.settings;
    const startMs = Date.now();
    const entries = await this.store.open(this.#timed(context, 'storeMs'));
    const vector = await this.#vectorOf(asked, context);
    const found = await entries.nearest({ model: this.embedder.model, scope: asked.scope, vector, threshold });
    if (!found) {
      this.#misses.record(digestOf(asked), startMs);
      this.#counts.misses++;
      return undefined;
    }
    const { entry, distance } = found;
    const wanted = this.#expiryFromNow();
    const isDue = wanted - entry.expiry >= ttlSeconds * leastExtension;
    const expiry = isDue && (await entries.extend(entry, wanted)) ? wanted : entry.expiry;
    const { question, scope, answer, sources } = entry;
    this.#counts.hits++;
    return { question, scope, answer, sources, distance, expiresAt: new Date(expiry * 1000) };
  }

  async put(entry: CacheEntry, readAt: Date | undefined, context: ReadContext): Promise<boolean> {
    const id = digestOf(entry);
    const readMs = Math.min(Date.now(), readAt?.getTime() ?? this.#misses.timeOf(id) ?? Infinity);
    const entries = await this.store.open(this.#timed(context, 'storeMs'));
    const vector = await this.#vectorOf(entry, context);
    const stamped = { ...entry, model: this.embedder.model, stamp: randomUUID(), expiry: this.#expiryFromNow() };
    const isStored = await entries.put(stamped, vector, readMs);
    this.#misses.answer(id);
    if (isStored) this.#counts.puts++;
    return isStored;
  }

  async invalidate(source: string, context: ReadContext): Promise<number> {
    const entries = await this.store.open(this.#timed(context, 'storeMs'));
    let removed = 0;
    await entries.removeBuiltOn(source, () => {
      removed++;
      this.#counts.invalidated++;
    });
    return removed;
  }

  statistics(): CacheStatistics {
    const price = this.embedder.dollarsPerMillionTokens;
    const embeddingDollars = price === undefined ? undefined : (this.#counts.tokens * price) / 1e6;
    return { ...this.#counts, store: this.store.cost(), embeddingDollars };
  }

  async #vectorOf(asked: Question, context: ReadContext): Promise<readonly number[]> {
    const id = digestOf(asked);
    const known = this.#vectors.get(id);
    if (known) return known;
    const { vector, tokens } = await this.embedder.embed(asked.question, this.#timed(context, 'embeddingMs'));
    this.#counts.tokens += tokens;
    await this.store.open(context, vector.length);
    this.#vectors.set(id, vector);
    return vector;
  }

  #timed(context: ReadContext, total: 'storeMs' | 'embeddingMs'): ReadContext {
    const turn: ReadContext['turn'] = (send) =>
      context.turn(() => {
        const started = performance.now();
        return send().finally(() => {
          this.#counts[total] += performance.now() - started;
        });
      });
    return { ...context, turn };
  }

  #expiryFromNow(): number {
    return Math.ceil(Date.now() / 1000) + this.settings.ttlSeconds;
  }
}

function digestOf({ scope, question }: Question): string {
  return createHash('sha256')
    .update(JSON.stringify([scope, question]))
    .digest('base64');
}
