import { afterAll, beforeAll } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { type ShopSize, shop } from '../../sandbox/datasets/shop.js';
import { transactions } from '../../sandbox/dynamodb/transactions.js';
import type { Fixture } from '../../sandbox/fixture.js';
import { loadStores } from '../../sandbox/load-stores.js';
import { configFor, type RunningPgspan, startPgspan } from '../../sandbox/pgspan.js';
import { startRelay, type Tally, tally } from '../../sandbox/relay.js';
import { openSearchUrl } from '../support/opensearch.js';

export * from './programs.js';

export const shopSize = { customers: 1000, orders: 5000, ordersWithLines: 200 } satisfies ShopSize;

/** The records in the stores, from which tests work out the right answers. */
export const shopData: Fixture = shop(shopSize);

const shopRelations = [
  { from: 'dynamodb.orders(customerId)', to: 'opensearch.customers(customerId)' },
  { from: 'dynamodb.order_lines(orderId)', to: 'dynamodb.orders(orderId)' },
];

export interface Measured<T> {
  readonly result: T;
  /** What both stores were asked meanwhile. */
  readonly reads: Tally;
}

export interface Shop {
  readonly pgspan: RunningPgspan;
  /** With the password. */
  readonly url: string;
  /** The same address as libpq's variables. */
  readonly env: Record<'PGHOST' | 'PGPORT' | 'PGUSER' | 'PGPASSWORD' | 'PGDATABASE', string>;
  measure<T>(work: () => PromiseLike<T>): Promise<Measured<T>>;
}

interface ShopOptions {
  readonly allowWrites?: boolean;
  /** Other records than the shop's, without its relations. */
  readonly data?: Fixture;
  /** Further keys of pgspan.yaml. */
  readonly settings?: object;
}

/** A pgspan on the shop data, with counting relays between it and the stores. */
export async function startShop(cleanup: Cleanup, options: ShopOptions = {}): Promise<Shop> {
  const { allowWrites = false, data = shopData, settings } = options;
  const { prefix, dynamodb } = await loadStores(data, openSearchUrl(), cleanup);
  const dynamoRelay = cleanup.use(
    await startRelay(dynamodb, { intercept: allowWrites ? transactions(dynamodb) : undefined }),
  );
  const searchRelay = cleanup.use(await startRelay(openSearchUrl()));
  const relays = [dynamoRelay, searchRelay];
  const config = configFor(data, { dynamodb: dynamoRelay.url, opensearch: searchRelay.url, prefix });
  const relations = data === shopData ? shopRelations : [];
  const server = { workers: 2, allow_writes: allowWrites };
  // A refresh samples the tables, which would count as some client's scan.
  const pgspan = cleanup.use(await startPgspan({ ...config, server, refresh_seconds: 0, relations, ...settings }));
  const { hostname, port, username, password, pathname } = new URL(pgspan.url);
  const idle = (): Promise<unknown> => Promise.all(relays.map((relay) => relay.idle()));
  return {
    pgspan,
    url: pgspan.url,
    env: { PGHOST: hostname, PGPORT: port, PGUSER: username, PGPASSWORD: password, PGDATABASE: pathname.slice(1) },
    async measure(work) {
      await idle();
      for (const relay of relays) relay.reset();
      const result = await work();
      await idle();
      return { result, reads: tally(relays.flatMap((relay) => relay.log)) };
    },
  };
}

/** Starts a shop before the tests of a file and ends it after them. It is empty until then. */
export function useShop(options: ShopOptions = {}): Shop {
  const cleanup = new Cleanup();
  const started = {} as Shop;
  beforeAll(async () => {
    Object.assign(started, await startShop(cleanup, options));
  });
  afterAll(() => cleanup.run());
  return started;
}
