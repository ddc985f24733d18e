import type { Fixture, StoredRecord } from '../fixture.js';
import { Random, times } from '../random.js';

export interface ShopSize {
  readonly customers: number;
  readonly orders: number;
  /** How many of the orders, from the first on, have lines. */
  readonly ordersWithLines?: number | undefined;
  readonly seed?: number | undefined;
}

export const demoSize: ShopSize = { customers: 4000, orders: 10_000, ordersWithLines: 1000 };

export const revenueByCountry = `SELECT c.country, COUNT(*) AS orders, SUM(o.amount) AS revenue
FROM dynamodb.orders o JOIN opensearch.customers c ON o.customerId = c.customerId
GROUP BY c.country`;

const countries = ['BR', 'CA', 'DE', 'ES', 'FR', 'GB', 'IN', 'JP', 'KE', 'MX', 'NO', 'US'];
const productCount = 300;
const startOf2030 = Date.UTC(2030, 0, 1);

export const orderId = (at: number): string => `o${String(at).padStart(6, '0')}`;
const customerId = (at: number): string => `c${String(at).padStart(6, '0')}`;
const sku = (at: number): string => `p${String(at).padStart(3, '0')}`;

/**
 * Orders and their lines in DynamoDB, customers and products in OpenSearch. Every 200th customer is gold and every
 * 100th order is disputed.
 */
export function shop(size: ShopSize): Fixture {
  const random = new Random(size.seed ?? 1);
  const customers = times(size.customers, (at) => customer(at, random));
  const orders = times(size.orders, (at) => order(at, size.customers, random));
  const products = times(productCount, (at) => product(at, random));
  const lines = times(size.ordersWithLines ?? 0, (at) => linesOf(at, random)).flat();
  return {
    dynamodb: {
      orders: {
        key: { orderId: 'S' },
        indexes: { byCustomer: { key: { customerId: 'S' } } },
        items: orders,
      },
      ...(lines.length > 0 && { order_lines: { key: { orderId: 'S', line: 'N' }, items: lines } }),
    },
    opensearch: {
      customers: {
        settings: { number_of_shards: 2 },
        fields: {
          customerId: 'keyword',
          number: 'integer',
          name: { type: 'text', fields: { keyword: { type: 'keyword', ignore_above: 256 } } },
          country: 'keyword',
          tier: 'keyword',
          points: 'long',
          joinedAt: 'date',
          referrer: 'keyword',
          address: { properties: { zip: { type: 'keyword' }, floor: { type: 'integer' } } },
        },
        documents: customers,
      },
      products: { fields: { sku: 'keyword', category: 'keyword', priceCents: 'integer' }, documents: products },
    },
  };
}

function customer(at: number, random: Random): StoredRecord {
  return {
    _id: customerId(at),
    customerId: customerId(at),
    number: at,
    name: `Customer ${at}`,
    country: random.pick(countries),
    tier: at % 200 === 0 ? 'gold' : random.pick(['silver', 'basic', 'basic']),
    // All different, so that a ranking has one right answer.
    points: (at * 7919) % 1_000_003,
    joinedAt: instant(random),
    ...(at % 3 === 1 && { referrer: customerId(random.integer(0, at - 1)) }),
    address: { zip: String(10_000 + (at % 500)), floor: random.integer(0, 9) },
  };
}

function order(at: number, customers: number, random: Random): StoredRecord {
  return {
    orderId: orderId(at),
    customerId: customerId(random.integer(0, customers - 1)),
    amount: random.integer(100, 50_000) / 100,
    status: at % 100 === 0 ? 'disputed' : random.pick(['placed', 'shipped', 'delivered']),
    placedAt: instant(random),
    shipping: { carrier: random.pick(['air', 'rail', 'road']), days: random.integer(1, 9) },
  };
}

function linesOf(at: number, random: Random): StoredRecord[] {
  return times(at === 0 ? 300 : random.integer(1, 3), (line) => ({
    orderId: orderId(at),
    line: line + 1,
    sku: sku(random.integer(0, productCount - 1)),
    quantity: random.integer(1, 5),
  }));
}

function product(at: number, random: Random): StoredRecord {
  return {
    _id: sku(at),
    sku: sku(at),
    category: random.pick(['books', 'garden', 'kitchen', 'tools', 'toys']),
    priceCents: random.integer(99, 9999),
  };
}

function instant(random: Random): string {
  return new Date(startOf2030 + random.integer(0, 365 * 86_400) * 1000).toISOString();
}
