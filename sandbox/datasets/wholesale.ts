import type { Fixture, StoredRecord } from '../fixture.js';
import { Random, times } from '../random.js';

const regions = ['Africa', 'Americas', 'Asia', 'Europe', 'Oceania'];
const nations = ['Kenya', 'Brazil', 'India', 'France', 'Fiji', 'Ghana', 'Peru', 'Japan', 'Norway', 'Samoa'];
const suppliersPerPart = 3;
const lastOrderDay = 4 * 365;

const day = (offset: number): string => new Date(Date.UTC(2027, 0, 1 + offset)).toISOString().slice(0, 10);

/**
 * A wholesaler's books in the shape of TPC-H (its eight tables and their relations, not its data or queries). What is
 * written often lies in DynamoDB and what is searched lies in OpenSearch. The other tables grow with `orders`.
 */
export function wholesale({ orders }: { readonly orders: number }): Fixture {
  const random = new Random(2);
  const count = {
    customers: Math.ceil(orders / 5),
    parts: Math.ceil(orders / 4),
    suppliers: Math.ceil(orders / 25) + 9,
  };
  const supplierOf = (part: number, offer: number): number => ((part + offer * 3) % count.suppliers) + 1;
  const party = (): StoredRecord => ({
    nation_id: random.integer(1, nations.length),
    balance_cents: random.integer(-50_000, 900_000),
  });

  const orderItems = times(orders, (at) => ({
    order_id: at + 1,
    // The last fifth of the customers never order.
    customer_id: random.integer(1, Math.ceil(count.customers * 0.8)),
    placed: random.integer(0, lastOrderDay),
    priority: random.pick(['urgent', 'high', 'normal', 'low']),
    status: random.pick(['open', 'closed', 'closed']),
  }));
  const lines = orderItems.flatMap(({ order_id, placed }) =>
    times(random.integer(1, 6), (at) => {
      const part_id = random.integer(1, count.parts);
      const supplier_id = supplierOf(part_id, random.integer(0, suppliersPerPart - 1));
      return { order_id, line_no: at + 1, part_id, supplier_id, ...shipment(placed, random) };
    }),
  );
  const offers = times(count.parts * suppliersPerPart, (at) => {
    const part_id = Math.floor(at / suppliersPerPart) + 1;
    const supplier_id = supplierOf(part_id, at % suppliersPerPart);
    return { part_id, supplier_id, stock: random.integer(0, 5000), cost: random.integer(100, 90_000) / 100 };
  });
  const partyFields = { name: 'keyword', nation_id: 'integer', balance_cents: 'long' };

  return {
    dynamodb: {
      orders: {
        key: { order_id: 'N' },
        indexes: { by_customer: { key: { customer_id: 'N' } } },
        items: orderItems.map(({ placed, ...order }) => ({ ...order, placed_on: day(placed) })),
      },
      lines: {
        key: { order_id: 'N', line_no: 'N' },
        indexes: { by_part: { key: { part_id: 'N' } } },
        items: lines,
      },
      offers: { key: { part_id: 'N', supplier_id: 'N' }, items: offers },
      regions: { key: { region_id: 'N' }, items: regions.map((name, at) => ({ region_id: at + 1, name })) },
    },
    opensearch: {
      nations: {
        fields: { nation_id: 'integer', region_id: 'integer', name: 'keyword' },
        documents: nations.map((name, at) => ({ nation_id: at + 1, region_id: (at % regions.length) + 1, name })),
      },
      customers: {
        fields: { customer_id: 'long', ...partyFields, segment: 'keyword' },
        documents: times(count.customers, (at) => ({
          customer_id: at + 1,
          name: `Customer ${at + 1}`,
          ...party(),
          segment: random.pick(['builders', 'farms', 'garages', 'retail', 'shipyards']),
        })),
      },
      suppliers: {
        fields: { supplier_id: 'long', ...partyFields, remark: 'text' },
        documents: times(count.suppliers, (at) => ({
          supplier_id: at + 1,
          name: `Supplier ${at + 1}`,
          ...party(),
          remark: random.pick(['reliable', 'new this year', 'under review after complaints', 'ships early']),
        })),
      },
      parts: {
        fields: { part_id: 'long', name: 'keyword', brand: 'keyword', material: 'keyword', size: 'integer' },
        documents: times(count.parts, (at) => part(at + 1, random)),
      },
    },
  };
}

function shipment(placed: number, random: Random): StoredRecord {
  const shipped = placed + random.integer(1, 90);
  return {
    quantity: random.integer(1, 50),
    price: random.integer(1000, 5_000_000) / 100,
    discount: random.integer(0, 10) / 100,
    returned: random.chance(20),
    carrier: random.pick(['air', 'mail', 'rail', 'road', 'sea']),
    shipped_on: day(shipped),
    promised_on: day(placed + random.integer(30, 90)),
    received_on: day(shipped + random.integer(1, 30)),
  };
}

function part(part_id: number, random: Random): StoredRecord {
  return {
    part_id,
    name: `${random.pick(['black', 'blue', 'green', 'red'])} ${random.pick(['bolt', 'gear', 'hinge', 'pipe', 'valve'])}`,
    brand: `B${random.integer(1, 8)}`,
    material: random.pick(['brass', 'copper', 'nickel', 'steel', 'tin']),
    size: random.integer(1, 20),
  };
}
