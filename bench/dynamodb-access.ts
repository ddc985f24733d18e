import {
  type AttributeValue,
  BatchGetItemCommand,
  type DynamoDBClient,
  type KeysAndAttributes,
  paginateQuery,
  paginateScan,
  type ScanInput,
} from '@aws-sdk/client-dynamodb';
import { attributeOf } from '../sandbox/dynamodb/load-dynamodb.js';
import type { DynamoTable } from '../sandbox/fixture.js';
import { times } from '../sandbox/random.js';
import type { Access, Condition, Item, Scalar } from './access.js';

type Expressions = Pick<
  ScanInput,
  'ProjectionExpression' | 'FilterExpression' | 'ExpressionAttributeNames' | 'ExpressionAttributeValues'
>;

export function dynamoAccess(client: DynamoDBClient, TableName: string, table: DynamoTable, columns: string[]): Access {
  const isWholeKey = (column: string): boolean => Object.keys(table.key).join() === column;

  async function getItems(column: string, keys: readonly Scalar[]): Promise<Item[]> {
    const items: Item[] = [];
    let wanted: KeysAndAttributes | undefined = {
      ...expressions(columns, []),
      Keys: keys.map((key) => ({ [column]: attributeOf(key) })),
    };
    while (wanted) {
      const command: BatchGetItemCommand = new BatchGetItemCommand({ RequestItems: { [TableName]: wanted } });
      const { Responses, UnprocessedKeys } = await client.send(command);
      items.push(...decode(Responses?.[TableName]));
      wanted = UnprocessedKeys?.[TableName];
    }
    return items;
  }

  async function query(column: string, key: Scalar, where: readonly Condition[]): Promise<Item[]> {
    const input = expressions(columns, where);
    const pages = paginateQuery(
      { client },
      {
        ...input,
        TableName,
        IndexName: Object.entries(table.indexes ?? {}).find(([, index]) => column in index.key)?.[0],
        KeyConditionExpression: `#${column} = :key`,
        ExpressionAttributeValues: { ...input.ExpressionAttributeValues, ':key': attributeOf(key) },
      },
    );
    const items: Item[] = [];
    for await (const page of pages) items.push(...decode(page.Items));
    return items;
  }

  return {
    batchSize: (column) => (isWholeKey(column) ? 100 : 1),
    fetch: (column, keys, where) => (isWholeKey(column) ? getItems(column, keys) : query(column, keys[0] ?? '', where)),
    async read({ where = [], limit, segments = 1, onPage }) {
      const scan = async (Segment: number): Promise<void> => {
        const input = { ...expressions(columns, where), TableName, Segment, TotalSegments: segments, Limit: limit };
        for await (const page of paginateScan({ client }, input)) {
          onPage(decode(page.Items));
          if (limit) return;
        }
      };
      await Promise.all(times(segments, scan));
    },
  };
}

function expressions(columns: readonly string[], where: readonly Condition[]): Expressions {
  return {
    ProjectionExpression: columns.map((column) => `#${column}`).join(),
    ExpressionAttributeNames: Object.fromEntries(columns.map((column) => [`#${column}`, column])),
    ...(where.length > 0 && {
      FilterExpression: where.map(([column, operator], at) => `#${column} ${operator} :${at}`).join(' AND '),
      ExpressionAttributeValues: Object.fromEntries(where.map(([, , value], at) => [`:${at}`, attributeOf(value)])),
    }),
  };
}

/** The benchmark's statements name only strings, booleans and numbers that a double holds. */
function decode(items: Record<string, AttributeValue>[] = []): Item[] {
  return items.map((stored) => {
    const item: Item = {};
    for (const name in stored) item[name] = stored[name]?.S ?? stored[name]?.BOOL ?? Number(stored[name]?.N);
    return item;
  });
}
