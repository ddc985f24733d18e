import type { Column, Table } from './table.js';

/** Names, texts and types as SQL writes them. */

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** For messages and settings, where a keyword needs no quotes. */
export function printedName(name: string): string {
  return /^[a-z_][a-z_\d]*$/.test(name) ? name : quoteName(name);
}

export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

export function qualifiedName({ schema, name }: Pick<Table, 'schema' | 'name'>): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

export function typeName({ type, dimensions, array }: Column): string {
  return `${type}${dimensions ? `(${dimensions})` : ''}${array ? '[]' : ''}`;
}
