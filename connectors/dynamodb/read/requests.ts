import type * as sdk from '@aws-sdk/client-dynamodb';
import type { ReadContext } from '../../../catalog/source.js';
import type { Client } from '../client.js';
import type { Item } from '../model/item.js';
import { identityOf, type Layout } from '../model/layout.js';
import { Expressions } from '../plan/expression.js';

type Answer = Pick<sdk.QueryOutput, 'Items' | 'Count' | 'ScannedCount' | 'LastEvaluatedKey'>;

/** Sends the requests of one read to one table, and meters each. */
export class Requests {
  readonly #common: { ConsistentRead: boolean; ReturnConsumedCapacity: 'TOTAL' };

  constructor(
    private readonly client: Client,
    readonly layout: Layout,
    readonly context: ReadContext,
  ) {
    this.#common = { ConsistentRead: context.consistentRead, ReturnConsumedCapacity: 'TOTAL' };
  }

  /** One page of a Query, or without a key condition of a Scan. */
  async page(parameters: Omit<sdk.QueryInput & sdk.ScanInput, 'TableName'>): Promise<Answer> {
    const input = { TableName: this.layout.name, ...parameters, ...this.#common };
    const operation = input.KeyConditionExpression ? 'Query' : 'Scan';
    const call = { operation, table: input.TableName, index: input.IndexName, signal: this.context.signal };
    return this.context.turn(async () => {
      const output = await this.client.send(call, (api, options) =>
        operation === 'Query' ? api.query(input, options) : api.scan(input, options),
      );
      this.#meter(operation, input, output, output.ScannedCount ?? 0, output.ConsumedCapacity);
      return output;
    });
  }

  async get(key: Item, attributes: ReadonlySet<string> | undefined): Promise<Item[]> {
    const input = { TableName: this.layout.name, Key: key, ...projectionOf(attributes), ...this.#common };
    const call = { operation: 'GetItem', table: input.TableName, signal: this.context.signal };
    return this.context.turn(async () => {
      const output = await this.client.send(call, (api, options) => api.getItem(input, options));
      this.#meter(call.operation, input, output, output.Item ? 1 : 0, output.ConsumedCapacity);
      return output.Item ? [output.Item] : [];
    });
  }

  /** The items of up to 100 distinct keys, in the keys' order. */
  async batchGet(keys: Item[], attributes: ReadonlySet<string> | undefined): Promise<Item[]> {
    const { name: table, primary } = this.layout;
    const { ConsistentRead, ReturnConsumedCapacity } = this.#common;
    const call = { operation: 'BatchGetItem', table, signal: this.context.signal };
    const projection = projectionOf(attributes);
    const found = new Map<string, Item>();
    let pause = this.client.backoff(call);
    for (let waiting = keys; waiting.length > 0; ) {
      const input = {
        RequestItems: { [table]: { Keys: waiting, ConsistentRead, ...projection } },
        ReturnConsumedCapacity,
      };
      const output = await this.context.turn(async () => {
        const output = await this.client.send(call, (api, options) => api.batchGetItem(input, options));
        const items = Object.values(output.Responses ?? {}).flat();
        this.#meter(call.operation, input, output, items.length, output.ConsumedCapacity?.[0]);
        for (const item of items) found.set(identityOf(item, primary.keys), item);
        return output;
      });

      const unprocessed = Object.values(output.UnprocessedKeys ?? {}).flatMap(({ Keys = [] }) => Keys);
      // Large items fill an answer without any throttling, so progress renews the deadline.
      if (unprocessed.length < waiting.length) pause = this.client.backoff(call);
      if (unprocessed.length > 0) await pause();
      waiting = unprocessed;
    }
    return keys.map((key) => found.get(identityOf(key, primary.keys))).filter((item) => item !== undefined);
  }

  #meter(operation: string, request: object, output: object, records: number, capacity?: sdk.ConsumedCapacity): void {
    const bytes = this.client.bytesOf(output);
    this.context.meter({ operation, request, records, bytes, readUnits: capacity?.CapacityUnits ?? 0 });
  }
}

function projectionOf(attributes: ReadonlySet<string> | undefined): Omit<sdk.KeysAndAttributes, 'Keys'> {
  const expressions = new Expressions();
  return { ProjectionExpression: expressions.projection(attributes), ...expressions.placeholders() };
}
