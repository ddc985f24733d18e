// The stored format. Items outlive releases, so a change here needs a new version, and reading of the old one.

import { createHash } from 'node:crypto';
import type * as sdk from '@aws-sdk/client-dynamodb';
import type { StoredEntry } from '../../../catalog/services.js';
import type { Item } from '../model/item.js';
import { namesOf, type TableLayout, type VectorIndex } from '../model/layout.js';

const format = '1';
export const indexName = 'by_question';

/** How long a source's last invalidation is kept. */
export const memorySeconds = 86_400;
/** A link must outlast its entry, and TTL goes by another clock than ours. */
const linkMarginSeconds = 3600;
export const linkPrefix = 'LINK#';

export const entryAttributes: ReadonlySet<string> = new Set(
  'pk sk format model scope question answer sources stamp expires_at'.split(' '),
);

/** The index projects only keys. It lags, so only the table can say that an entry lives. */
export function tableDefinition(TableName: string, Dimensions: number): sdk.CreateTableInput {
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
export function cacheIndexOf({ primary, vectors }: TableLayout): VectorIndex | undefined {
  if (namesOf(primary.keys).join() !== 'pk,sk') return undefined;
  return vectors.find(({ name, distance }) => name === indexName && distance === 'cosine');
}

function digest(...parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('base64url');
}

/** The vector index's partition. A search never leaves it, so other scopes and models neither match nor crowd it. */
export function spaceOf(model: string, scope: string): string {
  return digest(format, model, scope);
}

export function idOf({ model, scope, question }: StoredEntry): string {
  return `ENTRY#${digest(format, model, scope, question)}`;
}

export function entryKey(id: string): Item {
  return { pk: { S: id }, sk: { S: 'ENTRY' } };
}

export function entryItem(entry: StoredEntry, vector: readonly number[]): Item {
  return {
    ...entryKey(idOf(entry)),
    format: { N: format },
    model: { S: entry.model },
    scope: { S: entry.scope },
    space: { S: spaceOf(entry.model, entry.scope) },
    question: { S: entry.question },
    embedding: { L: vector.map((value) => ({ N: String(value) })) },
    answer: { S: entry.answer },
    sources: { L: entry.sources.map((S) => ({ S })) },
    stamp: { S: entry.stamp },
    expires_at: { N: String(entry.expiry) },
  };
}

/** Undefined for an item of another format. */
export function entryOf(item: Item): StoredEntry | undefined {
  if (item.format?.N !== format) return undefined;
  const text = (name: string): string => item[name]?.S ?? '';
  return {
    model: text('model'),
    scope: text('scope'),
    question: text('question'),
    answer: text('answer'),
    sources: item.sources?.L?.flatMap(({ S }) => S ?? []) ?? [],
    stamp: text('stamp'),
    expiry: Number(item.expires_at?.N),
  };
}

/** A source's partition holds a link to each entry built on it, and the time of its last invalidation. */
export function sourcePartition(source: string): { S: string } {
  return { S: `SOURCE#${digest(source)}` };
}

export function linkKey(source: string, stamp: string): Item {
  return { pk: sourcePartition(source), sk: { S: linkPrefix + stamp } };
}

export function linkExpiry(entryExpiry: number): { N: string } {
  return { N: String(entryExpiry + linkMarginSeconds) };
}

export function linkItem(source: string, entry: StoredEntry): Item {
  const { stamp, expiry } = entry;
  return {
    ...linkKey(source, stamp),
    format: { N: format },
    entry: { S: idOf(entry) },
    expires_at: linkExpiry(expiry),
  };
}

export function linkOf(item: Item): { id: string; stamp: string } {
  return { id: item.entry?.S ?? '', stamp: item.sk?.S?.slice(linkPrefix.length) ?? '' };
}

export function invalidationKey(source: string): Item {
  return { pk: sourcePartition(source), sk: { S: 'INVALIDATED' } };
}

export function invalidationItem(source: string, atMs: number): Item {
  return {
    ...invalidationKey(source),
    format: { N: format },
    invalidated_ms: { N: String(atMs) },
    expires_at: linkExpiry(Math.ceil(atMs / 1000) + memorySeconds),
  };
}
