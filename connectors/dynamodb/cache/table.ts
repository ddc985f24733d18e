// The DynamoDB table of a cache.

import { setTimeout as sleep } from 'node:timers/promises';
import type * as sdk from '@aws-sdk/client-dynamodb';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { Client } from '../client/client.js';
import { type Layout, namesOf, type VectorIndex } from '../model/layout.js';
import { requireSingleWriter } from '../write/global-tables.js';
import { indexName } from './items.js';

export interface CacheTableSettings {
  readonly name: string;
  /** The schema whose connection it uses, for messages. */
  readonly schema: string;
  readonly table: string;
}

export interface CacheTable {
  readonly layout: Layout;
  readonly index: VectorIndex;
  readonly ready: boolean;
}

/** The index projects only keys: it lags, so only the table can say that an entry lives, and an extension then skips it. */
function definition(TableName: string, Dimensions: number): sdk.CreateTableInput {
  return {
    TableName,
    BillingMode: 'PAY_PER_REQUEST',
    KeySchema: [
      { AttributeName: 'pk', KeyType: 'HASH' },
      { AttributeName: 'sk', KeyType: 'RANGE' },
    ],
    AttributeDefinitions: ['pk', 'sk', 'space'].map((AttributeName) => ({ AttributeName, AttributeType: 'S' })),
    VectorIndexes: [
      {
        IndexName: indexName,
        VectorAttribute: { AttributeName: 'embedding' },
        Dimensions,
        DistanceFunction: 'COSINE',
        SearchSchema: [{ AttributeName: 'space', SearchSchemaElementType: 'HASH' }],
        Projection: { ProjectionType: 'KEYS_ONLY' },
      },
    ],
  };
}

/** Undefined unless the table was made for a cache. */
export function cacheIndexOf({ primary, vectors }: Layout): VectorIndex | undefined {
  if (namesOf(primary.keys).join() !== 'pk,sk') return undefined;
  return vectors.find(({ name, distance }) => name === indexName && distance === 'cosine');
}

/** Rejects unless the table was made for a cache, so that a wrong name never gets another table written to. */
export async function describeCacheTable(
  client: Client,
  settings: CacheTableSettings,
  signal: AbortSignal,
): Promise<CacheTable> {
  const { name, table } = settings;
  const layout = await client.describe(table, signal).catch((error: unknown) => {
    if (!isMissing(error)) throw error;
    throw new SqlError(SqlState.undefinedTable, `the table "${table}" of the cache "${name}" does not exist`, {
      hint: `Run "pgspan cache create ${name}".`,
    });
  });
  const index = cacheIndexOf(layout);
  if (!index)
    throw unsuitable(
      settings,
      "is not a cache's table",
      `It lacks the keys pk and sk, or the vector index ${indexName}.`,
    );
  if (layout.replication === 'strong') {
    const detail = 'A cache needs transactions and time to live, and such a table has neither.';
    throw unsuitable(settings, 'is a strongly consistent global table', detail);
  }
  requireSingleWriter(client, layout);
  return { layout, index, ready: index.ready && !layout.creating };
}

export function checkDimensions(
  settings: CacheTableSettings,
  { index: { dimensions } }: CacheTable,
  given: number,
): void {
  if (given !== dimensions)
    throw unsuitable(settings, `takes vectors of ${dimensions} dimensions, and the model gives ${given}`);
}

function unsuitable({ name, table }: CacheTableSettings, problem: string, detail?: string): SqlError {
  const hint = `Set caches.${name}.table to a free name, and run "pgspan cache create ${name}".`;
  return new SqlError(SqlState.configFileError, `the table "${table}" ${problem}`, { detail, hint });
}

/** Does whatever is left to do, so it can be run again. Resolves, once the table is ready, to whether it is new. */
export async function createCacheTable(
  client: Client,
  settings: CacheTableSettings,
  dimensions: number,
  signal: AbortSignal,
): Promise<boolean> {
  const { table } = settings;
  const isNew = await describeCacheTable(client, settings, signal).then(
    () => false,
    (error: unknown) => isMissing(error) || Promise.reject(error),
  );
  if (isNew) {
    await client.retry({ operation: 'CreateTable', table, signal }, (stop) =>
      client.transport.attempt('CreateTable', definition(table, dimensions), stop).catch((error: Error) => {
        if (error.name !== 'ResourceInUseException') throw error;
      }),
    );
  }
  checkDimensions(settings, await untilReady(client, settings, signal), dimensions);

  const { TimeToLiveDescription: ttl } = await client.send('DescribeTimeToLive', { TableName: table }, signal);
  if (ttl?.AttributeName !== 'expires_at' || !ttl.TimeToLiveStatus?.startsWith('ENABL')) {
    const TimeToLiveSpecification = { AttributeName: 'expires_at', Enabled: true };
    await client.send('UpdateTimeToLive', { TableName: table, TimeToLiveSpecification }, signal);
  }
  return isNew;
}

/** DescribeTable may not know a table for a moment after CreateTable. */
async function untilReady(client: Client, settings: CacheTableSettings, signal: AbortSignal): Promise<CacheTable> {
  for (let pauseMs = 50; ; pauseMs *= 2) {
    const found = await describeCacheTable(client, settings, signal).catch((error: unknown) => {
      if (!isMissing(error) || pauseMs > 10_000) throw error;
    });
    if (found?.ready) return found;
    await sleep(Math.min(pauseMs, 2000), undefined, { signal });
  }
}

function isMissing(error: unknown): boolean {
  return error instanceof SqlError && error.code === SqlState.undefinedTable;
}
