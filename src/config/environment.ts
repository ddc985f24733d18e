import type { SchemaSettings } from '../../connectors/config/schema.js';
import type { Environment } from '../../connectors/config/shapes.js';
import { stores } from '../../connectors/registry.js';
import type { Store } from '../../connectors/store.js';
import { UserError } from '../user-error.js';

/** For when no file names the stores: one schema for each store that the environment asks for. */
export function schemasFromEnvironment(env: Environment, sharedRegion?: string): Map<string, SchemaSettings> {
  const schemas = new Map<string, SchemaSettings>();
  for (const store of stores) {
    const detected = store.environment.detect(env, sharedRegion);
    if (detected) schemas.set(store.name, { ...readVariables(store, env), ...detected });
  }
  if (schemas.size > 0) return schemas;
  const problem = 'no store is configured. Set one or more of these, or list schemas in pgspan.yaml:';
  throw new UserError([problem, ...stores.map(({ environment }) => environment.hint)].join('\n  '));
}

function readVariables({ name, format, environment: { variables } }: Store, env: Environment): SchemaSettings {
  const values = Object.entries(variables).map(([key, variable]) => [key, env[variable] || undefined]);
  const result = format.safeParse({ store: name, ...Object.fromEntries(values) });
  if (result.success) return result.data;
  throw new UserError(
    result.error.issues.map(({ path, message }) => `${variables[String(path[0])]}: ${message}`).join('\n'),
  );
}
