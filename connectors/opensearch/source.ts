import type { Predicate } from '../../catalog/predicate.js';
import type { AccessPath, ReadContext } from '../../catalog/read.js';
import type { Source } from '../../catalog/source.js';
import type { Table } from '../../catalog/table.js';
import { isSelective, shareOfAll, shareOfKey } from './estimate.js';
import type { IndexTable } from './index-table.js';
import { filterFor, verdictsFor } from './pushdown/filter.js';
import { orderingFor } from './pushdown/order.js';
import { everything, nothing } from './query.js';
import { pageSizeOf } from './read/delivery.js';
import { batchSizeFor, IndexLookup, readById } from './read/lookup.js';
import { IndexReader, sliceOf } from './read/reader.js';
import { idsIn } from './read/realtime.js';
import { TableSearcher } from './read/table-searcher.js';
import { textSearchOf } from './search/index.js';
import { summaryPlanFor } from './summary/plan.js';
import { summarize } from './summary/summarize.js';
import { vectorSearchOf } from './vectors/nearest.js';
import type { ClusterWriter } from './write/writer.js';

const concurrentFetches = 4;

export function sourceOf(index: IndexTable, table: Table, writer: ClusterWriter): Source {
  writer.register(table, index);
  // Plans come from the layout of this moment. Should it change, reads keep their promises by other means.
  const { layout } = index.watch;
  const pageSize = pageSizeOf(index, undefined);

  /** The cost of fetching a share of the documents, as far as they pass the filter. */
  function access(path: string, filter: readonly Predicate[], share: number): AccessPath {
    const search = filterFor(filter, index, layout);
    const verdicts = verdictsFor(filter, search);
    const pushed = filter.filter((_, at) => verdicts[at]?.trust !== 'local');
    const documents = index.statistics.documents * share;
    const records = Math.ceil(documents * shareOfAll(pushed, index));
    const pages = Math.ceil(records / pageSize);
    const rows = Math.ceil(documents * shareOfAll(filter, index));
    const scans = search.superset === everything || !pushed.some(isSelective);
    return { path, verdicts, scans, rows, records, requests: pages > 1 ? pages + 2 : 1, readUnits: 0 };
  }

  return {
    table,
    writer,
    text: textSearchOf(index),
    slices: true,
    vectors: vectorSearchOf(index),

    planScan(request) {
      const { filter, order } = request;
      const slice = sliceOf(request, index);
      if (slice) {
        const cost = access(`Search of slice ${slice.index} of ${slice.count}`, filter, 1 / slice.count);
        return { ...cost, requests: Math.max(cost.requests, 3), ordered: false, request, splits: [null] };
      }
      const ordered = orderingFor(order, index, layout) !== undefined;
      return { ...access(ordered ? 'Sorted search' : 'Search', filter, 1), ordered, request, splits: [null] };
    },

    lookups: {
      plan(request, keys) {
        const { filter, keyFields } = request;
        const batchSize = batchSizeFor(keyFields, index, layout);
        if (batchSize === undefined) return undefined;
        const path = `Search by ${keyFields.map(({ column, path }) => [column, ...path].join('.')).join(', ')}`;
        const cost = access(path, filter, Math.min(1, keys * shareOfKey(keyFields, index)));
        const requests = Math.max(cost.requests, Math.ceil(keys / batchSize));
        return { ...cost, scans: false, requests, batchSize, concurrency: concurrentFetches, request, split: null };
      },
      open: ({ request }, context, sink) => new IndexLookup(index, request, context, sink),
    },

    aggregates: {
      plan(request, consistentRead) {
        if ((consistentRead && idsIn(request.filter, index)) || !summaryPlanFor(request, index, layout))
          return undefined;
        const { rows } = access('', request.filter, 1);
        const groups = Math.max(1, Math.min(rows, Math.ceil(1 / shareOfKey(request.groups, index))));
        const verdicts = request.filter.map(() => ({ trust: 'exact' }) as const);
        const requests = Math.ceil(groups / pageSize);
        const records = request.groups.length > 0 ? groups : 0;
        return {
          path: 'Aggregation',
          verdicts,
          rows: groups,
          records,
          requests,
          readUnits: 0,
          request,
          split: null,
        };
      },
      read: ({ request }, context, sink) => summarize(index, request, context, sink),
    },

    countRows: (filter: readonly Predicate[], context: ReadContext) =>
      index.pin(
        context,
        { filter },
        [],
      )(async (current) => {
        const query = filterFor(filter, index, current).superset;
        if (query === nothing) return 0;
        const { hits } = await new TableSearcher(index, context).search({ query, size: 0, track_total_hits: true });
        return hits.total?.value ?? 0;
      }),

    read({ request }, context, sink) {
      const ids = context.consistentRead && !sliceOf(request, index) ? idsIn(request.filter, index) : undefined;
      return ids
        ? readById(index, ids, request, context, sink)
        : new IndexReader(index, request, context, sink, layout);
    },
  };
}
