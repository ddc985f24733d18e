import type { Server } from 'node:http';
import { createRequire } from 'node:module';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { credentials, region } from '../environment.js';
import { listenOnLoopback } from '../loopback.js';

export { credentials, region };

const dynalite: (options: object) => Server = createRequire(import.meta.url)('dynalite');

export interface Dynalite {
  readonly endpoint: string;
  readonly client: DynamoDBClient;
  close(): Promise<void>;
}

export function dynamoClient(endpoint: string): DynamoDBClient {
  return new DynamoDBClient({ endpoint, region, credentials });
}

/** An empty DynamoDB in this process's memory. */
export async function startDynalite(): Promise<Dynalite> {
  const server = dynalite({ createTableMs: 0, deleteTableMs: 0, updateTableMs: 0 });
  // A connection closed for idleness can race with its next request, whose retry would upset the counts.
  server.keepAliveTimeout = 0;
  const endpoint = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  const client = dynamoClient(endpoint);
  return {
    endpoint,
    client,
    async close() {
      client.destroy();
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
