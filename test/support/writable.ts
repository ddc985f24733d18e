import type { Cleanup } from '../../sandbox/cleanup.js';
import { transactions } from '../../sandbox/dynamodb/transactions.js';
import type { Fixture } from '../../sandbox/fixture.js';
import { loadStores } from '../../sandbox/load-stores.js';
import type { Endpoints } from '../../sandbox/pgspan.js';
import { startRelay } from '../../sandbox/relay.js';
import { openSearchUrl } from './opensearch.js';

/** Both stores with the fixture in them, and dynalite able to run transactions. */
export async function loadTransactionalStores(fixture: Fixture, cleanup: Cleanup): Promise<Endpoints> {
  const stores = await loadStores(fixture, openSearchUrl(), cleanup);
  const relay = cleanup.use(await startRelay(stores.dynamodb, { intercept: transactions(stores.dynamodb) }));
  return { ...stores, dynamodb: relay.url };
}

/** For a write that was partly applied, the SQLSTATE of what stopped it. */
export function stoppedBy({ code, detail = '' }: { code: string; detail?: string }): string | undefined {
  return code === 'PS001' ? /SQLSTATE (\w{5})/.exec(detail)?.[1] : undefined;
}
