import { readSuite } from '../sandbox/reference/suite.js';
import type { Condition, Item } from './access.js';
import { type Programs, type Query, scanAndLookUp, wholeRead } from './baselines.js';
import type { Reader } from './reader.js';

const is = (column: string, value: string | boolean): Condition[] => [[column, '=', value]];
const within = (column: string, from: string, before: string): Condition[] => [
  [column, '>=', from],
  [column, '<', before],
];

/** Reads the statement's tables side by side, each under its own filter. The quickest way when keys would be many. */
function sideBySide(filters: Record<string, Condition[]>): Programs['handWritten'] {
  return (r) => Promise.all(r.tables.map(({ name }) => r.read(name, { where: filters[name] })));
}

async function linesOfParts(r: Reader, where: Condition[]): Promise<Item[]> {
  return r.lookUp('lines', 'part_id', await r.read('parts', { where }));
}

const shippedByAutumn: Condition[] = [['shipped_on', '<=', '2030-10-01']];
const smallBrass: Condition[] = [...is('material', 'brass'), ['size', '<', 12]];
const shipyards = is('segment', 'shipyards');
const quarter = within('placed_on', '2028-04-01', '2028-07-01');
const smallDiscounts: Condition[] = [
  ...within('shipped_on', '2029-', '2029.'),
  ['discount', '>=', 0.02],
  ['discount', '<=', 0.04],
  ['quantity', '<', 20],
];
const steel = is('material', 'steel');
const september = within('shipped_on', '2029-09-01', '2029-10-01');
const tinOfB2 = [...is('brand', 'B2'), ...is('material', 'tin')];

const linesToOrders = ['orders', 'order_id', 'lines'] as const;
const linesToParts = ['parts', 'part_id', 'lines'] as const;
const linesToSuppliers = ['suppliers', 'supplier_id', 'lines'] as const;
const ordersToCustomers = ['customers', 'customer_id', 'orders'] as const;
const suppliersToNations = ['nations', 'nation_id', 'suppliers'] as const;

const programs: Record<string, Programs> = {
  'totals by carrier and return': {
    published: { first: 'lines', where: shippedByAutumn },
    handWritten: sideBySide({ lines: shippedByAutumn }),
  },
  'cheapest European offer for small brass parts': {
    published: { first: 'parts', where: smallBrass },
    handWritten: (r) =>
      Promise.all([
        r.read('parts', { where: smallBrass }).then((parts) => r.lookUp('offers', 'part_id', parts)),
        ...['suppliers', 'nations', 'regions'].map((table) => r.read(table)),
      ]),
  },
  'largest open orders of shipyards': {
    published: { first: 'customers', where: shipyards },
    async handWritten(r) {
      const customers = await r.read('customers', { where: shipyards });
      await r.lookUp('lines', 'order_id', await r.lookUp('orders', 'customer_id', customers, is('status', 'open')));
    },
  },
  'orders of one quarter with a late line': {
    published: { first: 'orders', where: quarter },
    handWritten: (r) => scanAndLookUp(r, ['orders', quarter], ['lines', 'order_id']),
  },
  'domestic sales in Asia': {
    published: {
      first: 'regions',
      where: is('name', 'Asia'),
      lookups: [['nations', 'region_id', 'regions'], ['customers', 'nation_id', 'nations'], linesToSuppliers],
    },
    handWritten: sideBySide({ regions: is('name', 'Asia') }),
  },
  'cost of small discounts in one year': {
    published: { first: 'lines', where: smallDiscounts },
    handWritten: sideBySide({ lines: smallDiscounts }),
  },
  'trade between two nations by year': {
    published: { first: 'lines', lookups: [linesToOrders, ordersToCustomers, linesToSuppliers] },
    handWritten: wholeRead,
  },
  "one nation's share of steel sales": {
    published: { first: 'parts', where: steel, lookups: [linesToOrders, linesToSuppliers, suppliersToNations] },
    handWritten: sideBySide({ parts: steel }),
  },
  'margin on valves by nation': {
    published: { first: 'lines', lookups: [linesToParts, linesToSuppliers, suppliersToNations] },
    handWritten: wholeRead,
  },
  'customers who returned the most': {
    published: {
      first: 'lines',
      where: is('returned', true),
      lookups: [linesToOrders, ordersToCustomers, ['nations', 'nation_id', 'customers']],
    },
    handWritten: sideBySide({ lines: is('returned', true), orders: within('placed_on', '2029-01-01', '2029-07-01') }),
  },
  "parts that make up much of a nation's stock": {
    published: { first: 'offers', lookups: [['suppliers', 'supplier_id', 'offers'], suppliersToNations] },
    handWritten: sideBySide({ nations: is('name', 'Japan') }),
  },
  'late deliveries by carrier and urgency': {
    published: { first: 'orders' },
    handWritten: sideBySide({ lines: [['received_on', '>=', '2030']] }),
  },
  'customers by their number of orders': { published: { first: 'customers' }, handWritten: wholeRead },
  'share of copper in one month': {
    published: { first: 'lines', where: september, lookups: [linesToParts] },
    handWritten: (r) => scanAndLookUp(r, ['lines', september], ['parts', 'part_id']),
  },
  'best supplier of each year': { published: { first: 'suppliers' }, handWritten: wholeRead },
  'choice of suppliers without complaints': { published: { first: 'parts' }, handWritten: wholeRead },
  'unusually small lines of one brand': {
    published: { first: 'parts', where: tinOfB2 },
    handWritten: (r) => linesOfParts(r, tinOfB2),
  },
  'customers behind the bulkiest orders': {
    published: { first: 'orders', lookups: [ordersToCustomers] },
    handWritten: wholeRead,
  },
  'suppliers who alone delayed an order': { published: { first: 'suppliers' }, handWritten: wholeRead },
  'wealthy customers who never ordered': {
    published: { first: 'customers' },
    handWritten: sideBySide({ customers: [['balance_cents', '>', 0]] }),
  },
};

const { cases } = readSuite(new URL('../sandbox/datasets/wholesale.yaml', import.meta.url));

export const wholesaleQueries: readonly Query[] = cases.map(({ name, sql }) => {
  const baselines = programs[name];
  if (!baselines) throw new Error(`The query "${name}" needs its baselines in bench/wholesale-queries.ts.`);
  return { name, sql, ...baselines };
});
