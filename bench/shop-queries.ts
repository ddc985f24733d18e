import { orderId, revenueByCountry } from '../sandbox/datasets/shop.js';
import { times } from '../sandbox/random.js';
import type { Condition } from './access.js';
import { type Query, scanAndLookUp } from './baselines.js';

const join = `SELECT o.orderId, o.amount, c.name, c.country
FROM dynamodb.orders o JOIN opensearch.customers c ON o.customerId = c.customerId`;
const lookups = [['customers', 'customerId', 'orders']] as const;
const disputed: Condition[] = [['status', '=', 'disputed']];
const oneOrder = [{ orderId: orderId(7) }];
const hundredOrders = times(100, (at) => ({ orderId: orderId(at * 7) }));

export const shopQueries: readonly Query[] = [
  {
    name: 'one order with its customer',
    sql: `${join} WHERE o.orderId = '${orderId(7)}'`,
    published: { first: 'orders', keys: ['orderId', oneOrder], lookups },
    handWritten: async (r) => r.lookUp('customers', 'customerId', await r.lookUp('orders', 'orderId', oneOrder)),
  },
  {
    name: 'join, LIMIT 5',
    sql: `${join} LIMIT 5`,
    published: { first: 'orders', stopsEarly: true, lookups },
    handWritten: async (r) => r.lookUp('customers', 'customerId', await r.read('orders', { limit: 5 })),
  },
  {
    name: '1% of orders, joined',
    sql: `${join} WHERE o.status = 'disputed'`,
    published: { first: 'orders', where: disputed, lookups },
    handWritten: (r) => scanAndLookUp(r, ['orders', disputed], ['customers', 'customerId']),
  },
  {
    name: 'revenue by country',
    sql: revenueByCountry,
    published: { first: 'orders', lookups },
    handWritten: (r) => scanAndLookUp(r, ['orders'], ['customers', 'customerId']),
  },
  {
    name: 'count by country',
    sql: 'SELECT country, count(*) FROM opensearch.customers GROUP BY country',
    published: { first: 'customers' },
    handWritten: (r) => r.countBy('customers', 'country'),
  },
  {
    name: 'top ten',
    sql: 'SELECT name, points FROM opensearch.customers ORDER BY points DESC LIMIT 10',
    published: { first: 'customers' },
    handWritten: (r) => r.read('customers', { sort: { points: 'desc' }, limit: 10 }),
  },
  {
    name: '100 orders by key',
    sql: `SELECT orderId, amount FROM dynamodb.orders
      WHERE orderId IN (${hundredOrders.map((order) => `'${order.orderId}'`).join()})`,
    published: { first: 'orders', keys: ['orderId', hundredOrders] },
    handWritten: (r) => r.lookUp('orders', 'orderId', hundredOrders),
  },
];
