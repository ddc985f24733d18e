import { afterAll, beforeAll, describe } from 'vitest';
import { useShop } from '../harness.js';
import { load } from '../node/packages.js';
import { type Driver, type Rows, testAbandonedStream, testDriver } from './contract.js';

const shop = useShop();

function printed(rows: readonly unknown[][]): Rows {
  return Array.from(rows, (row) => row.map((value) => (value instanceof Date ? value.toISOString() : String(value))));
}

function recovering(query: Driver['query']): Driver['recover'] {
  return async (failing, next) => [...(await query(failing).catch((error) => [[error.code]])), ...(await query(next))];
}

describe('node-postgres', () => {
  const { Client } = load('pg');
  const Cursor = load('pg-cursor');
  let client: InstanceType<typeof Client>;
  beforeAll(async () => {
    client = new Client({ connectionString: shop.url });
    await client.connect();
  });
  afterAll(() => client.end());

  const query: Driver['query'] = async (text, ...values) =>
    printed((await client.query({ text, values, rowMode: 'array' })).rows);
  const driver: Driver = {
    query,
    recover: recovering(query),
    async stream(text, limit) {
      const cursor = client.query(new Cursor(text, [], { rowMode: 'array' }));
      const rows = [];
      while (rows.length < limit) {
        const page = await cursor.read(100);
        if (page.length === 0) break;
        rows.push(...page);
      }
      await cursor.close();
      return printed(rows);
    },
  };
  testDriver(shop, driver);
  testAbandonedStream(shop, driver);
});

describe('postgres.js', () => {
  const postgres = load('postgres').default;
  let sql: ReturnType<typeof postgres>;
  beforeAll(() => {
    sql = postgres(shop.url, { max: 1 });
  });
  afterAll(() => sql.end());

  // Named statements are what its tagged templates send.
  const query: Driver['query'] = async (text, ...values) =>
    printed(await sql.unsafe(text, values, { prepare: true, simple: false }).values());
  const driver: Driver = {
    query,
    recover: recovering(query),
    async stream(text, limit) {
      const rows = [];
      for await (const page of sql.unsafe(text).values().cursor(100)) {
        rows.push(...page);
        if (rows.length >= limit) break;
      }
      return printed(rows);
    },
  };
  testDriver(shop, driver);
  testAbandonedStream(shop, driver);
});
