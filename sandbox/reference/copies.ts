import { LosslessNumber } from 'lossless-json';
import { documentsOf, indexesOf, type StoredRecord } from '../fixture.js';
import type { TableShape } from './shapes.js';
import type { Suite } from './suite.js';

/**
 * The rows that a whole copy of the table would hold, as JSON for `jsonb_populate_recordset`. This shares no code with
 * the connectors and leaves conversion to Postgres; what it cannot work out, a suite states under `copies`.
 */
export function wholeCopy(suite: Suite, prefix: string, table: TableShape): StoredRecord[] {
  const stated = suite.copies?.[`${table.schema}.${table.name}`];
  const declared = suite.config?.[table.schema]?.tables?.[table.name];
  const columns = table.columns.map(({ name, type }) => {
    const declaration = stated ? undefined : declared?.columns?.[name];
    const { path, format } = typeof declaration === 'object' ? declaration : { path: undefined, format: undefined };
    return { name, type, path: path?.split('.') ?? [name], format };
  });
  const taken = new Set(['_id', '_index', '_routing', ...columns.flatMap(({ path }) => (path.length > 1 ? [] : path))]);

  return (stated ?? storedRecords(suite, prefix, table.schema, declared?.source ?? table.name)).map((record) => {
    const rest = Object.entries(record).filter(([name]) => !taken.has(name));
    const whole = { _extra: rest.length > 0 ? Object.fromEntries(rest) : null, ...record };
    return Object.fromEntries(
      columns.map(({ name, type, path, format }) => [name, cell(path.reduce(member, whole), type, format)]),
    );
  });
}

function storedRecords(suite: Suite, prefix: string, schema: TableShape['schema'], source: string): StoredRecord[] {
  if (schema === 'dynamodb') return suite.dynamodb?.[source]?.items ?? missing(source);
  return indexesOf(suite.opensearch?.[source] ?? missing(source)).flatMap((index, at) =>
    documentsOf(index).map((document) => ({ _index: `${prefix}${source}-${at}`, ...document })),
  );
}

function missing(source: string): never {
  throw new Error(`The suite has no records for ${source}. State its rows under "copies".`);
}

function member(value: unknown, name: string): unknown {
  return value && Object.hasOwn(value, name) ? (value as StoredRecord)[name] : null;
}

function cell(stored: unknown, type: string, format: string | undefined): unknown {
  const value = stored instanceof Set ? [...stored] : stored;
  if (value === null || type === 'jsonb') return value;
  if (type.startsWith('vector')) return `[${value}]`;
  if (type.endsWith('[]')) return [value].flat().map((element) => cell(element, type.slice(0, -2), format));
  if (Array.isArray(value) && value.length <= 1) return cell(value[0] ?? null, type, format);
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString('hex')}`;
  if (type.startsWith('timestamp') && (typeof value === 'number' || value instanceof LosslessNumber)) {
    return new Date(Number(String(value)) * (format === 'epoch_seconds' ? 1000 : 1)).toISOString();
  }
  return value;
}
