import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createConnector, storeOf } from '../../connectors/registry.js';
import type { SchemaConfig } from '../../connectors/store.js';
import { defaultConfigFile } from '../config/config.js';
import { environmentConfig } from '../config/load.js';
import { findConfigFile } from '../config/locate.js';
import { type FoundSchema, writeTemplate } from '../config/template.js';
import { describeProblem } from '../output/problem.js';
import { UserError } from '../user-error.js';

const jsonSchemaFile = fileURLToPath(new URL('../../../pgspan.schema.json', import.meta.url));

export interface InitOptions {
  readonly output?: string;
  readonly force?: boolean;
}

export async function init({ output: given, force }: InitOptions): Promise<void> {
  const output = given ?? (await findConfigFile()) ?? defaultConfigFile;
  if (!force && existsSync(output)) throw new UserError(`${output} exists. Pass --force to overwrite it.`);
  const config = await environmentConfig(process.env);
  const schemas = await Promise.all(config.schemas.map(explore));
  const text = writeTemplate(schemas, relative(dirname(output), jsonSchemaFile));
  await writeFile(output, text, { flag: force ? 'w' : 'wx' }).catch((error: Error) => {
    throw new UserError(`cannot write ${output}: ${error.message}`);
  });
  const found = schemas.map(({ name, tables }) => `${tables.length} in ${name}`);
  process.stdout.write(`Wrote ${output}. Tables found: ${found.join(', ')}.\n`);
}

async function explore(schema: SchemaConfig): Promise<FoundSchema> {
  const connector = await createConnector(schema);
  try {
    const { signal } = new AbortController();
    const { sources, unreadable } = await connector.discover(signal);
    for (const { error } of unreadable) process.stderr.write(describeProblem(error, { severity: 'WARNING' }));
    const tables = [];
    for (const source of sources) {
      const proposals = (await connector.proposeColumns?.(source, signal)) ?? [];
      // A name over 63 bytes is shortened for Postgres, and a declaration has to give the whole.
      tables.push({ ...source.table, name: source.table.storeName, proposals });
    }
    return { name: schema.declaration.name, ...entryOf(schema), tables };
  } finally {
    await connector.close();
  }
}

/** Variables are referred to and not copied: any of them may be secret, or differ between machines. */
function entryOf(schema: SchemaConfig): Pick<FoundSchema, 'store' | 'settings' | 'comments'> {
  const store = storeOf(schema);
  const { settings, comments } = store.template(schema.connection);
  const variables = Object.entries(store.environment.variables).filter(([, variable]) => process.env[variable]);
  const references = Object.fromEntries(variables.map(([key, variable]) => [key, `\${${variable}}`]));
  return { store: store.name, settings: { ...settings, ...references }, comments };
}
