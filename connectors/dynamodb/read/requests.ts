import type * as sdk from '@aws-sdk/client-dynamodb';
import type { ReadContext } from '../../../catalog/read.js';
import type { Call, Client, Request } from '../client.js';
import { BrokenAnswer, NoProgress } from '../errors.js';
import type { Item } from '../model/item.js';
import { identityOf, type Layout } from '../model/layout.js';
import type { Cost } from '../pace.js';
import { vectorBytesPerUnit } from '../plan/estimate.js';
import { type Condition, Expressions } from '../plan/expression.js';
import { bytesOf } from '../transport/protocol.js';
import type { LookupResult } from './shared-batch.js';

type Answer = Pick<sdk.QueryOutput, 'Items' | 'Count' | 'ScannedCount' | 'LastEvaluatedKey'>;

/** One request, and what its answer says of it. `items` are those billed, and `records` those that exist. */
interface Exchange<Output> extends Cost {
  readonly input: object;
  readonly output: Output;
  readonly records: number;
  readonly bytes: number;
}

interface Wish {
  readonly operation: 'Query' | 'Scan' | 'GetItem' | 'BatchGetItem';
  readonly index?: string;
  /** The most items to read. */
  readonly items: number;
}

export interface VectorQuery {
  readonly index: string;
  readonly vector: readonly number[];
  readonly count: number;
  readonly condition: Condition;
  /** Undefined for all that the index holds but the vector. */
  readonly attributes: ReadonlySet<string> | undefined;
}

export interface Hit {
  readonly item: Item;
  readonly score: number;
}

const largestLimit = 2 ** 31 - 1;

/** Sends the requests of one read to one table: at its pace, in the statement's turn, and metered. */
export class Requests {
  readonly #common: { ConsistentRead: boolean; ReturnConsumedCapacity: 'TOTAL' };

  constructor(
    private readonly client: Client,
    readonly layout: Layout,
    readonly context: ReadContext,
    private readonly sharesBatches = true,
  ) {
    this.#common = { ConsistentRead: context.consistentRead, ReturnConsumedCapacity: 'TOTAL' };
  }

  /** The same, with consistent reads. */
  consistently(): Requests {
    return new Requests(this.client, this.layout, { ...this.context, consistentRead: true }, this.sharesBatches);
  }

