import type pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { shop } from '../../sandbox/datasets/shop.js';
import { loadStores } from '../../sandbox/load-stores.js';
import { configFor, startPgspan } from '../../sandbox/pgspan.js';
import { faults } from '../../sandbox/reference/faults.js';
import { type Relay, startRelay, tally } from '../../sandbox/relay.js';
import { openSearchUrl } from '../support/opensearch.js';

const goldOrders = `SELECT o.orderId, o.amount FROM orders o JOIN customers c USING (customerId)
  WHERE c.tier = 'gold' AND lower(c.name) <> 'test'`;
const oneOrder = "SELECT amount FROM orders WHERE orderId = 'o000001'";

const cleanup = new Cleanup();
let client: pg.Client;
let relays: Relay[];

beforeAll(async () => {
  const fixture = shop({ customers: 600, orders: 900 });
  const { prefix, dynamodb } = await loadStores(fixture, openSearchUrl(), cleanup);
  const dynamoRelay = cleanup.use(await startRelay(dynamodb));
  const searchRelay = cleanup.use(await startRelay(openSearchUrl()));
  relays = [dynamoRelay, searchRelay];
  const endpoints = { dynamodb: dynamoRelay.url, opensearch: searchRelay.url, prefix };
  const config = configFor(fixture, endpoints, { dynamodb: { retry_seconds: 2 } });
  client = await cleanup.use(await startPgspan(config)).connect();
  cleanup.defer(() => client.end());
});
afterAll(() => cleanup.run());

async function explain(options: string, sql: string) {
  for (const relay of relays) relay.reset();
  const { rows } = await client.query({ text: `EXPLAIN ${options} ${sql}`, rowMode: 'array' });
  // Statements share the descriptions of a table, so none is charged for them.
  const sent = relays.flatMap(({ log }) => log).filter(({ operation }) => operation !== 'DescribeTable');
  return { text: rows.join('\n'), sent: tally(sent) };
}

test('EXPLAIN shows each read beneath the one that supplies its keys, and reads no record', async () => {
  const { text, sent } = await explain('', goldOrders);
  expect(sent.records).toBe(0);
  expect(text.replace(/estimated: .*/g, 'estimated')).toMatchInlineSnapshot(`
    "Search on opensearch.customers: all matching rows
      columns: customerId, tier, name
      pushed: tier = 'gold'
      not pushed: lower(name) <> 'test'  (only Postgres understands it)
      estimated
      -> Query on index byCustomer on dynamodb.orders: rows for each customerId from opensearch.customers
           columns: orderId, amount, customerId
           estimated"
  `);
});

test.each([
  ['SELECT country, sum(points) FROM customers GROUP BY 1', 'sum(points) by country'],
  ["SELECT date_trunc('month', joinedAt), count(*) FROM customers GROUP BY 1", 'count(*) by month of joinedAt'],
  ['SELECT name FROM customers ORDER BY points DESC LIMIT 3 OFFSET 2', 'the first 5 rows by points DESC'],
  ['SELECT name FROM customers WHERE number % 2 = 0 LIMIT 3', 'rows until the LIMIT has 3'],
  ["SELECT name FROM customers WHERE (country, number) > ('JP', 4)", "pushed: (country, number) > ('JP', 4)"],
  ["SELECT name FROM customers WHERE number::text = '4'", "pushed in part: (number)::text = '4'"],
  ['SELECT * FROM orders LIMIT 0', 'Nothing is read'],
])('EXPLAIN %s', async (sql, words) => {
  const { text, sent } = await explain('', sql);
  expect(text).toContain(words);
  expect(sent.requests).toBe(0);
});

test('EXPLAIN ANALYZE totals what the stores were asked', async () => {
  const { text, sent } = await explain('ANALYZE', goldOrders);
  expect(text.match(/actual: /g)).toHaveLength(2);
  expect(text).toContain(`\nTotal: ${sent.records} records, ${sent.requests} requests, `);
  expect(text).toMatch(/\nTotal: .* [\d,]+ bytes, [\d.]+ read units?, \$0\.\d+, \d+ ms$/);
});

test('VERBOSE lists requests only once they are sent', async () => {
  expect((await explain('VERBOSE', oneOrder)).text).toContain('EXPLAIN (ANALYZE, VERBOSE) also shows the requests.');
  const [{ Reads }] = JSON.parse((await explain('(VERBOSE, FORMAT JSON)', oneOrder)).text);
  expect(Reads[0]).not.toHaveProperty('Requests');
  expect((await explain('(ANALYZE, VERBOSE)', oneOrder)).text).toMatch(/request: GetItem .*o000001/);
});

test('VERBOSE says how many requests it leaves out', async () => {
  const sql = 'SELECT amount FROM orders JOIN customers USING (customerId) WHERE number < 25';
  expect((await explain('(ANALYZE, VERBOSE)', sql)).text).toContain('and 5 more requests');
});

test('FORMAT JSON', async () => {
  const cost = { Requests: 1, Records: 1, 'Read Units': 0.5 };
  expect(JSON.parse((await explain('(ANALYZE, FORMAT JSON)', oneOrder)).text)).toMatchObject([
    {
      Reads: [
        {
          Table: 'dynamodb.orders',
          Access: 'GetItem',
          Columns: ['amount', 'orderId'],
          Conditions: [{ Condition: "orderId = 'o000001'", Trust: 'exact' }],
          Estimated: cost,
          Actual: cost,
          'Supplies Keys To': [],
        },
      ],
      Total: cost,
    },
  ]);
});

test('keys that turn out too many give way to a scan before any is looked up', async () => {
  // Postgres expects ten keys of this.
  const sql = `SELECT amount FROM orders
    JOIN (SELECT unnest(array_agg('c' || n)) AS k FROM generate_series(1, 250) n) keys ON k = customerId`;
  const { text, sent } = await explain('ANALYZE', sql);
  expect(text).toContain('then: read without keys, because 250 keys made it cheaper');
  expect(Object.keys(sent.operations)).not.toContain('Query');
});

test('a LIMIT that is never reached is tried in steps that grow', async () => {
  const { sent } = await explain('ANALYZE', 'SELECT orderId FROM orders WHERE amount % 1000 < 0 LIMIT 1');
  expect(sent.records).toBe(900);
  expect(sent.requests).toBeLessThan(2 * Math.log2(900));
});

async function withFault<T>(fault: Relay['intercept'], work: () => Promise<T>): Promise<T> {
  const [dynamodb] = relays;
  dynamodb.intercept = fault;
  return work().finally(() => {
    dynamodb.intercept = undefined;
  });
}

test('a scan that stands in for a denied lookup gives one notice', async () => {
  const notices: string[] = [];
  client.on('notice', ({ message }) => notices.push(message));
  const { rows } = await withFault(faults.denyKeyedReads, () => client.query(goldOrders));
  expect(notices).toEqual(['reading all of dynamodb.orders, not by key']);
  expect(rows).toHaveLength((await client.query(goldOrders)).rowCount);
});

test('a throttled lookup never becomes a scan', async () => {
  const operations = new Set<string>();
  const throttle: Relay['intercept'] = ({ operation }) => {
    operations.add(operation);
    return { status: 400, body: { __type: 'ProvisionedThroughputExceededException', message: 'Slow down' } };
  };
  await expect(withFault(throttle, () => client.query(goldOrders))).rejects.toMatchObject({ code: '53000' });
  expect([...operations].sort()).toEqual(['DescribeTable', 'Query']);
});
