import type * as sdk from '@aws-sdk/client-dynamodb';
import pRetry from 'p-retry';
import { SqlError } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import { type DynamoCondition, render } from '../model/expression.js';
import type { Item } from '../model/item.js';
import { identityOf, type TableLayout, type VectorIndex } from '../model/layout.js';
import { inBatches, vectorBytesPerUnit } from '../model/limits.js';
import type { ClientCall, DynamoClient } from './client.js';
import { BrokenAnswer } from './errors.js';
import { inParallel } from './in-parallel.js';
import { bytesOf, unitsOf } from './protocol.js';
import type { Charge, Permit } from './rate-limiter.js';
import type { GetRequest } from './shared-batch.js';

export type PageRequest = Omit<sdk.QueryInput & sdk.ScanInput, 'TableName'>;
export type PageAnswer = Pick<sdk.QueryOutput, 'Items' | 'Count' | 'ScannedCount' | 'LastEvaluatedKey'>;

export interface VectorQuery {
  readonly index: VectorIndex;
  readonly vector: readonly number[];
  readonly count: number;
  readonly condition: DynamoCondition;
  /** Undefined for all that the index holds but the vector. */
  readonly attributes: ReadonlySet<string> | undefined;
}

export interface VectorHit {
  readonly item: Item;
  readonly score: number;
}

/** An answer, and what it cost. */
interface Metered<T> extends Charge {
  readonly answer: T;
  readonly bytes: number;
}

const largestLimit = 2 ** 31 - 1;
/** Searches have an endpoint of their own, which hears of a new index up to this long after DescribeTable does. */
const propagationMs = 10_000;

/** Sends the requests of one read to one table: within its rate limit, in the statement's turn, and metered. */
export class Requests {
  constructor(
    readonly client: DynamoClient,
    readonly layout: TableLayout,
    readonly context: ReadContext,
  ) {}

  /** One page of a Query, or without a key condition of a Scan. The rate limiter may lower its limit. */
  async page(request: PageRequest): Promise<PageAnswer> {
    const { client, layout, context } = this;
    const operation = request.KeyConditionExpression ? 'Query' : 'Scan';
    const limiter = client.limiterOf(layout, 'read', request.IndexName);
    const permit = await limiter.acquire('page', request.Limit ?? Infinity, context.signal);
    const input = {
      TableName: layout.name,
      ConsistentRead: context.consistentRead,
      ReturnConsumedCapacity: 'TOTAL',
      ...request,
      Limit: permit.items <= largestLimit ? permit.items : undefined,
    } as const;
    return this.send({ operation, index: request.IndexName, limiter, permit }, input, async (signal) => {
      const answer = await client.transport.attempt(operation, input, signal);
      const records = answer.ScannedCount;
      if (records === undefined) throw new BrokenAnswer();
      return { answer, records, units: unitsOf(answer), bytes: bytesOf(answer) };
    });
  }

  /** The items of distinct keys, in the keys' order. */
  async getItems(
    operation: GetRequest['operation'],
    keys: readonly Item[],
    attributes: ReadonlySet<string> | undefined,
    consistent = this.context.consistentRead,
  ): Promise<Item[]> {
    const { client, layout, context } = this;
    const limiter = client.limiterOf(layout, 'read');
    const common = { ...render({}, { attributes }), ConsistentRead: consistent };
    const found = new Map<string, Item>();
    await inParallel(inBatches(keys), async (waiting) => {
      while (waiting.length > 0) {
        const permit = await limiter.acquire('keys', waiting.length, context.signal);
        const Keys = waiting.splice(0, permit.items);
        const input =
          operation === 'GetItem'
            ? { TableName: layout.name, Key: Keys[0], ...common, ReturnConsumedCapacity: 'TOTAL' }
            : { RequestItems: { [layout.name]: { Keys, ...common } }, ReturnConsumedCapacity: 'TOTAL' };
        const request = { operation, layout, keys: Keys, attributes, consistent, input };
        // A request that shares a batch is metered as if it had gone alone, so it shows no other's keys.
        const { items, unprocessed } = await this.send({ operation, limiter, permit }, input, async (signal) => {
          const answer = await client.batcher.attempt(request, signal);
          const billedItems = Keys.length - answer.unprocessed.length;
          return { answer, records: answer.items.length, billedItems, units: answer.units, bytes: answer.bytes };
        });
        for (const item of items) found.set(identityOf(item, layout.primary.keys), item);
        waiting.unshift(...unprocessed);
      }
    });
    return keys.map((key) => found.get(identityOf(key, layout.primary.keys))).filter((item) => item !== undefined);
  }

  /** Best first. It waits for an index that is not searchable yet, unless `onUnknownIndex` throws. */
  searchVectors(query: VectorQuery, onUnknownIndex?: () => Promise<void>): Promise<VectorHit[]> {
    return pRetry(() => this.searchOnce(query), {
      signal: this.context.signal,
      retries: Infinity,
      maxRetryTime: propagationMs,
      minTimeout: 50,
      maxTimeout: 1000,
      async shouldRetry({ error }) {
        const isUnknown =
          error instanceof SqlError && /not have the specified index|search backfilling/.test(error.message);
        if (isUnknown) await onUnknownIndex?.();
        return isUnknown;
      },
    });
  }

  /** A search draws on no read capacity, so it has no rate limit. */
  protected searchOnce({ index, vector, count, condition, attributes }: VectorQuery): Promise<VectorHit[]> {
    const input = {
      TableName: this.layout.name,
      IndexName: index.name,
      TopK: count,
      ...render({ SearchConditionExpression: condition }, { attributes }),
      ReturnConsumedCapacity: 'TOTAL',
    } as const;
    const SearchVector = vector.map((element) => ({ N: String(element) }));
    return this.send({ operation: 'SearchVectors', index: index.name }, input, async (signal) => {
      const output = await this.client.transport.attempt('SearchVectors', { ...input, SearchVector }, signal);
      const answer = (output.SearchResults ?? []).map(({ Item: item, Score: score }) => {
        if (!item || score === undefined) throw new BrokenAnswer();
        return { item, score };
      });
      const units = (output.ConsumedCapacity?.VectorSearchRequestBytes ?? 0) / vectorBytesPerUnit;
      return { answer, records: answer.length, units, bytes: bytesOf(output) };
    });
  }

  /** Meters the attempt that is answered. `request` is what EXPLAIN VERBOSE shows of it. */
  async send<T>(
    { operation, index, limiter, permit }: Omit<ClientCall, 'table' | 'signal'> & { readonly permit?: Permit },
    request: object,
    attempt: (signal: AbortSignal) => Promise<Metered<T>>,
  ): Promise<T> {
    const { client, layout, context } = this;
    try {
      return await context.turn(async () => {
        const metered = await client.retry(
          { operation, table: layout.name, index, limiter, signal: context.signal },
          attempt,
        );
        // The meter may throw, and the units are spent all the same.
        permit?.settle(metered);
        const { answer, records, bytes, units } = metered;
        context.meter({ operation, request, records, bytes, readUnits: units });
        return answer;
      });
    } finally {
      permit?.settle();
    }
  }
}
