import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Cleanup } from '../test/support/cleanup.js';
import { dynamoClient } from '../test/support/dynalite.js';
import type { Fixture } from '../test/support/fixture.js';
import { loadDynamo } from '../test/support/load-dynamodb.js';
import { loadOpenSearch } from '../test/support/load-opensearch.js';
import { type Endpoints, uniquePrefix } from '../test/support/pgspan.js';
import type { Counts } from '../test/support/relay.js';

export interface Stores extends Endpoints {
  readonly opensearch: string;
  /** What has passed the relays since the last call. */
  takeCounts(): Promise<Counts>;
}

/** Both stores behind delaying relays. Dynalite and the relays get a process each, so that neither slows a contender. */
export async function startStores(
  fixture: Fixture,
  openSearchUrl: string,
  delayMs: number,
  cleanup: Cleanup,
): Promise<Stores> {
  const prefix = uniquePrefix('bench');
  const [endpoint] = await nextMessage<[string]>(startService([], cleanup));
  const loader = dynamoClient(endpoint);
  await loadDynamo(loader, fixture.dynamodb).finally(() => loader.destroy());
  cleanup.defer(await loadOpenSearch(openSearchUrl, prefix, fixture.opensearch));

  const relays = startService([String(delayMs), endpoint, openSearchUrl], cleanup);
  const [dynamodb, opensearch] = await nextMessage<[string, string]>(relays);
  return {
    dynamodb,
    opensearch,
    prefix,
    takeCounts() {
      relays.send('counts');
      return nextMessage(relays);
    },
  };
}

/** Without arguments it runs dynalite; given a delay and addresses, a relay to each. */
function startService(args: string[], cleanup: Cleanup): ChildProcess {
  const service = fork(new URL('service.ts', import.meta.url), args);
  cleanup.defer(() => service.kill());
  return service;
}

async function nextMessage<T>(service: ChildProcess): Promise<T> {
  const [message] = await once(service, 'message', { signal: AbortSignal.timeout(60_000) });
  return message;
}
