import type { LookupPlan, LookupRequest, ReadContext, ScanPlan, Sink } from '../../catalog/read.js';
import type { KeyLookups, Source } from '../../catalog/source.js';
import type { KeyTuple, Table } from '../../catalog/table.js';

/** Consistent reads of the records that have given primary keys. */

/** Each batch is made as it is asked for, so that the members of a large statement are never all in memory. */
export function* batchesOf<T>(members: Iterable<T>, size: number): Generator<T[]> {
  let batch: T[] = [];
  for (const member of members) {
    if (batch.push(member) < size) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

export function byPrimaryKey(
  table: Table,
  columns: readonly string[] = table.columns.map(({ name }) => name),
): LookupRequest {
  const keyFields = table.primaryKey
    .flatMap((name) => table.columns.filter((column) => column.name === name))
    .map(({ name, type }) => ({ column: name, path: [], type }));
  return { columns, filter: [], identify: true, order: [], keyFields };
}

/** A lookup of that many keys, or a scan where the source cannot look them up. */
export function planByKeys(source: Source, request: LookupRequest, keys: number): LookupPlan | ScanPlan {
  return source.lookups?.plan(request, keys, true) ?? source.planScan(request, true);
}

/** Delivers the records of these keys, and if the plan is a scan, all others too. */
export async function readByKeys(
  source: Source,
  plan: LookupPlan | ScanPlan,
  keys: Iterable<KeyTuple>,
  context: ReadContext,
  sink: Sink,
  batchSize = Infinity,
): Promise<void> {
  if ('splits' in plan) {
    const reader = source.read(plan, context, sink);
    await reader.advance(Infinity).finally(() => reader.close());
    return;
  }
  const lookup = (source.lookups as KeyLookups).open(plan, context, sink);
  const batches = batchesOf(keys, Math.min(plan.batchSize, batchSize));
  const fetchNext = async (): Promise<void> => {
    for (const batch of batches) await lookup.fetch(batch);
  };
  await Promise.all(Array.from({ length: plan.concurrency }, fetchNext)).finally(() => lookup.close());
}
