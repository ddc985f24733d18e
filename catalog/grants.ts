import type { Role } from './access.js';
import { matchesPattern } from './naming.js';
import type { Table } from './table.js';

/** The columns that the role may read: 'all' also covers those to come, and an empty list means none. */
export function grantedColumns(role: Role, table: Table): 'all' | string[] {
  const grants = role.grants.filter(
    (grant) => matchesPattern(grant.schema, table.schema) && matchesPattern(grant.table, table.name),
  );
  if (grants.some(({ columns }) => columns === undefined)) return 'all';
  return table.columns.map(({ name }) => name).filter((name) => grants.some(({ columns }) => columns?.includes(name)));
}

export function readableColumns(role: Role, table: Table): string[] {
  const granted = grantedColumns(role, table);
  return granted === 'all' ? table.columns.map(({ name }) => name) : granted;
}
