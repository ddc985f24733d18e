// The right answers, worked out from the generator alone.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import type { TextRow } from '../../sandbox/reference/result.js';
import { attributesOf, customer, numberOf, type TableSpec, type Value } from './tables.js';

/** Some columns of the record with that number. */
export type RowAt = (at: number) => readonly Value[];

/** Each country's orders, and their amounts in cents. */
export type Revenue = Map<string, { orders: number; cents: number }>;

export function columnsOf(spec: TableSpec, names: readonly string[]): RowAt {
  const attributes = attributesOf(spec);
  const columns = names.map((name) => attributes[name] ?? assert.fail(`${spec.name} has no attribute ${name}`));
  return (at) => columns.map((valueAt) => valueAt(at));
}

export function joinSql(orders: string, customers: string): string {
  return `SELECT o.id, o.amount, c.name, c.country
    FROM dynamodb.${orders} o JOIN opensearch.${customers} c ON o.customer = c.id`;
}

export function joinedRow(orders: TableSpec): RowAt {
  const orderAt = columnsOf(orders, ['customer', 'id', 'amount']);
  return (at) => {
    const [key, ...order] = orderAt(at);
    const { name, country } = customer(orders.seed, numberOf(String(key)));
    return [...order, name, country];
  };
}

/** There must be so many rows, of different keys, and each as it was generated. A row begins with its key. */
export function assertRows(rows: readonly (readonly unknown[])[], count: number, rowAt: RowAt): void {
  assert.equal(rows.length, count);
  assert.equal(new Set(rows.map(([key]) => key)).size, count);
  for (const row of rows) {
    const expected = rowAt(numberOf(String(row[0])));
    const isSame = (value: Value, at: number): boolean =>
      typeof value === 'object'
        ? isDeepStrictEqual(JSON.parse(String(row[at])), value)
        : String(row[at]) === String(value);
    if (row.length !== expected.length || !expected.every(isSame)) assert.deepEqual(row, expected);
  }
}

export function revenueSql(orders: string, customers: string): string {
  return `SELECT c.country, count(*), sum(o.amount)
    FROM dynamodb.${orders} o JOIN opensearch.${customers} c ON o.customer = c.id GROUP BY c.country`;
}

export function addRevenue(revenue: Revenue, group: string, orders: number, cents: number): void {
  const sums = revenue.get(group);
  if (sums) {
    sums.orders += orders;
    sums.cents += cents;
  } else revenue.set(group, { orders, cents });
}

export const centsOf = (amount: unknown): number => Math.round(Number(amount) * 100);

export function revenueOf(orders: TableSpec): Revenue {
  const revenue: Revenue = new Map();
  const rowAt = joinedRow(orders);
  for (let at = 0; at < orders.items; at++) {
    const [, amount, , country] = rowAt(at);
    addRevenue(revenue, String(country), 1, centsOf(amount));
  }
  return revenue;
}

export function revenueIn(rows: readonly TextRow[]): Revenue {
  return new Map(rows.map(([group, orders, sum]) => [String(group), { orders: Number(orders), cents: centsOf(sum) }]));
}
