import { createHash } from 'node:crypto';
import type { SchemaDeclaration, TableDeclaration } from './declarations.js';

const maxNameBytes = 63;
const hashLength = 8;
const systemColumns: ReadonlySet<string> = new Set(['tableoid', 'xmin', 'cmin', 'xmax', 'cmax', 'ctid']);

/**
 * The wanted name if Postgres can hold it and it is free, or else as much of it as fits, with a hash of `identity`.
 * A hash, unlike a counter or a plain cut, gives the same name after a restart whatever else was found.
 */
function freeName(wanted: string, identity: string, isTaken: (name: string) => boolean): string {
  const storable = wanted.toWellFormed().replaceAll('\0', '');
  const fits = wanted !== '' && storable === wanted && Buffer.byteLength(wanted) <= maxNameBytes;
  if (fits && !isTaken(wanted)) return wanted;

  const { read } = new TextEncoder().encodeInto(storable, new Uint8Array(maxNameBytes - hashLength - 1));
  const hash = createHash('sha256').update(JSON.stringify(identity)).digest('hex');
  const name = `${storable.slice(0, read)}_${hash.slice(0, hashLength)}`;
  return isTaken(name) ? freeName(name, hash, isTaken) : name;
}

/** `identity` tells apart columns that want the same name. */
export function columnName(wanted: string, identity: string, taken: ReadonlySet<string>): string {
  return freeName(wanted, identity, (name) => taken.has(name) || systemColumns.has(name));
}

/** `*` stands for any run of characters; nothing else is special. */
export function matchesPattern(pattern: string, name: string): boolean {
  const [first = '', ...middle] = pattern.split('*');
  const last = middle.pop();
  if (last === undefined) return name === pattern;
  if (!name.startsWith(first)) return false;

  let position = first.length;
  for (const piece of middle) {
    const found = name.indexOf(piece, position);
    if (found < 0) return false;
    position = found + piece.length;
  }
  return name.length - last.length >= position && name.endsWith(last);
}

/**
 * Every table that the schema shows, under the name that Postgres will know: the declared ones, and the listed ones that
 * `include` and `exclude` let through. To keep a table over a refresh, list it again.
 */
export function tablesToShow(schema: SchemaDeclaration, listed: Iterable<string>): TableDeclaration[] {
  const declared = new Set(schema.tables.filter(({ name, source }) => name === source).map(({ name }) => name));
  const matchesAny = (patterns: readonly string[], name: string): boolean =>
    patterns.some((pattern) => matchesPattern(pattern, name));
  const discovered = [...new Set(listed)]
    .filter((name) => !declared.has(name) && matchesAny(schema.include, name) && !matchesAny(schema.exclude, name))
    .sort()
    .map((name): TableDeclaration => ({ name, source: name, columns: [], flatten: false, keys: {} }));

  const taken = new Set<string>();
  return [...schema.tables, ...discovered].map((table) => {
    const name = freeName(table.name, table.name, (candidate) => taken.has(candidate));
    taken.add(name);
    return { ...table, name };
  });
}
