import { parse as parseArray } from 'postgres-array';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Arguments, Caller } from '../../catalog/functions.js';
import { grantedColumns } from '../../catalog/grants.js';
import { badArgument, type TextSearch } from '../../catalog/search.js';
import type { Source } from '../../catalog/source.js';
import { parseExactly } from '../../catalog/values/exact-json.js';
import { isObject, type Stored, type StoredObject } from '../../catalog/values/stored.js';

/** The longest argument. Twenty vectors of 4,096 dimensions take under half of it. */
const mostCharacters = 4_000_000;
const mostElements = 1024;

export function textArgument(args: Arguments, name: string): string | undefined {
  const text = args[name] ?? undefined;
  if (text === undefined || text.length <= mostCharacters) return text;
  const message = `the argument ${name} is longer than ${mostCharacters.toLocaleString('en-US')} characters`;
  throw new SqlError(SqlState.programLimitExceeded, message, { hint: 'Join a long list of values in SQL instead.' });
}

export function jsonArgument(args: Arguments, name: string): Stored | undefined {
  const text = textArgument(args, name);
  return text === undefined ? undefined : (parseExactly(text) as Stored);
}

export function objectArgument(args: Arguments, name: string, example: string): StoredObject | undefined {
  const value = jsonArgument(args, name);
  if (value === undefined || isObject(value)) return value;
  throw badArgument(`the argument ${name} is not a JSON object`, `Write it like '${example}'.`);
}

export function listArgument(args: Arguments, name: string, example: string): string[] | undefined {
  const text = textArgument(args, name);
  if (text === undefined) return undefined;
  const list: unknown[] = parseArray(text);
  if (list.length > 0 && list.length <= mostElements && list.every((element) => typeof element === 'string'))
    return list;
  throw badArgument(
    `the argument ${name} must be a flat array of 1 to ${mostElements} elements, none of them NULL`,
    `Write it like '${example}'.`,
  );
}

/** A search needs a grant of all columns, since its query can test any field, and its scores reveal their values. */
export function requireWholeGrant({ table }: Source, { role }: Caller): void {
  if (grantedColumns(role, table) === 'all') return;
  const name = `${table.schema}.${table.name}`;
  throw new SqlError(SqlState.insufficientPrivilege, `permission denied to search ${name}`, {
    hint: `A search needs all of a table's columns. Add ${name}, without "columns", to roles.${role.name}.grants.`,
  });
}

export function searchedTable(args: Arguments, caller: Caller): Source & { readonly text: TextSearch } {
  const source = caller.source(Number(args.source));
  if (source) requireWholeGrant(source, caller);
  if (source?.text) return { ...source, text: source.text };
  throw badArgument(
    source
      ? `${source.table.schema}.${source.table.name} has no full-text search`
      : 'the source is not a table of a store',
    "Name an OpenSearch table, such as 'opensearch.products'. To search behind a view, join it to the results.",
  );
}
