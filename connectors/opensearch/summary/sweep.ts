import pLimit from 'p-limit';
import type { ReadContext } from '../../../catalog/read.js';
import { spellingOf } from '../../../catalog/values/stored.js';
import type { IndexTable } from '../index-table.js';
import { probesFor } from '../pushdown/checks.js';
import { range } from '../pushdown/match.js';
import { everything } from '../query.js';
import { Searcher } from '../read/searcher.js';
import type { SearchResponse } from '../response.js';
import { Refusal } from '../transport/failure.js';
import type { Standing } from './clearance.js';
import { ShardSearcher } from './shard-searcher.js';

/** Fewer documents are checked within a summary's own search in less time than a sweep's requests take. */
const worthSweeping = 2000;
/** Sequence numbers a request. A sweep that is cancelled keeps the steps that it has made. */
const step = 200_000;
/** How far a write that is still under way is taken to lag behind the newest visible one of its shard. */
const inFlight = 2000;
const concurrentIndexes = 4;
const restMs = 10_000;

/** The sequence numbers of one index that a sweep may check: after `from`, up to `to`. */
interface Backlog {
  readonly index: string;
  readonly uuid: string;
  readonly from: number;
  readonly to: number;
}

/**
 * Moves the table's marks on, by about as many documents as a summary would otherwise have to read itself. So a statement
 * takes about twice as long at worst, and later ones read only what has been written since.
 */
export async function sweep(
  table: IndexTable,
  checks: readonly Standing[],
  expectedDocuments: number,
  context: ReadContext,
): Promise<void> {
  if (checks.length === 0) return;
  const { clearance } = table.watch;
  const pace = clearance.paceOf(checks);
  const isNew = checks.some((check) => clearance.narrow(check) === check);
  let allowance = Math.max(isNew ? expectedDocuments : 0, pace.lastRead);
  if (allowance < worthSweeping || performance.now() < pace.restUntil) return;

  const unfiltered = table.watch.pipelines.replacement(everything);
  let hasMoved = false;
  const work = async ({ index, uuid, from, to }: Backlog): Promise<void> => {
    // The index itself, since an alias's filter may change; its primaries, since replicas may lag.
    const primaries = new Searcher({ cluster: table.cluster, target: index }, context, '_primary');
    for (let mark = from; mark < to && allowance > 0; ) {
      const next = Math.min(to, mark + Math.min(step, Math.max(Math.ceil(allowance), worthSweeping)));
      const probes = probesFor(checks.map((check) => clearance.narrow(check)));
      const query = range('_seq_no', { gt: String(mark), lte: String(next) });
      const { aggregations } = await primaries.search(
        { ...unfiltered, query, size: 0, aggs: probes.aggregations },
        'Audit',
      );
      allowance -= probes.documentsRead(aggregations);
      if (!probes.passed(aggregations)) return;
      clearance.raise(index, uuid, checks, next);
      [mark, hasMoved] = [next, true];
    }
  };
  const backlogs = await backlogsOf(table, checks, context).catch(unlessRefused);
  await pLimit(concurrentIndexes).map(backlogs, (backlog) => work(backlog).catch(unlessRefused));
  if (!hasMoved) pace.restUntil = performance.now() + restMs;
}

/** Without marks, a summary checks all of its documents itself. */
function unlessRefused(error: unknown): [] {
  if (error instanceof Refusal) return [];
  throw error;
}

/** Each shard numbers its own writes, while a query can name only an index. So the shard that is last decides. */
async function backlogsOf(table: IndexTable, checks: readonly Standing[], context: ReadContext): Promise<Backlog[]> {
  const { clearance } = table.watch;
  const searcher = new ShardSearcher(table, context);
  clearance.see(await searcher.incarnations());
  const searches = Array.from(clearance.incarnations(), ([index, incarnation]) => {
    const from = clearance.markOf(index, checks);
    const aggs = { '#all': { stats: { field: '_seq_no' } } };
    return { index, ...incarnation, from, body: { query: range('_seq_no', { gt: String(from) }), size: 0, aggs } };
  });
  const extents = await searcher.searchShards(searches);
  return searches.map(({ index, uuid, shards, from }) => {
    const to = Math.min(...extents.splice(0, shards).map((extent) => settledIn(extent, from)));
    return { index, uuid, from, to };
  });
}

/** The sequence number up to which no further document can appear in a shard. A gap may be a write that is yet to show. */
function settledIn({ aggregations }: SearchResponse, from: number): number {
  const { count = 0, max = null } = aggregations?.['#all'] ?? {};
  if (count === 0) return from;
  const newest = Number(spellingOf(max));
  return count === newest - from ? newest : newest - inFlight;
}
