import type { Source } from '../../../catalog/source.js';
import type { Change, Contents } from '../../../catalog/writing.js';
import { call, field, lookUp, never } from './harness.js';

type Values = Record<string, Contents>;

export function writerOf({ writer }: Source) {
  if (!writer) throw new Error('The source has no writer');
  return writer;
}

export function insertion(source: Source, values: Values): Change {
  const key = source.table.primaryKey.map((name) => String(values[name]));
  const contents = new Map(Object.entries(values).filter(([, value]) => value !== null));
  return { source, kind: 'insert', key, contents, version: undefined, dependsOn: [] };
}

/** A change to the document as it is now. */
export async function alteration(source: Source, kind: Change['kind'], id: string, values: Values = {}) {
  const { rows } = await lookUp(source, [field('_id')], [[[id]]], {
    columns: source.table.primaryKey,
    versioned: true,
  });
  const row = (rows[0] ?? []) as string[];
  const contents = new Map(Object.entries(values));
  return { source, kind, key: row.slice(0, -1), contents, version: row.at(-1), dependsOn: [] } satisfies Change;
}

export async function commit(change: Change, signal = never) {
  writerOf(change.source).check(change);
  await writerOf(change.source).commit([change], { signal });
}

export const insert = (source: Source, values: Values) => commit(insertion(source, values));
export const update = async (source: Source, id: string, values: Values) =>
  commit(await alteration(source, 'update', id, values));
export const remove = async (source: Source, id: string) => commit(await alteration(source, 'delete', id));

export const stored = (source: Source, id: string) => call('GET', `${source.table.storeName}/_source/${id}`);
