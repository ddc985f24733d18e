// Reading one generated order, alone or with its customer: in SQL, and by bare calls of the SDKs.
import assert from 'node:assert/strict';
import { type DynamoDBClient, GetItemCommand } from '@aws-sdk/client-dynamodb';
import type pg from 'pg';
import type { Protocol } from '../sandbox/reference/result.js';
import { assertRows, type RowAt } from './generated/answers.js';
import { keyOf } from './generated/tables.js';
import { searchAccess } from './opensearch-access.js';
import type { Clients } from './reader.js';

export type Row = readonly unknown[];
export type Lookup = (key: string) => Promise<Row[]>;

export const orderColumns = ['id', 'amount', 'customer'];
export const orderSql = `SELECT ${orderColumns} FROM dynamodb.orders o`;

/** Goes through all keys before it repeats one. */
export function distinctKeys(items: number): () => string {
  const largePrime = 982_451_653;
  let at = 0;
  return () => {
    at = (at + largePrime) % items;
    return keyOf(at);
  };
}

/** The simple protocol gets a new text for each key. The extended one gets an unnamed statement and a parameter. */
export function bySql(connection: pg.Client, protocol: Protocol, select: string): Lookup {
  return async (key) => {
    const [text, values] = protocol === 'simple' ? [`'${key}'`, []] : ['$1', [key]];
    return (await connection.query({ text: `${select} WHERE o.id = ${text}`, values, rowMode: 'array' })).rows;
  };
}

export function orderBySdk(client: DynamoDBClient): Lookup {
  const request = { TableName: 'orders', ProjectionExpression: orderColumns.join() };
  return async (key) => {
    const { Item } = await client.send(new GetItemCommand({ ...request, Key: { id: { S: key } } }));
    return Item ? [[Item.id?.S, Item.amount?.N, Item.customer?.S]] : [];
  };
}

export function joinBySdk({ dynamodb, opensearch, prefix }: Clients): Lookup {
  const order = orderBySdk(dynamodb);
  const customers = searchAccess(opensearch, `${prefix}customers`, Infinity, ['name', 'country']);
  return async (key) => {
    const [[id, amount, customer] = []] = await order(key);
    const found: Row[] = [];
    await customers.read({
      where: [['id', '=', String(customer)]],
      limit: 1,
      onPage: (page) => found.push(...page.map(({ name, country }) => [id, amount, name, country])),
    });
    return found;
  };
}

export function assertFound(rows: readonly Row[], key: string, rowAt: RowAt): void {
  assertRows(rows, 1, rowAt);
  assert.equal(rows[0]?.[0], key);
}
