// The reads and writes of one call to a cache. An entry's links are written before it, extended before it and deleted
// after it. So while it lives, each of its sources leads to it. Every write can be repeated.

import { setTimeout as sleep } from 'node:timers/promises';
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { CacheEntries, CacheSearch, NearestEntry, StoredEntry } from '../../../catalog/services.js';
import { patienceSeconds } from '../../retry.js';
import { type Fault, NoProgress } from '../client/errors.js';
import { inParallel } from '../client/in-parallel.js';
import { bytesOf } from '../client/protocol.js';
import type { Requests } from '../client/requests.js';
import type { Input, WriteOperation } from '../client/transport.js';
import { all, any, type DynamoCondition, render, test, type UpdateAction } from '../model/expression.js';
import { type Item, sizeOfItem } from '../model/item.js';
import type { VectorIndex } from '../model/layout.js';
import { maxItemBytes, maxTopK } from '../model/limits.js';
import {
  entryAttributes,
  entryItem,
  entryKey,
  entryOf,
  idOf,
  indexName,
  invalidationItem,
  invalidationKey,
  linkExpiry,
  linkItem,
  linkKey,
  linkOf,
  linkPrefix,
  memorySeconds,
  sourcePartition,
  spaceOf,
} from './items.js';

/** A transaction takes 100 items: the entry, and a check for each source. */
const mostSources = 99;
const firstTopK = 10;
const passingReasons = new Set(['None', 'TransactionConflict', 'ThrottlingError', 'ProvisionedThroughputExceeded']);
const conflicts = new Set(['TransactionConflictException', 'TransactionInProgressException']);

export class DynamoEntries implements CacheEntries {
  /** The reads of `requests` must be consistent. */
  constructor(
    private readonly requests: Requests,
    private readonly index: VectorIndex,
    private readonly spent: Record<'writeUnits' | 'vectorWriteBytes', number>,
  ) {}

  /**
   * The index also lists entries that have expired, and for a moment those that were removed. While they fill a whole
   * answer, a live one may stand behind them, so they are deleted and the search is repeated.
   */
  async nearest({ model, scope, vector, threshold }: CacheSearch): Promise<NearestEntry | undefined> {
    const { client, layout, context } = this.requests;
    const condition = test('=', ['space'], { S: spaceOf(model, scope) });
    const search = { index: this.index, vector, condition, attributes: new Set(['pk']) };
    const dead = new Set<string>();
    const expired: StoredEntry[] = [];
    let waitedMs = 0;
    for (let count = firstTopK; ; count = maxTopK) {
      const hits = await this.requests.searchVectors({ ...search, count });
      // Rounding in 32 bits leaves a vector a little away from itself, on either side.
      const listed = hits.map(
        ({ item, score }) => [item.pk?.S as string, Math.max(0, Number(score.toFixed(6)))] as const,
      );
      const near = new Map(listed.filter(([, distance]) => distance <= threshold));
      const unseen = [...near.keys()].filter((id) => !dead.has(id));
      // The first nearly always lives, so it is read alone.
      for (const ids of [unseen.slice(0, 1), unseen.slice(1)]) {
        const operation = ids.length > 1 ? 'BatchGetItem' : 'GetItem';
        const items = await this.requests.getItems(operation, ids.map(entryKey), entryAttributes);
        const entries = items
          .flatMap((item) => entryOf(item) ?? [])
          .filter((entry) => entry.model === model && entry.scope === scope);
        const entry = entries.find(({ expiry }) => expiry > Date.now() / 1000);
        if (entry) return { entry, distance: near.get(idOf(entry)) as number };
        expired.push(...entries);
      }
      if (near.size < count) return undefined;
      for (const id of unseen) dead.add(id);
      if (count < maxTopK) continue;

      // The condition spares an entry that has been put again. Links expire by themselves.
      const hasExpired = test('<=', ['expires_at'], { N: String(Date.now() / 1000) });
      await inParallel(expired.splice(0), (entry) =>
        this.#write('DeleteItem', { Key: entryKey(idOf(entry)) }, hasExpired),
      );
      if (unseen.length > 0) waitedMs = 0;
      else if (waitedMs >= patienceSeconds(client.connection.retrySeconds) * 1000) throw laggingIndex(layout.name);
      else waitedMs += await pause(waitedMs, context.signal);
    }
  }