  /** One page of a Query, or without a key condition of a Scan. The pace may lower its limit. */
  page(parameters: Omit<sdk.QueryInput & sdk.ScanInput, 'TableName'>): Promise<Answer> {
    const operation = parameters.KeyConditionExpression ? 'Query' : 'Scan';
    const wish = { operation, index: parameters.IndexName, items: parameters.Limit ?? Infinity } as const;
    return this.#send(wish, (limit) => async (api, options) => {
      const Limit = limit <= largestLimit ? limit : undefined;
      const input = { TableName: this.layout.name, ...this.#common, ...parameters, Limit };
      const output = await (operation === 'Query' ? api.query(input, options) : api.scan(input, options));
      const records = output.ScannedCount;
      if (records === undefined) throw new BrokenAnswer();
      return {
        input,
        output,
        records,
        items: records,
        units: unitsOf(output.ConsumedCapacity),
        bytes: bytesOf(output),
      };
    });
  }

  async get(key: Item, attributes: ReadonlySet<string> | undefined): Promise<Item[]> {
    const input = { TableName: this.layout.name, Key: key, ...projectionOf(attributes), ...this.#common };
    const request = this.#lookUp([key], attributes, input, async (api, options) => {
      const output = await api.getItem(input, options);
      const items = output.Item ? [output.Item] : [];
      return { items, unprocessed: [], units: unitsOf(output.ConsumedCapacity), bytes: bytesOf(output) };
    });
    return (await this.#send({ operation: 'GetItem', items: 1 }, () => request)).items;
  }

  /** The items of up to 100 distinct keys, in the keys' order. */
  async batchGet(keys: Item[], attributes: ReadonlySet<string> | undefined): Promise<Item[]> {
    const { name: table, primary } = this.layout;
    const { ConsistentRead, ReturnConsumedCapacity } = this.#common;
    const projection = projectionOf(attributes);
    const found = new Map<string, Item>();
    const waiting = [...keys];
    const takeUpTo = (limit: number): Request<Exchange<LookupResult>> => {
      const Keys = waiting.splice(0, limit);
      const input = { RequestItems: { [table]: { Keys, ConsistentRead, ...projection } }, ReturnConsumedCapacity };
      return this.#lookUp(Keys, attributes, input, async (api, options) => {
        const output = await api.batchGetItem(input, options);
        const unprocessed = Object.values(output.UnprocessedKeys ?? {}).flatMap((each) => each.Keys ?? []);
        // Large items leave keys unprocessed too, so only an answer without any progress counts as throttling.
        if (unprocessed.length >= Keys.length) throw new NoProgress();
        if (!output.Responses) throw new BrokenAnswer();
        const items = Object.values(output.Responses).flat();
        return { items, unprocessed, units: unitsOf(output.ConsumedCapacity?.[0]), bytes: bytesOf(output) };
      });
    };
    while (waiting.length > 0) {
      const { items, unprocessed } = await this.#send({ operation: 'BatchGetItem', items: waiting.length }, takeUpTo);
      for (const item of items) found.set(identityOf(item, primary.keys), item);
      waiting.unshift(...unprocessed);
    }
    return keys.map((key) => found.get(identityOf(key, primary.keys))).filter((item) => item !== undefined);
  }

  /** Best first. A search draws on no read capacity, so it keeps no pace. */
  async searchVectors({ index, vector, count, condition, attributes }: VectorQuery): Promise<Hit[]> {
    const expressions = new Expressions();
    const input = {
      TableName: this.layout.name,
      IndexName: index,
      TopK: count,
      SearchConditionExpression: expressions.condition(condition),
      ProjectionExpression: expressions.projection(attributes),
      ...expressions.placeholders(),
      ReturnConsumedCapacity: this.#common.ReturnConsumedCapacity,
    };
    const SearchVector = vector.map((element) => ({ N: String(element) }));
    const { output } = await this.#exchange({ operation: 'SearchVectors', index }, async (api, options) => {
      const output = await api.searchVectors({ ...input, SearchVector }, options);
      const { SearchResults = [], ConsumedCapacity } = output;
      if (SearchResults.some(({ Item, Score }) => !Item || Score === undefined)) throw new BrokenAnswer();
      const units = (ConsumedCapacity?.VectorSearchRequestBytes ?? 0) / vectorBytesPerUnit;
      return {
        input,
        output,
        records: SearchResults.length,
        items: SearchResults.length,
        units,
        bytes: bytesOf(output),
      };
    });
    return (output.SearchResults ?? []).map(({ Item, Score }) => ({ item: Item as Item, score: Score as number }));
  }

  /** A lookup that shares a batch is metered as the request that it would have been, so it shows no other's keys. */
  #lookUp(
    keys: readonly Item[],
    attributes: ReadonlySet<string> | undefined,
    input: object,
    alone: Request<LookupResult>,
  ): Request<Exchange<LookupResult>> {
    const lookup = { layout: this.layout, keys, attributes, consistent: this.context.consistentRead };
    return async (api, options) => {
      const sendAlone = (): Promise<LookupResult> => alone(api, options);
      const output = await (this.sharesBatches
        ? this.client.lookups.fetch(lookup, sendAlone, options.abortSignal)
        : sendAlone());
      const { items, unprocessed, units, bytes } = output;
      return { input, output, records: items.length, items: keys.length - unprocessed.length, units, bytes };
    };
  }

  async #send<Output extends object>(
    { operation, index, items }: Wish,
    requestFor: (limit: number) => Request<Exchange<Output>>,
  ): Promise<Output> {
    const pace = this.client.paceOf(this.layout, index);
    const permit = await pace.permit(operation.endsWith('GetItem') ? 'keys' : 'page', items, this.context.signal);
    const request = requestFor(permit.items);
    let cost: Cost | undefined;
    try {
      return (await this.#exchange({ operation, index, pace }, request, (spent) => (cost = spent))).output;
    } finally {
      permit.settle(cost);
    }
  }

  /** Only the attempt that is answered is metered. `spend` hears of it first, since the meter may throw. */
  #exchange<Output extends object>(
    call: Omit<Call, 'table' | 'signal'>,
    request: Request<Exchange<Output>>,
    spend?: (cost: Cost) => void,
  ): Promise<Exchange<Output>> {
    const { client, layout, context } = this;
    return context.turn(async () => {
      const exchange = await client.send({ table: layout.name, signal: context.signal, ...call }, request);
      spend?.(exchange);
      const { input, records, units, bytes } = exchange;
      const { operation } = call;
      context.meter({ operation, request: input, records, bytes, readUnits: units });
      return exchange;
    });
  }
}

function unitsOf(capacity: sdk.ConsumedCapacity | undefined): number {
  return capacity?.CapacityUnits ?? 0;
}

function projectionOf(attributes: ReadonlySet<string> | undefined): Omit<sdk.KeysAndAttributes, 'Keys'> {
  const expressions = new Expressions();
  return { ProjectionExpression: expressions.projection(attributes), ...expressions.placeholders() };
}
