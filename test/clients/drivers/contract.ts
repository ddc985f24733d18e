import { expect, test } from 'vitest';
import {
  customerOf,
  expectLookups,
  expectNoReads,
  expectPreview,
  orderColumns,
  orders,
  someOrder,
  tables,
} from '../expected.js';
import type { Shop } from '../harness.js';

/** Each value as the driver's native value prints; instants in ISO form. */
export type Rows = string[][];

/** What every driver is asked to do, each in its own idiom. Parameters are written $1, $2 and so on. */
export interface Driver {
  /** For drivers with a catalog API. The others query information_schema. */
  readonly catalog?: Catalog;
  query(sql: string, ...parameters: (string | number)[]): Promise<Rows>;
  /** Fetches 100 rows at a time, and stops after `rows`. */
  stream(sql: string, rows: number): Promise<Rows>;
  /** On one connection: the SQLSTATE of the first statement, then the rows of the second. */
  recover(failing: string, next: string): Promise<Rows>;
}

/** Each answer has one column. */
export interface Catalog {
  /** As schema.table. */
  tables(): Promise<Rows>;
  columns(schema: string, table: string): Promise<Rows>;
  primaryKey(schema: string, table: string): Promise<Rows>;
  /** What the table's foreign keys point at, as schema.table.column. */
  references(schema: string, table: string): Promise<Rows>;
}

function informationSchema({ query }: Driver): Catalog {
  const constraints = (usage: string, type: string): string => `information_schema.table_constraints c
    JOIN information_schema.${usage} u USING (constraint_schema, constraint_name)
    WHERE c.constraint_type = '${type}' AND c.table_schema = $1 AND c.table_name = $2`;
  return {
    tables: () =>
      query(`SELECT table_schema || '.' || table_name FROM information_schema.tables
        WHERE table_schema NOT IN ('pg_catalog', 'information_schema')`),
    columns: (...table) =>
      query(
        `SELECT column_name FROM information_schema.columns
        WHERE table_schema = $1 AND table_name = $2 ORDER BY ordinal_position`,
        ...table,
      ),
    primaryKey: (...table) =>
      query(
        `SELECT u.column_name FROM ${constraints('key_column_usage', 'PRIMARY KEY')} ORDER BY u.ordinal_position`,
        ...table,
      ),
    references: (...table) =>
      query(
        `SELECT concat_ws('.', u.table_schema, u.table_name, u.column_name)
        FROM ${constraints('constraint_column_usage', 'FOREIGN KEY')}`,
        ...table,
      ),
  };
}

export const joinSql = `SELECT o."orderId", o.amount, c.number, c.points, c."joinedAt"
  FROM dynamodb.orders o JOIN opensearch.customers c ON o."customerId" = c."customerId"
  WHERE c."customerId" = $1 AND o.amount > $2 ORDER BY 1`;

export const joinParameters = [someOrder.customerId, 10] as const;

export const joinRows: Rows = orders
  .filter((order) => order.customerId === joinParameters[0] && order.amount > joinParameters[1])
  .map((order) => {
    const { number, points, joinedAt } = customerOf(order);
    return [order.orderId, order.amount, number, points, joinedAt].map(String);
  });

export function testDriver(shop: Shop, driver: Driver): void {
  const catalog = driver.catalog ?? informationSchema(driver);

  async function metadata(ask: () => Promise<Rows>): Promise<string[]> {
    const { result, reads } = await shop.measure(ask);
    expectNoReads(reads);
    return result.flat();
  }

  test("lists the tables of both stores, and beside them only pgspan's own views", async () => {
    const listed = await metadata(catalog.tables);
    expect(listed.filter((name) => !name.startsWith('pgspan.')).sort()).toEqual(tables);
  });

  test('lists columns and the primary key', async () => {
    expect(await metadata(() => catalog.columns('dynamodb', 'orders'))).toEqual(orderColumns);
    expect(await metadata(() => catalog.primaryKey('dynamodb', 'order_lines'))).toEqual(['orderId', 'line']);
  });

  test('finds a relation as a foreign key', async () => {
    expect(await metadata(() => catalog.references('dynamodb', 'orders'))).toEqual(['opensearch.customers.customerId']);
  });

  test('joins the stores by key, with parameters', async () => {
    const { result, reads } = await shop.measure(() => driver.query(joinSql, ...joinParameters));
    expect(joinRows.length).toBeGreaterThan(1);
    expect(result).toEqual(joinRows);
    expectLookups(reads, 20);
  });

  test.each(['dynamodb.orders', 'opensearch.customers'])('previews %s without reading it all', async (table) => {
    const { result, reads } = await shop.measure(() => driver.query(`SELECT * FROM ${table} LIMIT $1`, 50));
    expect(result).toHaveLength(50);
    expectPreview(reads, 50);
  });

  test('streams a whole table', async () => {
    const rows = await driver.stream('SELECT "orderId" FROM dynamodb.orders', orders.length + 1);
    expect(rows.flat().sort()).toEqual(orders.map(({ orderId }) => orderId));
  });

  test('goes on after an error', async () => {
    const rows = await driver.recover(
      'SELECT status::integer FROM dynamodb.orders',
      `SELECT status FROM dynamodb.orders WHERE "orderId" = '${someOrder.orderId}'`,
    );
    expect(rows.flat()).toEqual(['22P02', someOrder.status]);
  });
}

/** For drivers that fetch through a portal or a cursor. */
export function testAbandonedStream(shop: Shop, driver: Driver): void {
  test('leaves the rest of a table unread when it stops fetching', async () => {
    const { result, reads } = await shop.measure(() => driver.stream('SELECT "orderId" FROM dynamodb.orders', 100));
    expect(result).toHaveLength(100);
    expect(reads.records).toBeLessThan(orders.length / 2);
  });
}
