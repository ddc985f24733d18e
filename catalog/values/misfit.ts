import { SqlError, SqlState } from '../errors.js';
import { type Column, extraColumn, type Value } from '../table.js';

/** Thrown by a converter, which knows the value alone. The connector, which knows the record, calls `misfitError`. */
export class Misfit extends Error {
  constructor(
    /** What the attribute holds: "an object". */
    readonly found: string,
    /** A column type that would hold the value. */
    readonly remedy: string,
    readonly code: string = SqlState.dataException,
    /** For a list, converts its first value. */
    readonly first?: () => Value | null,
  ) {
    super(found);
  }
}

/** The result of a conversion, or undefined if it meets a misfit. */
export function unlessMisfit(convert: () => Value | null): Value | null | undefined {
  try {
    return convert();
  } catch (error) {
    if (error instanceof Misfit) return undefined;
    throw error;
  }
}

export interface MisfitPlace {
  readonly schema: string;
  /** The table's name in pgspan.yaml. */
  readonly table: string;
  /** The record's key as a reader would write it: `id = "a"`. */
  readonly key: string;
  readonly column: Column;
}

export function misfitError(misfit: Misfit, { schema, table, key, column }: MisfitPlace): SqlError {
  const { name, path = [] } = column;
  const type = column.array ? `${column.type}[]` : column.type;
  const attribute = path.length === 0 ? 'an attribute without a column' : `attribute ${JSON.stringify(path.join('.'))}`;
  const place = path.length === 1 && path[0] === name ? '' : `, path: ${JSON.stringify(path)}`;
  const line = `${name === extraColumn ? '<attribute>' : yamlKey(name)}: { type: "${misfit.remedy}"${name === extraColumn ? '' : place} }`;
  return new SqlError(
    misfit.code,
    `${schema}.${table}, record ${key}: ${attribute} holds ${misfit.found}, which does not fit the ${type} column "${name}"`,
    {
      hint: `In pgspan.yaml, under schemas.${yamlKey(schema)}.tables.${yamlKey(table)}.columns, add the line  ${line}`,
      schema,
      table,
      column: name,
    },
  );
}

function yamlKey(name: string): string {
  return /^[a-z_][\w-]*$/i.test(name) ? name : JSON.stringify(name);
}

/** Postgres's text and jsonb hold neither NUL nor half of a surrogate pair. */
export function storableText(text: string): string {
  if (!text.includes('\0') && text.isWellFormed()) return text;
  const found = text.includes('\0') ? 'a NUL character' : 'half of a surrogate pair';
  throw new Misfit(`text with ${found}`, 'bytea', SqlState.characterNotInRepertoire);
}
