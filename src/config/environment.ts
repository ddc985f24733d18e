import type { z } from 'zod';
import { UserError } from '../user-error.js';
import type { Environment } from './config.js';
import { dynamoSchema, openSearchSchema, type SchemaSettings } from './format.js';

/** The variable that stands for each key when no file names the stores. */
export const storeVariables = {
  dynamodb: { endpoint: 'AWS_ENDPOINT_URL_DYNAMODB', profile: 'AWS_PROFILE' },
  opensearch: { url: 'OPENSEARCH_URL', username: 'OPENSEARCH_USERNAME', password: 'OPENSEARCH_PASSWORD' },
} as const;

/** Emulators take any region, but the SDK signs nothing without one. */
const emulatorRegion = 'us-east-1';

export function regionFrom(env: Environment): string | undefined {
  return env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined;
}

export function schemasFromEnvironment(env: Environment, sharedRegion?: string): Map<string, SchemaSettings> {
  const schemas = new Map<string, SchemaSettings>();
  const region = regionFrom(env) ?? sharedRegion ?? (env.AWS_ENDPOINT_URL_DYNAMODB ? emulatorRegion : undefined);
  if (region || env.AWS_PROFILE) schemas.set('dynamodb', { ...readStore('dynamodb', dynamoSchema, env), region });
  if (env.OPENSEARCH_URL) schemas.set('opensearch', readStore('opensearch', openSearchSchema, env));
  if (schemas.size > 0) return schemas;
  throw new UserError(
    [
      'no store is configured. Set either or both of these, or list schemas in pgspan.yaml:',
      '  AWS_REGION      for DynamoDB (or AWS_PROFILE, or AWS_ENDPOINT_URL_DYNAMODB for a local one)',
      '  OPENSEARCH_URL  for OpenSearch, such as http://localhost:9200',
    ].join('\n'),
  );
}

function readStore<Settings>(
  store: keyof typeof storeVariables,
  format: z.ZodType<Settings>,
  env: Environment,
): Settings {
  const variables: Readonly<Record<string, string>> = storeVariables[store];
  const values = Object.entries(variables).map(([key, variable]) => [key, env[variable] || undefined]);
  const result = format.safeParse({ store, ...Object.fromEntries(values) });
  if (result.success) return result.data;
  throw new UserError(
    result.error.issues.map(({ path, message }) => `${variables[String(path[0])]}: ${message}`).join('\n'),
  );
}
