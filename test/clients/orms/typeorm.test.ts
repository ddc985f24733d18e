import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  customerOf,
  expectLookups,
  expectNoReads,
  expectPreview,
  orderColumns,
  orders,
  ordersOf,
  someOrder,
} from '../expected.js';
import { useShop } from '../harness.js';
import { load } from '../node/packages.js';

const { DataSource, EntitySchema } = load('typeorm');

const Order = new EntitySchema({
  name: 'orders',
  schema: 'dynamodb',
  columns: { orderId: { type: 'text', primary: true }, amount: { type: 'numeric' }, status: { type: 'text' } },
  relations: {
    customer: {
      type: 'many-to-one',
      target: 'customers',
      inverseSide: 'orders',
      joinColumn: { name: 'customerId', referencedColumnName: 'customerId' },
    },
  },
});

const Customer = new EntitySchema({
  name: 'customers',
  schema: 'opensearch',
  columns: { id: { name: '_id', type: 'text', primary: true }, customerId: { type: 'text' }, name: { type: 'text' } },
  relations: { orders: { type: 'one-to-many', target: 'orders', inverseSide: 'customer' } },
});

const shop = useShop();
let source: InstanceType<typeof DataSource>;

beforeAll(async () => {
  source = await new DataSource({ type: 'postgres', url: shop.url, entities: [Order, Customer] }).initialize();
});
afterAll(() => source?.destroy());

test('reflects columns, keys and relations', async () => {
  const runner = source.createQueryRunner();
  const { result, reads } = await shop.measure(() =>
    runner.getTable('dynamodb.orders').finally(() => runner.release()),
  );
  expect(result).toMatchObject({
    columns: expect.arrayContaining(
      orderColumns.map((name) => expect.objectContaining({ name, isPrimary: name === 'orderId' })),
    ),
    foreignKeys: [{ columnNames: ['customerId'], referencedSchema: 'opensearch' }],
  });
  expectNoReads(reads);
});

test('findOneBy reads one record', async () => {
  const { result, reads } = await shop.measure(() => source.manager.findOneBy(Order, { orderId: someOrder.orderId }));
  expect(result).toMatchObject({ status: someOrder.status });
  expectLookups(reads, 1);
});

test.each(['join', 'query'])('loads relations across the stores with the %s strategy', async (relationLoadStrategy) => {
  const { result, reads } = await shop.measure(() =>
    source.manager.findOne(Order, {
      where: { orderId: someOrder.orderId },
      relations: { customer: { orders: true } },
      relationLoadStrategy,
    }),
  );
  const siblings = ordersOf(someOrder.customerId);
  expect(result).toMatchObject({ customer: { name: customerOf(someOrder).name, orders: { length: siblings.length } } });
  expectLookups(reads, 50);
});

test('previews a table without reading it all', async () => {
  const { result, reads } = await shop.measure(() => source.manager.find(Order, { take: 50 }));
  expect(result).toHaveLength(50);
  expectPreview(reads, 50);
});

test('streams a whole table after a refused write', async () => {
  await expect(source.manager.delete(Order, someOrder.orderId)).rejects.toMatchObject({ code: '42501' });
  const stream = await source.manager.createQueryBuilder(Order, 'o').stream();
  expect(await stream.toArray()).toHaveLength(orders.length);
});
