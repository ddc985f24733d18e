import type pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cleanup } from '../../../sandbox/cleanup.js';
import { type Example, examplesIn, isForPostgresFdw } from '../../manual/examples.js';
import {
  customerOf,
  expectLookups,
  expectNoReads,
  expectPreview,
  orderColumns,
  orders,
  revenueRows,
  someOrder,
  tables,
} from '../expected.js';
import { useShop } from '../harness.js';
import { startPostgres } from './postgres.js';
import { connect } from './server.js';

const shop = useShop();
const cleanup = new Cleanup();
let postgres: pg.Client;

async function rows(text: string): Promise<unknown[][]> {
  return (await postgres.query({ text, rowMode: 'array' })).rows;
}

beforeAll(async () => {
  const { PGHOST, PGPORT, PGPASSWORD } = shop.env;
  const { text } = examplesIn('sql').find(isForPostgresFdw) as Example;
  const setUp = text.replace('localhost', PGHOST).replace('5432', PGPORT).replace('PASSWORD', PGPASSWORD);
  postgres = await connect(await startPostgres(cleanup), cleanup);
  const { reads } = await shop.measure(() =>
    postgres.query(`${setUp}
      CREATE SCHEMA opensearch;
      IMPORT FOREIGN SCHEMA opensearch FROM SERVER pgspan INTO opensearch`),
  );
  expectNoReads(reads);
});
afterAll(() => cleanup.run());

test('imports the tables with their columns', async () => {
  const imported = await rows('SELECT ftrelid::regclass::text FROM pg_foreign_table');
  expect(imported.flat().sort()).toEqual(tables);
  const { fields } = await postgres.query('SELECT * FROM dynamodb.orders LIMIT 0');
  expect(fields.map(({ name }) => name)).toEqual(orderColumns);
});

test('sends a join of the stores to pgspan, which reads by key', async () => {
  const { result, reads } = await shop.measure(() =>
    rows(`SELECT c.name FROM dynamodb.orders o JOIN opensearch.customers c USING ("customerId")
      WHERE o."orderId" = '${someOrder.orderId}'`),
  );
  expect(result).toEqual([[customerOf(someOrder).name]]);
  expectLookups(reads, 2);
});

test('aggregates across the stores', async () => {
  const revenue = await rows(`SELECT country, count(*)::integer, sum(amount)::float8
    FROM dynamodb.orders JOIN opensearch.customers USING ("customerId") GROUP BY 1 ORDER BY 1`);
  expect(revenue).toEqual(revenueRows());
});

test('looks up the keys of a local table, as parameters', async () => {
  const wanted = orders.slice(0, 3);
  await postgres.query('CREATE TABLE watched AS SELECT unnest($1::text[]) AS id', [
    wanted.map(({ orderId }) => orderId),
  ]);
  const { result, reads } = await shop.measure(() =>
    rows('SELECT (SELECT status FROM dynamodb.orders WHERE "orderId" = id) FROM watched ORDER BY id'),
  );
  expect(result.flat()).toEqual(wanted.map(({ status }) => status));
  expectLookups(reads, wanted.length);
});

test('previews a table without reading it all', async () => {
  const { result, reads } = await shop.measure(() => rows('SELECT * FROM dynamodb.orders LIMIT 50'));
  expect(result).toHaveLength(50);
  expectPreview(reads, 50);
});

test('fetches from two cursors in turn', async () => {
  const pairs =
    await rows(`SELECT "orderId", (SELECT name FROM opensearch.customers c WHERE c."customerId" = o."customerId")
    FROM dynamodb.orders o WHERE "orderId" < 'o000250' ORDER BY 1`);
  expect(pairs).toEqual(orders.slice(0, 250).map((order) => [order.orderId, customerOf(order).name]));
});

test('streams a whole table', async () => {
  expect((await rows('SELECT "orderId" FROM dynamodb.orders')).flat().sort()).toEqual(
    orders.map(({ orderId }) => orderId),
  );
});

test('goes on after an error', async () => {
  await expect(rows('SELECT * FROM dynamodb.orders WHERE amount / 0 > 1')).rejects.toMatchObject({ code: '22012' });
  await expect(rows('DELETE FROM dynamodb.orders')).rejects.toMatchObject({ code: '42501' });
  expect(await rows('SELECT count(*)::integer FROM opensearch.customers')).toEqual([[1000]]);
});

test('plans with remote estimates, which read no record', async () => {
  await postgres.query("ALTER SERVER pgspan OPTIONS (ADD use_remote_estimate 'true', ADD application_name 'mine')");
  const estimate = async (sql: string) => {
    const { result, reads } = await shop.measure(() => postgres.query(`EXPLAIN (FORMAT JSON) ${sql}`));
    expect(reads.records).toBe(0);
    return result.rows[0]['QUERY PLAN'][0].Plan['Plan Rows'];
  };
  expect(await estimate(`SELECT * FROM dynamodb.orders WHERE "orderId" = '${someOrder.orderId}'`)).toBe(1);
  expect(await estimate('SELECT * FROM opensearch.customers')).toBe(1000);

  const { result, reads } = await shop.measure(() =>
    rows(`SELECT c.name FROM dynamodb.orders o JOIN opensearch.customers c USING ("customerId")
      WHERE o."orderId" = '${someOrder.orderId}'`),
  );
  expect(result).toEqual([[customerOf(someOrder).name]]);
  expectLookups(reads, 2);
  const revenue = await rows(`SELECT country, count(*)::integer, sum(amount)::float8
    FROM dynamodb.orders JOIN opensearch.customers USING ("customerId") GROUP BY 1 ORDER BY 1`);
  expect(revenue).toEqual(revenueRows());
});

test('with remote estimates, scans a table once for a join with a local one', async () => {
  await postgres.query("CREATE TABLE amounts AS SELECT unnest('{-1,-2,-3}'::numeric[]) AS amount; ANALYZE amounts");
  const { result, reads } = await shop.measure(() => rows('SELECT * FROM amounts JOIN dynamodb.orders USING (amount)'));
  expect(result).toEqual([]);
  expect(reads.records).toBeLessThanOrEqual(orders.length);
});

test('with remote estimates, looks up the keys of a small local table', async () => {
  await postgres.query(`CREATE TABLE picked AS SELECT '${someOrder.orderId}' AS "orderId"; ANALYZE picked`);
  const { result, reads } = await shop.measure(() => rows('SELECT status FROM picked NATURAL JOIN dynamodb.orders'));
  expect(result).toEqual([[someOrder.status]]);
  expectLookups(reads, 1);
});
