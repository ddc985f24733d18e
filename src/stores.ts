import type { Connector } from '../catalog/source.js';
import { Federation } from '../federation/federation.js';
import type { Config, SchemaConfig } from './config/config.js';

/** The one user, and the one database. */
export const account = 'pgspan';

/** Loads only the SDK of a store that is used. */
export async function createConnector({ store, declaration, connection }: SchemaConfig): Promise<Connector> {
  switch (store) {
    case 'dynamodb':
      return (await import('../connectors/dynamodb/index.js')).createDynamoConnector(declaration, connection);
    case 'opensearch':
      return (await import('../connectors/opensearch/index.js')).createOpenSearchConnector(declaration, connection);
  }
}

export async function startFederation(config: Config, warn: (problem: Error) => void): Promise<Federation> {
  return Federation.start({
    connectors: await Promise.all(config.schemas.map(createConnector)),
    views: config.views,
    relations: config.relations,
    workers: config.server.workers,
    refreshSeconds: config.refreshSeconds,
    warn,
  });
}
