import type { Feed } from '../fetch/feed.js';
import type { FetchScope } from '../fetch/scope.js';
import type { ReadReport } from '../fetch/table-read.js';
import { Tally } from '../fetch/tally.js';
import { costOf } from '../plan/choices.js';
import type { PlanTree, StoreTable } from '../plan/plan-tree.js';
import { byPrimaryKey, planByKeys, readByKeys } from './key-lookup.js';
import type { MatchedRows } from './matched-rows.js';

/** Adds to the feed the records that have a key which is about to be inserted. Resolves to whether the feed grew. */
export async function feedConflicts(matched: MatchedRows, feed: Feed, scope: FetchScope): Promise<boolean> {
  let count = 0;
  for (const _ of matched.newKeys()) count++;
  if (count === 0) return false;

  const { source } = feed.table;
  const request = { ...byPrimaryKey(source.table), marksMisfits: feed.hideMisfits !== undefined };
  const rowsBefore = feed.rows;
  const plan = planByKeys(source, request, count);
  if ('splits' in plan) scope.budget.admit(source.table, plan);
  const sink = scope.sink((page) => feed.add(page));
  await readByKeys(source, plan, matched.newKeys(), scope.context(plan), sink, scope.batchSize);
  scope.signal.throwIfAborted();
  return feed.rows > rowsBefore;
}

/** For EXPLAIN: the read that `feedConflicts` would make for the rows that the plan expects to insert. */
export function previewConflicts({ nodes }: PlanTree, table: StoreTable): ReadReport {
  const { source } = table;
  const input = nodes.find(({ kind }) => kind === 'modify')?.inputs[0];
  const request = byPrimaryKey(source.table);
  const plan = planByKeys(source, request, input?.rows ?? 1);
  const access = { splits: [], ordered: false, ...plan };
  const reference = { table, scans: [], columns: request.columns, conditions: [], shared: false };
  const choice = { kind: 'all', reference, access, rows: access.rows, cost: costOf(access) } as const;
  const extent = 'splits' in plan ? undefined : 'the rows that have the keys to be inserted';
  return { choice, extent, keysFrom: [], tally: new Tally(), rows: 0 };
}
