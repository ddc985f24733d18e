import type { Role } from '../catalog/access.js';
import type { Connector, Finding, Need } from '../catalog/connector.js';
import type { Embedder, Services } from '../catalog/services.js';
import type { AwsIdentity } from '../connectors/aws-credentials.js';
import type { DynamoCache } from '../connectors/dynamodb/cache/index.js';
import { tableNeeds } from '../connectors/dynamodb/iam.js';
import { createEmbedder } from '../connectors/embeddings/index.js';
import { searchNeeds } from '../connectors/opensearch/iam.js';
import { Site } from '../federation/engine/site.js';
import type { Federation, FederationOptions } from '../federation/federation.js';
import type { CacheConfig, Config, SchemaConfig } from './config/config.js';

export const database = 'pgspan';

/** Loads only the SDK of a store that is used. */
export async function createConnector({ store, declaration, connection }: SchemaConfig): Promise<Connector> {
  switch (store) {
    case 'dynamodb':
      return (await import('../connectors/dynamodb/index.js')).createDynamoConnector(declaration, connection);
    case 'opensearch':
      return (await import('../connectors/opensearch/index.js')).createOpenSearchConnector(declaration, connection);
  }
}

/** What one AWS identity must be allowed, if there is one. */
export interface Use {
  readonly aws: AwsIdentity | undefined;
  readonly uses: readonly Need[];
}

export function useOf(
  { store, declaration, connection }: SchemaConfig,
  findings: readonly Finding[],
  roles: readonly Role[],
): Use {
  switch (store) {
    case 'dynamodb':
      return { aws: connection, uses: tableNeeds(declaration, findings, roles) };
    case 'opensearch':
      return { aws: connection.aws, uses: searchNeeds(connection) };
  }
}

export async function createCache(cache: CacheConfig, embedder: Embedder): Promise<DynamoCache> {
  return new (await import('../connectors/dynamodb/cache/index.js')).DynamoCache(cache, cache.connection, embedder);
}

/** Nothing is sent, and no model is loaded, until a statement calls for it. */
async function createServices({ embedding, caches: settings }: Config): Promise<Services> {
  if (!embedding) return {};
  const embedder = createEmbedder(embedding);
  const caches = await Promise.all(settings.map((cache) => createCache(cache, embedder)));
  return {
    embedder,
    caches: new Map(caches.map((cache) => [cache.settings.name, cache])),
    async close(): Promise<void> {
      for (const cache of caches) cache.close();
      await embedder.close();
    },
  };
}

type Audience = Pick<FederationOptions, 'users' | 'warn' | 'onStatement'>;

export async function startFederation(config: Config, audience: Audience): Promise<Federation> {
  const site = new Site(config.schemas.map(({ declaration }) => declaration.name));
  return startAt(site, config, audience).catch(async (error: unknown) => {
    await site.close();
    throw error;
  });
}

async function startAt(site: Site, config: Config, audience: Audience): Promise<Federation> {
  const [{ Federation }, connectors, services] = await Promise.all([
    import('../federation/federation.js'),
    Promise.all(config.schemas.map(createConnector)),
    createServices(config),
  ]);
  return Federation.start({
    site,
    connectors,
    views: config.views,
    materializedViews: config.materializedViews,
    owner: config.owner,
    relations: config.relations,
    workers: config.server.workers,
    refreshSeconds: config.refreshSeconds,
    services,
    ...audience,
  });
}