  async put(entry: StoredEntry, vector: readonly number[], readMs: number): Promise<boolean> {
    const { sources, stamp } = entry;
    const Item = entryItem(entry, vector);
    if (sources.length > mostSources) {
      throw tooLarge(
        `has ${sources.length} sources, and may have ${mostSources}`,
        'Name documents rather than passages.',
      );
    }
    if (sizeOfItem(Item) > maxItemBytes) {
      throw tooLarge('takes over the 400 KB that DynamoDB holds', 'Store a shorter answer, or a reference to it.');
    }
    if (sources.length > 0 && readMs < Date.now() - memorySeconds * 1000) return false;

    await inParallel(sources, (source) => this.#write('PutItem', { Item: linkItem(source, entry) }));
    const TableName = this.requests.layout.name;
    const check = { TableName, ...render({ ConditionExpression: invalidatedBefore(readMs) }) };
    const checks = sources.map((source) => ({ ConditionCheck: { ...check, Key: invalidationKey(source) } }));
    return this.#send('TransactWriteItems', {
      TransactItems: [{ Put: { TableName, Item } }, ...checks],
      ClientRequestToken: stamp,
    });
  }

  async extend(entry: StoredEntry, expiry: number): Promise<boolean> {
    const { sources, stamp } = entry;
    // An update alone would create the item, so its condition is one that a missing item fails.
    const postpone = (Key: Item, value: AttributeValue, also = all()): Promise<boolean> =>
      this.#write('UpdateItem', { Key }, all(also, test('<=', ['expires_at'], value)), [
        { path: ['expires_at'], value },
      ]);
    const linked = await inParallel(sources, (source) => postpone(linkKey(source, stamp), linkExpiry(expiry)));
    return linked.every(Boolean) && postpone(entryKey(idOf(entry)), { N: String(expiry) }, hasStamp(stamp));
  }

  /**
   * The time is written first. A put that commits before it has its links in the query, and one that commits after it is
   * refused unless it read its sources later.
   */
  async removeBuiltOn(source: string, onRemoved: () => void): Promise<void> {
    const now = Date.now();
    await this.#write('PutItem', { Item: invalidationItem(source, now) }, invalidatedBefore(now));

    const follow = async (link: Item): Promise<void> => {
      const { id, stamp } = linkOf(link);
      // A link that leads nowhere is left to expire, since its entry may be on its way.
      if (!(await this.#write('DeleteItem', { Key: entryKey(id) }, hasStamp(stamp)))) return;
      onRemoved();
      await this.#write('DeleteItem', { Key: linkKey(source, stamp) });
    };
    const links = all(test('=', ['pk'], sourcePartition(source)), test('begins_with', ['sk'], { S: linkPrefix }));
    const query = { ...render({ KeyConditionExpression: links }), Limit: this.requests.context.pageSize };
    let start: Item | undefined;
    do {
      const { Items = [], LastEvaluatedKey } = await this.requests.page({ ...query, ExclusiveStartKey: start });
      await inParallel(Items, follow);
      start = LastEvaluatedKey;
    } while (start);
  }

  #write(
    operation: WriteOperation,
    target: { Key: Item } | { Item: Item },
    condition = all(),
    edits?: UpdateAction[],
  ): Promise<boolean> {
    const TableName = this.requests.layout.name;
    return this.#send(operation, { TableName, ...target, ...render({ ConditionExpression: condition }, { edits }) });
  }

  /** Resolves to whether the condition of the write held. */
  #send(operation: WriteOperation, request: object): Promise<boolean> {
    const { client, layout } = this.requests;
    const input = { ...request, ReturnConsumedCapacity: 'INDEXES' } as Input<WriteOperation>;
    return this.requests.send({ operation }, { TableName: layout.name }, async (signal) => {
      const output = await client.transport.attempt(operation, input, signal).catch(unlessRefused);
      // A refused write is billed too, and does not say for how much.
      for (const capacity of [output ? (output.ConsumedCapacity ?? []) : { CapacityUnits: 1 }].flat()) {
        this.spent.writeUnits += capacity.CapacityUnits ?? 0;
        this.spent.vectorWriteBytes += capacity.VectorIndexes?.[indexName]?.VectorWriteRequestBytes ?? 0;
      }
      return { answer: output !== undefined, records: 0, units: 0, bytes: output ? bytesOf(output) : 0 };
    });
  }
}

function hasStamp(stamp: string): DynamoCondition {
  return test('=', ['stamp'], { S: stamp });
}

function invalidatedBefore(ms: number): DynamoCondition {
  return any(test('attribute_not_exists', ['invalidated_ms']), test('<', ['invalidated_ms'], { N: String(ms) }));
}

/** Gives undefined for a condition that failed, and has a write that met another sent again. */
function unlessRefused(error: Fault): undefined {
  const reasons = error.CancellationReasons?.map(({ Code }) => Code ?? 'None');
  if (error.name === 'ConditionalCheckFailedException' || reasons?.includes('ConditionalCheckFailed')) return undefined;
  throw conflicts.has(error.name) || reasons?.every((code) => passingReasons.has(code)) ? new NoProgress() : error;
}

function tooLarge(problem: string, hint: string): SqlError {
  return new SqlError(SqlState.programLimitExceeded, `the cache entry ${problem}`, { hint });
}

async function pause(waitedMs: number, signal: AbortSignal): Promise<number> {
  const pauseMs = Math.min(Math.max(waitedMs, 20), 1000);
  await sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
  return pauseMs;
}

function laggingIndex(table: string): SqlError {
  return new SqlError(SqlState.systemError, `the vector index of the table "${table}" still lists removed entries`, {
    detail: `They fill all ${maxTopK} places of a search, so a live entry may stand behind them.`,
    hint: 'Try again once the index has caught up.',
  });
}
