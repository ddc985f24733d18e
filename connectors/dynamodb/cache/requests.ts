import type * as sdk from '@aws-sdk/client-dynamodb';
import type { ReadContext } from '../../../catalog/read.js';
import type { Client, Request } from '../client.js';
import { NoProgress } from '../errors.js';
import type { Item } from '../model/item.js';
import type { Layout } from '../model/layout.js';
import { test } from '../plan/expression.js';
import { Requests } from '../read/requests.js';
import { untilSearchable } from '../read/until-searchable.js';
import { bytesOf } from '../transport/protocol.js';
import { indexName } from './items.js';

export type Spending = Record<'readUnits' | 'writeUnits' | 'vectorWriteBytes', number>;

export interface Candidate {
  readonly id: string;
  readonly distance: number;
}

/** An expression and the values of its placeholders. */
export type Condition = readonly [expression: string, values: Item];

type Written = { ConsumedCapacity?: sdk.ConsumedCapacity | sdk.ConsumedCapacity[] | undefined };

const passingReasons = new Set(['None', 'TransactionConflict', 'ThrottlingError', 'ProvisionedThroughputExceeded']);
const conflicts = new Set(['TransactionConflictException', 'TransactionInProgressException']);

/** The requests of one call to a cache. Each write can be repeated, and resolves to whether its condition held. */
export class CacheRequests {
  /** Always consistent. */
  readonly reads: Requests;
  readonly #common: { TableName: string; ReturnConsumedCapacity: 'INDEXES' };

  constructor(
    private readonly client: Client,
    private readonly layout: Layout,
    readonly context: ReadContext,
    private readonly spent: Spending,
  ) {
    this.#common = { TableName: layout.name, ReturnConsumedCapacity: 'INDEXES' };
    const meter: ReadContext['meter'] = (usage) => {
      spent.readUnits += usage.readUnits;
      context.meter(usage);
    };
    this.reads = new Requests(client, layout, { ...context, consistentRead: true, meter });
  }

  /** Nearest first. */
  async search(space: string, vector: readonly number[], count: number): Promise<Candidate[]> {
    const condition = test('=', ['space'], { S: space });
    const query = { index: indexName, vector, count, condition, attributes: new Set(['pk']) };
    const hits = await untilSearchable(() => this.reads.searchVectors(query), this.reads.context.signal);
    // Rounding in 32 bits leaves a vector a little away from itself, on either side.
    return hits.map(({ item, score }) => ({
      id: item.pk?.S as string,
      distance: Math.max(0, Number(score.toFixed(6))),
    }));
  }

  put(Item: Item, condition?: Condition): Promise<boolean> {
    const input = { ...this.#common, Item, ...(condition && onlyIf(condition)) };
    return this.#write('PutItem', (api, options) => api.putItem(input, options));
  }

  /** An update alone would create the item, so the condition must be one that a missing item fails. */
  setExpiry(Key: Item, expiry: sdk.AttributeValue, [expression, values]: Condition): Promise<boolean> {
    const condition = onlyIf([expression, { ...values, ':expiry': expiry }]);
    const input = { ...this.#common, Key, UpdateExpression: 'SET expires_at = :expiry', ...condition };
    return this.#write('UpdateItem', (api, options) => api.updateItem(input, options));
  }

  delete(Key: Item, condition?: Condition): Promise<boolean> {
    const input = { ...this.#common, Key, ...(condition && onlyIf(condition)) };
    return this.#write('DeleteItem', (api, options) => api.deleteItem(input, options));
  }

  /** Puts the item if the condition holds for each of the other keys, as one step. */
  putIf(Item: Item, keys: readonly Item[], condition: Condition, ClientRequestToken: string): Promise<boolean> {
    const { TableName, ReturnConsumedCapacity } = this.#common;
    const checks = keys.map((Key) => ({ ConditionCheck: { TableName, Key, ...onlyIf(condition) } }));
    const input = {
      TransactItems: [{ Put: { TableName, Item } }, ...checks],
      ClientRequestToken,
      ReturnConsumedCapacity,
    };
    return this.#write('TransactWriteItems', (api, options) => api.transactWriteItems(input, options));
  }

  #write(operation: string, request: Request<Written>): Promise<boolean> {
    const { client, context, layout, spent } = this;
    const call = { operation, table: layout.name, signal: context.signal };
    return context.turn(async () => {
      const output = await client.send(call, (api, options) => request(api, options).catch(unlessRefused));
      // A refused write is billed too, and does not say for how much.
      for (const capacity of [output ? (output.ConsumedCapacity ?? []) : { CapacityUnits: 1 }].flat()) {
        spent.writeUnits += capacity.CapacityUnits ?? 0;
        spent.vectorWriteBytes += capacity.VectorIndexes?.[indexName]?.VectorWriteRequestBytes ?? 0;
      }
      const bytes = output ? bytesOf(output) : 0;
      context.meter({ operation, request: { TableName: layout.name }, records: 0, bytes, readUnits: 0 });
      return output !== undefined;
    });
  }
}

function onlyIf([expression, values]: Condition): { ConditionExpression: string; ExpressionAttributeValues: Item } {
  return { ConditionExpression: expression, ExpressionAttributeValues: values };
}

/** Gives undefined for a condition that failed, and has a write that met another sent again. */
function unlessRefused(error: Error & { CancellationReasons?: sdk.CancellationReason[] }): undefined {
  const reasons = error.CancellationReasons?.map(({ Code }) => Code ?? 'None');
  if (error.name === 'ConditionalCheckFailedException' || reasons?.includes('ConditionalCheckFailed')) return undefined;
  throw conflicts.has(error.name) || reasons?.every((code) => passingReasons.has(code)) ? new NoProgress() : error;
}
