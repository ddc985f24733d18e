// The two sides of a comparison: a pgspan server, and the stores' SDKs for a hand-written program.
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { Client } from '@opensearch-project/opensearch';
import type pg from 'pg';
import type { Cleanup } from '../sandbox/cleanup.js';
import { credentials, region } from '../sandbox/environment.js';
import type { Fixture } from '../sandbox/fixture.js';
import { configFor, type Endpoints, type RunningPgspan, type Settings, startPgspan } from '../sandbox/pgspan.js';
import { Usage } from '../sandbox/usage.js';
import type { Clients } from './reader.js';
import type { Bench } from './section.js';
import type { Stores } from './stores.js';

export interface Server {
  readonly pgspan: RunningPgspan;
  readonly connection: pg.Client;
  readonly usage: Usage;
}

/** A fresh server with the default settings, which shows the fixture's indexes and every DynamoDB table. */
export function startServer(
  fixture: Fixture,
  endpoints: Endpoints,
  bench: Bench,
  settings?: Settings,
): Promise<Server> {
  return serve(configFor(fixture, endpoints, settings), bench);
}

export async function serve(config: object, { options, cleanup }: Bench): Promise<Server> {
  const pgspan = cleanup.use(await startPgspan({ ...config, server: { workers: options.workers } }));
  return { pgspan, connection: await connect(pgspan, cleanup), usage: Usage.of(pgspan) };
}

export async function connect(pgspan: RunningPgspan, cleanup: Cleanup): Promise<pg.Client> {
  const connection = await pgspan.connect();
  cleanup.defer(() => connection.end());
  return connection;
}

/** Tuned as AWS advises for throughput. */
export function tunedDynamoClient(endpoint: string, cleanup: Cleanup): DynamoDBClient {
  const requestHandler = { httpAgent: { keepAlive: true, maxSockets: 256 } };
  const client = new DynamoDBClient({ endpoint, region, credentials, cacheMiddleware: true, requestHandler });
  cleanup.defer(() => client.destroy());
  return client;
}

export function sdkClients({ dynamodb, opensearch, prefix }: Stores, cleanup: Cleanup): Clients {
  return {
    dynamodb: tunedDynamoClient(dynamodb, cleanup),
    opensearch: cleanup.use(new Client({ node: opensearch })),
    prefix,
  };
}
