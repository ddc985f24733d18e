import type { ReadContext } from './read.js';

/** What pgspan's own SQL functions use besides the stores' tables. */
export interface Services {
  readonly embedder?: Embedder;
  readonly caches?: ReadonlyMap<string, SemanticCache>;
  close?(): Promise<void>;
}

export interface Embedding {
  readonly vector: readonly number[];
  /** As the provider counts them, or 0 if it does not say. */
  readonly tokens: number;
}

export interface Embedder {
  /** Names the model, with the settings that change its vectors. Vectors compare only under one name. */
  readonly model: string;
  readonly dollarsPerMillionTokens: number | undefined;
  embed(text: string, context: ReadContext): Promise<Embedding>;
  close(): Promise<void>;
}

export interface Question {
  readonly question: string;
  /** Only questions of one scope match each other. */
  readonly scope: string;
}

export interface CacheEntry extends Question {
  readonly answer: string;
  readonly sources: readonly string[];
}

export interface CacheHit extends CacheEntry {
  /** By cosine, as pgvector's `<=>`. */
  readonly distance: number;
  readonly expiresAt: Date;
}

/** Since this process started. */
export interface CacheStatistics {
  readonly hits: number;
  readonly misses: number;
  readonly puts: number;
  readonly invalidated: number;
  readonly tokens: number;
  readonly readUnits: number;
  readonly writeUnits: number;
  readonly vectorWriteBytes: number;
  /** Spent on requests, not on waiting for a turn. Requests that overlap each count. */
  readonly storeMs: number;
  readonly embeddingMs: number;
  readonly storeDollars: number;
  /** Unknown without the provider's price. */
  readonly embeddingDollars: number | undefined;
}

export interface SemanticCache {
  /** The nearest live entry within the threshold, whose life it extends. */
  get(question: Question, context: ReadContext): Promise<CacheHit | undefined>;
  /**
   * Replaces any entry for the very same question. Resolves to false, and stores nothing, if a source was invalidated
   * after `readAt`. That defaults to the time of the miss that this answers, or else to now.
   */
  put(entry: CacheEntry, readAt: Date | undefined, context: ReadContext): Promise<boolean>;
  /** Removes the entries built on the source, of every scope and model, and says how many. */
  invalidate(source: string, context: ReadContext): Promise<number>;
  statistics(): CacheStatistics;
}
