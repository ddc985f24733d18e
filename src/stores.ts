import type { Connector } from '../catalog/source.js';
import { Federation, type FederationOptions } from '../federation/federation.js';
import type { Config, SchemaConfig } from './config/config.js';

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

type Audience = Pick<FederationOptions, 'users' | 'warn' | 'onStatement'>;

export async function startFederation(config: Config, audience: Audience): Promise<Federation> {
  return Federation.start({
    connectors: await Promise.all(config.schemas.map(createConnector)),
    views: config.views,
    relations: config.relations,
    workers: config.server.workers,
    refreshSeconds: config.refreshSeconds,
    ...audience,
  });
}
