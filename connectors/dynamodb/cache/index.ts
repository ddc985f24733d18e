import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Need } from '../../../catalog/connector.js';
import { orError, SqlError, SqlState } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import { dollarsPerReadUnit } from '../../../catalog/read.js';
import type {
  CacheEntry,
  CacheHit,
  CacheStatistics,
  Embedder,
  Question,
  SemanticCache,
} from '../../../catalog/services.js';
import { patienceSeconds } from '../../retry.js';
import { Client, type DynamoConnection } from '../client.js';
import { anyArnOf, decryptionOf, writeActions } from '../iam.js';
import { idOf, indexName } from './items.js';
import { extend, removeBuiltOn, store } from './lifecycle.js';
import { Misses } from './misses.js';
import { findNearest } from './nearest.js';
import { CacheRequests, type Spending } from './requests.js';
import { type CacheSettings, type CacheTable, checkDimensions, createTable, describeTable } from './table.js';

export type { CacheSettings };

/** On demand in us-east-1. */
const prices: Spending = {
  readUnits: dollarsPerReadUnit,
  writeUnits: 0.625e-6,
  vectorWriteBytes: 0.52e-9,
};

/** An extension is billed for the whole item, so a busy entry gets one only once this part of its life has passed. */
const leastExtension = 0.01;

const readActions = ['DescribeTable', 'GetItem', 'BatchGetItem', 'Query'].map((name) => `dynamodb:${name}`);

export class DynamoCache implements SemanticCache {
  readonly #client: Client;
  readonly #misses = new Misses();
  /** Spares the put after a miss, and a question that is repeated word for word, their embedding. */
  readonly #vectors = new LRUCache<string, readonly number[]>({ max: 1000 });
  readonly #counts = { hits: 0, misses: 0, puts: 0, invalidated: 0, tokens: 0, storeMs: 0, embeddingMs: 0 };
  readonly #spent: Spending = { readUnits: 0, writeUnits: 0, vectorWriteBytes: 0 };
  #table: CacheTable | undefined;

  constructor(
    readonly settings: CacheSettings,
    private readonly connection: DynamoConnection,
    private readonly embedder: Embedder,
  ) {
    this.#client = new Client(settings.schema, connection);
  }

  async get(asked: Question, context: ReadContext): Promise<CacheHit | undefined> {
    const startMs = Date.now();
    const { model } = this.embedder;
    const id = idOf(model, asked);
    const requests = await this.#requests(context);
    const found = await findNearest(requests, {
      model,
      scope: asked.scope,
      vector: await this.#vectorOf(id, asked, context),
      threshold: this.settings.threshold,
      patienceSeconds: patienceSeconds(this.connection.retrySeconds),
    });
    if (!found) {
      this.#misses.record(id, startMs);
      this.#counts.misses++;
      return undefined;
    }
    const { entry, distance } = found;
    const wanted = this.#expiryFromNow();
    const isDue = wanted - entry.expiry >= this.settings.ttlSeconds * leastExtension;
    const expiry = isDue && (await extend(requests, entry, wanted)) ? wanted : entry.expiry;
    const { question, scope, answer, sources } = entry;
    this.#counts.hits++;
    return { question, scope, answer, sources, distance, expiresAt: new Date(expiry * 1000) };
  }

  async put(entry: CacheEntry, readAt: Date | undefined, context: ReadContext): Promise<boolean> {
    const { model } = this.embedder;
    const id = idOf(model, entry);
    const readMs = Math.min(Date.now(), readAt?.getTime() ?? this.#misses.timeOf(id) ?? Infinity);
    const requests = await this.#requests(context);
    const vector = await this.#vectorOf(id, entry, context);
    const identity = { id, model, stamp: randomUUID(), expiry: this.#expiryFromNow() };
    const stored = await store(requests, { ...entry, ...identity }, vector, readMs);
    this.#misses.answer(id);
    if (stored) this.#counts.puts++;
    return stored;
  }

  async invalidate(source: string, context: ReadContext): Promise<number> {
    let removed = 0;
    await removeBuiltOn(await this.#requests(context), source, () => {
      removed++;
      this.#counts.invalidated++;
    });
    return removed;
  }

  statistics(): CacheStatistics {
    const rounded = (dollars: number): number => Number(dollars.toPrecision(6));
    const costs = Object.entries(prices).map(([measure, price]) => this.#spent[measure as keyof Spending] * price);
    const price = this.embedder.dollarsPerMillionTokens;
    return {
      ...this.#counts,
      ...this.#spent,
      storeDollars: rounded(costs.reduce((sum, cost) => sum + cost)),
      embeddingDollars: price === undefined ? undefined : rounded((this.#counts.tokens * price) / 1e6),
    };
  }

  /** Makes the table unless it is there, and says whether it did. */
  createTable(dimensions: number, signal: AbortSignal): Promise<boolean> {
    return createTable(this.#client, this.settings, dimensions, signal);
  }

  /** Rejects unless the table is ready for use, and for vectors of this length if one is given. */
  async openTable(signal: AbortSignal, dimensions?: number): Promise<CacheTable> {
    const { name, table } = this.settings;
    const found = this.#table ?? (await describeTable(this.#client, this.settings, signal));
    if (!found.ready) {
      throw new SqlError(SqlState.systemError, `the table "${table}" or its vector index is still being built`, {
        hint: `"pgspan cache create ${name}" waits until it is ready.`,
      });
    }
    // A table that is made anew to fit the model is then seen without a restart.
    this.#table = undefined;
    if (dimensions !== undefined) checkDimensions(this.settings, found, dimensions);
    this.#table = found;
    return found;
  }

  /** Checks its table, and says what an IAM policy must allow for using it. */
  async diagnose(signal: AbortSignal, dimensions: number | undefined): Promise<{ problem?: SqlError; uses: Need[] }> {
    const outcome = await orError(this.openTable(signal, dimensions));
    const [table, problem] = outcome instanceof SqlError ? [undefined, outcome] : [outcome, undefined];
    const resource = table?.layout.arn ?? anyArnOf(this.settings.table);
    const onTable = [...readActions, ...writeActions].map((action) => ({ action, resource }));
    const onIndex = { action: 'dynamodb:SearchVectors', resource: `${resource}/index/${indexName}` };
    const key = table?.layout.kmsKey;
    return { problem, uses: [...onTable, onIndex, ...(key ? [decryptionOf(key)] : [])] };
  }

  close(): void {
    this.#client.close();
  }

  async #requests(context: ReadContext): Promise<CacheRequests> {
    const { layout } = await this.openTable(context.signal);
    return new CacheRequests(this.#client, layout, this.#timed(context, 'storeMs'), this.#spent);
  }

  async #vectorOf(id: string, { question }: Question, context: ReadContext): Promise<readonly number[]> {
    const known = this.#vectors.get(id);
    if (known) return known;
    const { vector, tokens } = await this.embedder.embed(question, this.#timed(context, 'embeddingMs'));
    this.#counts.tokens += tokens;
    await this.openTable(context.signal, vector.length);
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
