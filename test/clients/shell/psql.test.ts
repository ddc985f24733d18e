import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { revenueByCountry } from '../../../sandbox/datasets/shop.js';
import { joinParameters, joinRows, joinSql } from '../drivers/contract.js';
import { expectLookups, expectNoReads, orderColumns, orders, revenueRows, someOrder, tables } from '../expected.js';
import { attempt, run, useShop } from '../harness.js';
import { psqlProgram } from '../postgres-programs.js';

const shop = useShop({ settings: { materialized_views: { revenue: { sql: revenueByCountry, refresh_seconds: 0 } } } });
const plain = ['--no-psqlrc', '--quiet', '--no-align'];
const orderIds = orders.map(({ orderId }) => orderId);

function psql(input: string, ...options: string[]): Promise<string> {
  return run(psqlProgram, [...plain, '--set=ON_ERROR_STOP=1', ...options], { env: shop.env, input });
}

async function rows(input: string): Promise<string[][]> {
  const lines = (await psql(input, '--tuples-only')).trimEnd().split('\n');
  return lines.map((line) => line.split('|'));
}

async function metadata<T>(ask: () => Promise<T>): Promise<T> {
  const { result, reads } = await shop.measure(ask);
  expectNoReads(reads);
  return result;
}

test('runs the headline join as written', async () => {
  const answer = (await rows(`${revenueByCountry};`)).sort();
  expect(answer.map(([country, count, revenue]) => [country, Number(count), Number(revenue)])).toEqual(revenueRows());
});

test('binds parameters with \\bind', async () => {
  const { result, reads } = await shop.measure(() => rows(`${joinSql} \\bind ${joinParameters.join(' ')} \\g`));
  expect(result.map((row) => row.slice(0, 4))).toEqual(joinRows.map((row) => row.slice(0, 4)));
  expectLookups(reads, 20);
});

test('\\dt lists the tables', async () => {
  expect((await metadata(() => rows('\\dt'))).map(([schema, name]) => `${schema}.${name}`)).toEqual(tables);
});

test('\\dm lists the materialized views, and \\d+ shows what one selects', async () => {
  expect((await metadata(() => rows('\\dm'))).map(([schema, name]) => `${schema}.${name}`)).toEqual(['public.revenue']);
  expect(await metadata(() => psql('\\d+ revenue'))).toContain('GROUP BY c.country');
});

test('\\dn lists the schemas', async () => {
  expect((await metadata(() => rows('\\dn'))).map(([name]) => name)).toEqual([
    'dynamodb',
    'opensearch',
    'pgspan',
    'public',
  ]);
});

test('\\df lists the functions', async () => {
  expect(await metadata(() => psql('\\df pgspan.*'))).toContain('pgspan|refresh|');
});

test('\\d+ shows columns, comments, keys and relations', async () => {
  const description = await metadata(() => psql('\\d+ orders'));
  for (const column of orderColumns) expect(description).toContain(`\n${column}|`);
  expect(description).toContain('The partition key');
  expect(description).toContain('PRIMARY KEY, btree ("orderId")');
  expect(description).toContain('FOREIGN KEY ("customerId") REFERENCES customers("customerId")');
});

test.each([
  ['\\l', 'pgspan|'],
  ['\\du', 'pgspan|'],
  ['\\dt+', 'opensearch|products|table'],
  ['\\di', 'orders_pkey'],
  ['\\dp orders', 'dynamodb|orders|table'],
  ['\\conninfo', 'Superuser|off'],
  ['SELECT amount FROM orders \\gdesc', 'amount|numeric'],
])('%s answers from the catalog', async (command, part) => {
  expect(await metadata(() => psql(command))).toContain(part);
});

test('\\copy exports a table and a query', async () => {
  expect((await rows('\\copy dynamodb.orders ("orderId") TO STDOUT')).flat().sort()).toEqual(orderIds);
  const query = `SELECT status, amount FROM orders WHERE orderId = '${someOrder.orderId}'`;
  const { result, reads } = await shop.measure(() => psql(`\\copy (${query}) TO STDOUT CSV HEADER`));
  expect(result).toBe(`status,amount\n${someOrder.status},${someOrder.amount}\n`);
  expectLookups(reads, 1);
});

test('FETCH_COUNT streams a table', async () => {
  expect((await rows('\\set FETCH_COUNT 100\nSELECT orderId FROM orders;')).flat().sort()).toEqual(orderIds);
});

test('points at an error and goes on, in a transaction too', async () => {
  const input = 'BEGIN;\nSELECT amont FROM orders;\nSELECT count(*) FROM customers;\nCOMMIT;';
  const options = [...plain, '--tuples-only', '--set=ON_ERROR_ROLLBACK=on'];
  const { stdout, stderr } = await attempt(psqlProgram, options, { env: shop.env, input });
  expect(stderr).toContain('column "amont" does not exist\nLINE 1: SELECT amont FROM orders;\n               ^');
  expect(stdout).toBe('1000\n');
});

test.each([
  ['SELECT * FROM opens', 'opensearch.'],
  ['SELECT * FROM dynamodb.order_', 'dynamodb.order_lines'],
  ['SELECT * FROM products WHERE cate', 'category'],
  ['\\d custom', 'customers'],
])('Tab completes %s', async (typed, completed) => {
  const terminal = fileURLToPath(new URL('press-tab.py', import.meta.url));
  const screen = await metadata(() => run('python3', [terminal, psqlProgram, typed, completed], { env: shop.env }));
  expect(screen).toContain(completed);
});
