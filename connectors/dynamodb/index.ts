import type { Connector } from '../../catalog/connector.js';
import type { SchemaDeclaration } from '../../catalog/declarations.js';
import { Client, type DynamoConnection } from './client.js';
import { DynamoConnector } from './discovery/connector.js';

export type { DynamoConnection };

/** What `connection` leaves out comes from the standard AWS settings. */
export function createDynamoConnector(declaration: SchemaDeclaration, connection: DynamoConnection): Connector {
  return new DynamoConnector(declaration, new Client(declaration.name, connection));
}
