import type { Cleanup } from './cleanup.js';
import { startDynalite } from './dynamodb/dynalite.js';
import { loadDynamo } from './dynamodb/load-dynamodb.js';
import { startVectorDynalite } from './dynamodb/vector-dynalite.js';
import type { Fixture } from './fixture.js';
import { loadOpenSearch } from './opensearch/load-opensearch.js';
import { type Endpoints, uniquePrefix } from './pgspan.js';

/** Puts a fixture into a dynalite of its own and, if there is one, into OpenSearch. */
export async function loadStores(
  fixture: Fixture,
  opensearch: string | undefined,
  cleanup: Cleanup,
): Promise<Endpoints> {
  const prefix = uniquePrefix('pgspan');
  const hasVectors = Object.values(fixture.dynamodb ?? {}).some(({ vectorIndexes }) => vectorIndexes);
  const dynalite = cleanup.use(await (hasVectors ? startVectorDynalite() : startDynalite()));
  await loadDynamo(dynalite.client, fixture.dynamodb);
  if (opensearch) cleanup.defer(await loadOpenSearch(opensearch, prefix, fixture.opensearch));
  return { dynamodb: dynalite.endpoint, opensearch, prefix };
}
