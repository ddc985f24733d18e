import pLimit from 'p-limit';
import type { Page } from '../../catalog/source.js';
import type { Value } from '../../catalog/table.js';
import type { Feed } from '../run/feed.js';
import type { Run } from '../run/run.js';
import type { Changes } from './committer.js';

/** Adds to the feed the records that have a key which is about to be inserted. Resolves to whether any was new to it. */
export async function feedConflicts(changes: Changes, feed: Feed, run: Run): Promise<boolean> {
  const keys: (readonly Value[])[] = [];
  for (const { kind, key } of changes) if (kind === 'insert') keys.push(key);
  if (keys.length === 0) return false;

  const { source } = feed.table;
  const { columns, primaryKey } = source.table;
  const request = { columns: columns.map(({ name }) => name), filter: [], identify: true, order: [] };
  const keyFields = primaryKey
    .flatMap((name) => columns.filter((column) => column.name === name))
    .map(({ name, type }) => ({ column: name, path: [], type }));
  const rowsBefore = feed.rows;
  const sink = run.sink((page: Page) => feed.add(page));
  const plan = source.planLookup({ ...request, keyFields }, keys.length, true);
  if (plan) {
    const lookup = run.own(source.lookUp({ ...request, keyFields }, run.context(plan), sink));
    const size = Math.min(plan.batchSize, run.batchSize ?? Infinity);
    const batches = Array.from({ length: Math.ceil(keys.length / size) }, (_, at) =>
      keys.slice(at * size, (at + 1) * size),
    );
    await pLimit(plan.concurrency).map(batches, (batch) => lookup.fetch(batch));
  } else {
    const whole = source.planRead(request, true);
    const objection = run.budget.objection(source.table, whole);
    if (objection) throw objection;
    await run.own(source.read(request, run.context(whole), sink)).advance(Infinity);
  }
  run.signal.throwIfAborted();
  return feed.rows > rowsBefore;
}
