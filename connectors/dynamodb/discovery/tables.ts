// Which DynamoDB tables a schema shows.

import type { SchemaDeclaration } from '../../../catalog/declarations.js';
import type { Client } from '../client/client.js';

export async function listTables(client: Client, signal: AbortSignal): Promise<string[]> {
  const names: string[] = [];
  let start: string | undefined;
  do {
    const page = await client.send('ListTables', { ExclusiveStartTableName: start }, signal);
    names.push(...(page.TableNames ?? []));
    start = page.LastEvaluatedTableName;
  } while (start !== undefined);
  return names;
}

/** The tables that are named outright, and so need no permission to list. */
export function includedByName({ include }: SchemaDeclaration): string[] {
  return include.filter((pattern) => !pattern.includes('*'));
}
