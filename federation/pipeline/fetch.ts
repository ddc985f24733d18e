import type { Feed } from '../fetch/feed.js';
import { type Fetched, fetchReads } from '../fetch/fetch-reads.js';
import type { Target } from '../write/target.js';
import type { Execution } from './execution.js';
import type { Planned } from './plan.js';

/** The fetch stage: runs the chosen reads into feeds. */

/** What a cursor reads before its first FETCH says how much it wants. */
const firstCursorRows = 100;

export async function fetch(planned: Planned, execution: Execution): Promise<Fetched> {
  const { call, scope } = execution;
  if (!planned.reads) return { plan: undefined, reports: [] };
  if (planned.kind === 'rehearsal')
    targetFeed(planned.target, execution).hideMisfits = planned.misfits?.hide.bind(planned.misfits);
  if (planned.kind !== 'read' || planned.explain) return fetchReads(planned.reads, scope, undefined);
  const fetchSize = planned.query.cursor ? firstCursorRows : call?.maxRows || undefined;
  if (fetchSize === undefined && planned.query.intent === 'read') scope.deferredChecks = new Set();
  return fetchReads(planned.reads, scope, fetchSize);
}

/** The rows that a write could touch, with all their columns. */
export function targetFeed({ table }: Target, { scope, tables }: Execution): Feed {
  const columns = table.source.table.columns.map(({ name }) => name);
  return scope.plannedFeed(tables.byDevice(table.device), columns);
}
