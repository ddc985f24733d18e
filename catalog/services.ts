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

/** What a cache has done since this process started. */
export interface CacheStatistics {
  readonly hits: number;
  readonly misses: number;
  readonly puts: number;
  readonly invalidated: number;
  readonly tokens: number;
  /** Spent on requests, not on waiting for a turn. Requests that overlap each count. */
  readonly storeMs: number;
  readonly embeddingMs: number;
  readonly store: StoreCost;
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

/** Where a semantic cache keeps its entries. */
export interface CacheStore {
  /** Opens the entries for one call to the cache. Rejects unless the store is ready, for vectors of this length if given. */
  open(context: ReadContext, dimensions?: number): Promise<CacheEntries>;
  cost(): StoreCost;
}

export type StoreCost = Readonly<Record<'readUnits' | 'writeUnits' | 'vectorWriteBytes' | 'dollars', number>>;

export interface CacheEntries {
  /** The nearest entry that has not expired. */
  nearest(search: CacheSearch): Promise<NearestEntry | undefined>;
  /** Resolves to false if a source has been invalidated since `readMs`, or that is too long ago to tell. */
  put(entry: StoredEntry, vector: readonly number[], readMs: number): Promise<boolean>;
  /** Resolves to false if the entry has been removed, replaced or extended further meanwhile. */
  extend(entry: StoredEntry, expiry: number): Promise<boolean>;
  removeBuiltOn(source: string, onRemoved: () => void): Promise<void>;
}

export interface StoredEntry extends CacheEntry {
  readonly model: string;
  /** Differs for each put, so that an entry can be told from its replacement. */
  readonly stamp: string;
  /** In seconds since 1970. */
  readonly expiry: number;
}

export interface CacheSearch {
  readonly model: string;
  readonly scope: string;
  readonly vector: readonly number[];
  /** The greatest cosine distance. */
  readonly threshold: number;
}

export interface NearestEntry {
  readonly entry: StoredEntry;
  readonly distance: number;
}
