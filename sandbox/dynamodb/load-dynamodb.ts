import {
  type AttributeValue,
  BatchWriteItemCommand,
  CreateTableCommand,
  type CreateTableInput,
  DeleteTableCommand,
  type DynamoDBClient,
  type KeySchemaElement,
  type Projection,
  type SearchSchemaElement,
  type VectorIndex,
  waitUntilTableExists,
  waitUntilTableNotExists,
} from '@aws-sdk/client-dynamodb';
import { LosslessNumber } from 'lossless-json';
import { chunks, type DynamoTable, type Fixture } from '../fixture.js';

const polling = { minDelay: 0.01, maxDelay: 0.1, maxWaitTime: 60 };

export async function loadDynamo(client: DynamoDBClient, tables: Fixture['dynamodb'] = {}): Promise<void> {
  for (const [TableName, table] of Object.entries(tables)) {
    await client.send(new CreateTableCommand(definition(TableName, table)));
    await waitUntilTableExists({ client, ...polling }, { TableName });
    for (const items of chunks(table.items, 25)) {
      const puts = items.map((item) => ({ PutRequest: { Item: attributesOf(item) } }));
      await client.send(new BatchWriteItemCommand({ RequestItems: { [TableName]: puts } }));
    }
  }
}

export async function dropDynamo(client: DynamoDBClient, TableName: string): Promise<void> {
  await client.send(new DeleteTableCommand({ TableName }));
  await waitUntilTableNotExists({ client, ...polling }, { TableName });
}

function definition(TableName: string, table: DynamoTable): CreateTableInput {
  const indexes = Object.entries(table.indexes ?? {});
  const keyTypes: DynamoTable['key'] = Object.assign(
    {},
    table.key,
    ...indexes.map(([, index]) => index.key),
    ...Object.values(table.vectorIndexes ?? {}).flatMap(({ hash, filters }) => [hash, filters]),
  );
  const [GlobalSecondaryIndexes, LocalSecondaryIndexes] = [false, true].map((wantLocal) => {
    const chosen = indexes.filter(([, { local = false }]) => local === wantLocal);
    if (chosen.length === 0) return undefined;
    return chosen.map(([IndexName, { key, projection }]) => ({
      IndexName,
      KeySchema: keySchema(key),
      Projection: projectionOf(projection),
    }));
  });
  return {
    TableName,
    BillingMode: 'PAY_PER_REQUEST',
    KeySchema: keySchema(table.key),
    AttributeDefinitions: Object.entries(keyTypes).map(([AttributeName, AttributeType]) => ({
      AttributeName,
      AttributeType,
    })),
    GlobalSecondaryIndexes,
    LocalSecondaryIndexes,
    VectorIndexes: table.vectorIndexes && vectorIndexes(table.vectorIndexes),
  };
}

function vectorIndexes(indexes: NonNullable<DynamoTable['vectorIndexes']>): VectorIndex[] {
  const elements = (key: DynamoTable['key'] = {}, type: 'HASH' | 'INLINE_FILTER'): SearchSchemaElement[] =>
    Object.keys(key).map((AttributeName) => ({ AttributeName, SearchSchemaElementType: type }));
  return Object.entries(indexes).map(([IndexName, { attribute, dimensions, distance, hash, filters, projection }]) => ({
    IndexName,
    VectorAttribute: { AttributeName: attribute },
    Dimensions: dimensions,
    DistanceFunction: distance ?? 'COSINE',
    SearchSchema: (hash ?? filters) && [...elements(hash, 'HASH'), ...elements(filters, 'INLINE_FILTER')],
    Projection: projectionOf(projection),
  }));
}

function keySchema(key: DynamoTable['key']): KeySchemaElement[] {
  return Object.keys(key).map((AttributeName, at) => ({ AttributeName, KeyType: at === 0 ? 'HASH' : 'RANGE' }));
}

function projectionOf(attributes: string[] | undefined): Projection {
  if (!attributes) return { ProjectionType: 'ALL' };
  if (attributes.length === 0) return { ProjectionType: 'KEYS_ONLY' };
  return { ProjectionType: 'INCLUDE', NonKeyAttributes: attributes };
}

function attributesOf(record: object): Record<string, AttributeValue> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, attributeOf(value)]));
}

export function attributeOf(value: unknown): AttributeValue {
  if (value === null) return { NULL: true };
  if (typeof value === 'string') return { S: value };
  if (typeof value === 'boolean') return { BOOL: value };
  if (typeof value === 'number' || value instanceof LosslessNumber) return { N: String(value) };
  if (value instanceof Uint8Array) return { B: value };
  if (Array.isArray(value)) return { L: value.map(attributeOf) };
  if (!(value instanceof Set)) return { M: attributesOf(value as object) };
  const members = [...value];
  if (typeof members[0] === 'string') return { SS: members };
  return members[0] instanceof Uint8Array ? { BS: members } : { NS: members.map(String) };
}
