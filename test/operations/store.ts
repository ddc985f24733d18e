import { BatchWriteItemCommand, CreateTableCommand } from '@aws-sdk/client-dynamodb';
import { vi } from 'vitest';
import { startDynalite } from '../../sandbox/dynamodb/dynalite.js';

export const exactTotal = '9007199254740993.01';

/** A dynalite whose table `orders` has the items o0, o1 and so on, in steps of 25. */
export async function startOrders(count: number) {
  const dynalite = await startDynalite();
  await dynalite.client.send(
    new CreateTableCommand({
      TableName: 'orders',
      BillingMode: 'PAY_PER_REQUEST',
      KeySchema: [{ AttributeName: 'id', KeyType: 'HASH' }],
      AttributeDefinitions: [{ AttributeName: 'id', AttributeType: 'S' }],
    }),
  );
  for (let first = 0; first < count; first += 25) {
    const orders = Array.from({ length: 25 }, (_, index) => ({
      PutRequest: { Item: { id: { S: `o${first + index}` }, total: { N: exactTotal }, cardNumber: { S: '4242' } } },
    }));
    await vi.waitFor(() => dynalite.client.send(new BatchWriteItemCommand({ RequestItems: { orders } })));
  }
  return dynalite;
}
