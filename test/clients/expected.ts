import { expect } from 'vitest';
import type { Tally } from '../../sandbox/relay.js';
import { shopData } from './harness.js';

export interface Order {
  readonly orderId: string;
  readonly customerId: string;
  readonly amount: number;
  readonly status: string;
}

export interface Customer {
  readonly customerId: string;
  readonly name: string;
  readonly country: string;
  readonly number: number;
  readonly points: number;
  readonly joinedAt: string;
}

const { dynamodb, opensearch } = shopData as unknown as {
  dynamodb: { orders: { items: readonly Order[] } };
  opensearch: { customers: { documents: readonly Customer[] } };
};

/** In the order of their keys. */
export const orders = dynamodb.orders.items;
const customers = opensearch.customers.documents;

export const someOrder = orders[42] as Order;

export const tables = ['dynamodb.order_lines', 'dynamodb.orders', 'opensearch.customers', 'opensearch.products'];
export const orderColumns = ['orderId', 'amount', 'customerId', 'placedAt', 'shipping', 'status', '_extra'];

const customersById = new Map(customers.map((customer) => [customer.customerId, customer]));

export function customerOf(order: Order): Customer {
  return customersById.get(order.customerId) as Customer;
}

export function ordersOf(customerId: string): Order[] {
  return orders.filter((order) => order.customerId === customerId);
}

/** The answer of `revenueByCountry`, sorted by country. */
export function revenueRows(): [country: string, orders: number, revenue: number][] {
  return [...new Set(customers.map(({ country }) => country))].sort().map((country) => {
    const placed = orders.filter((order) => customerOf(order).country === country);
    return [country, placed.length, placed.reduce((cents, { amount }) => cents + Math.round(amount * 100), 0) / 100];
  });
}

export function expectNoReads(reads: Tally): void {
  expect(reads.operations).toEqual({});
}

/** That the stores were read by key, and gave no more than so many records. */
export function expectLookups(reads: Tally, records: number): void {
  expect(Object.keys(reads.operations)).not.toContain('Scan');
  expect(reads.records).toBeLessThanOrEqual(records);
}

/** That a preview of so many rows stopped early, allowing for what was read ahead. */
export function expectPreview(reads: Tally, rows: number): void {
  expect(reads.records).toBeLessThanOrEqual(2 * rows + 100);
}
