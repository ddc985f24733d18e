import { unescape as percentDecode } from 'node:querystring';
import type { ColumnDeclaration, SchemaDeclaration } from '../../catalog/declarations.js';
import type { ScalarType } from '../../catalog/table.js';
import type { Environment, OpenSearchConnection, SchemaConfig } from './config.js';
import { regionFrom } from './environment.js';
import type { ColumnSettings, SchemaSettings } from './format.js';

export function toSchemaConfig(name: string, settings: SchemaSettings, env: Environment): SchemaConfig {
  const declaration = declareSchema(name, settings);
  if (settings.store === 'opensearch') {
    return { store: settings.store, declaration, connection: separateCredentials(settings) };
  }
  const { profile } = settings;
  const region = settings.region ?? (profile === undefined ? regionFrom(env) : undefined);
  const endpoint = settings.endpoint ?? (env.AWS_ENDPOINT_URL_DYNAMODB || undefined);
  return { store: settings.store, declaration, connection: { region, endpoint, profile } };
}

function separateCredentials({ url, username, password }: OpenSearchConnection): OpenSearchConnection {
  const parsed = new URL(url);
  return {
    url: parsed.origin + parsed.pathname.replace(/\/$/, ''),
    username: username ?? (percentDecode(parsed.username) || undefined),
    password: password ?? (percentDecode(parsed.password) || undefined),
  };
}

function declareSchema(name: string, settings: SchemaSettings): SchemaDeclaration {
  return {
    name,
    include: settings.include,
    exclude: settings.exclude,
    sampleSize: settings.sample_size,
    tables: [...(settings.tables ?? [])].map(([name, table]) => ({
      name,
      source: table.source ?? name,
      flatten: table.flatten,
      columns: [...(table.columns ?? [])].map(([name, column]) => declareColumn(name, column)),
      keys: Object.fromEntries('keys' in table && table.keys instanceof Map ? table.keys : []),
    })),
  };
}

function declareColumn(name: string, settings: ColumnSettings): ColumnDeclaration {
  const { type, path = [name], format } = typeof settings === 'string' ? { type: settings } : settings;
  return {
    name,
    type: type.replace('[]', '') as ScalarType,
    array: type.endsWith('[]'),
    path: typeof path === 'string' ? splitPath(path) : path,
    format,
  };
}

function splitPath(path: string): (string | number)[] {
  return [...path.matchAll(/\[(\d+)\]|[^.[]+/g)].map(([member, position]) => (position ? Number(position) : member));
}
