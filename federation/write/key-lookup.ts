import type { Lookup, LookupPlan, LookupRequest } from '../../catalog/read.js';
import type { Table, Value } from '../../catalog/table.js';

/** Each is made as it is asked for, so that the members of a large statement are never all in memory. */
export function* batchesOf<T>(members: Iterable<T>, size: number): Generator<T[]> {
  let batch: T[] = [];
  for (const member of members) {
    if (batch.push(member) < size) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

export function byPrimaryKey(table: Table, columns: readonly string[]): LookupRequest {
  const keyFields = table.primaryKey
    .flatMap((name) => table.columns.filter((column) => column.name === name))
    .map(({ name, type }) => ({ column: name, path: [], type }));
  return { columns, filter: [], identify: true, order: [], keyFields };
}

export async function fetchAll(lookup: Lookup, keys: Iterable<readonly Value[]>, plan: LookupPlan): Promise<void> {
  const batches = batchesOf(keys, plan.batchSize);
  const fetchNext = async (): Promise<void> => {
    for (const batch of batches) await lookup.fetch(batch);
  };
  await Promise.all(Array.from({ length: plan.concurrency }, fetchNext));
}
