import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { Lookup, LookupRequest, ReadContext, Reader, ScanRequest, Sink } from '../../../catalog/read.js';
import type { Value } from '../../../catalog/table.js';
import type { IndexTable } from '../index-table.js';
import type { Layout } from '../layout.js';
import { operandFor } from '../pushdown/allow-list.js';
import { type Condition, conditionFor } from '../pushdown/condition.js';
import { filterFor } from '../pushdown/filter.js';
import { maxRanges } from '../pushdown/match.js';
import { allOf, anyOf, everything, isPossibleId, not, nothing, type Query } from '../query.js';
import { identityOf } from '../response.js';
import { Delivery } from './delivery.js';
import { type Document, Pager } from './pager.js';
import { idsIn, isId, RealtimeReader, type Unrefreshed } from './realtime.js';
import { sameCopies } from './searcher.js';
import type { WithLayout } from './statement-view.js';
import { TableSearcher } from './table-searcher.js';

type Key = readonly Value[];

const bestBatchSize = 2000;
const clausesForKeys = 2 * maxRanges;

function among(field: Field, values: readonly Value[]): Predicate {
  return { kind: 'in', field, values, negated: false };
}

/** How many keys one search takes, or undefined if the index can narrow down none of their fields. */
export function batchSizeFor(keyFields: readonly Field[], table: IndexTable, layout: Layout): number | undefined {
  const searchable = keyFields.filter((field) => typeof conditionFor(among(field, []), table, layout) !== 'string');
  const [first] = searchable;
  if (!first) return undefined;
  // Each field of a composite key is a clause, or two if it is a path.
  if (keyFields.length > 1)
    return Math.ceil(clausesForKeys / keyFields.reduce((sum, { path }) => sum + (path.length > 0 ? 2 : 1), 0));
  const operand = operandFor(table.column(first.column), first, layout);
  const takesRanges = typeof operand !== 'string' && /^date|_float$/.test(operand.field.type);
  return Math.min(takesRanges ? maxRanges : bestBatchSize, Math.ceil(table.limits.termsCount / 2));
}

/** A read of the documents with these ids, as a lookup. */
export function readById(
  table: IndexTable,
  ids: readonly string[],
  request: ScanRequest,
  context: ReadContext,
  sink: Sink,
): Reader {
  const fields = table.columns.map(({ name, type }): Field => ({ column: name, path: [], type }));
  const keyFields = fields.filter((field) => isId(field, table)).slice(0, 1);
  const lookup = new IndexLookup(table, { ...request, keyFields }, context, sink);
  const batchSize = Math.min(bestBatchSize, Math.ceil(table.limits.termsCount / 2), table.limits.resultWindow);
  const keys = Array.from(new Set(ids), (value) => [value]);
  return {
    async advance(rows) {
      while (rows > 0 && keys.length > 0) await lookup.fetch(keys.splice(0, batchSize));
      return keys.length > 0;
    },
    close: () => lookup.close(),
  };
}

export class IndexLookup implements Lookup {
  private readonly delivery: Delivery;
  private readonly withLayout: WithLayout;
  private readonly searchers = new Set<TableSearcher>();
  /** Two keys find the same document if it changes between them, or if they round alike, as 0.1 and 0.100000001 do. */
  private readonly delivered: Set<string> | undefined;
  /** The first fetch also brings the documents that no key can find, so no other is complete before it. */
  private first: Promise<void> | undefined;

  constructor(
    private readonly table: IndexTable,
    private readonly request: LookupRequest,
    private readonly context: ReadContext,
    sink: Sink,
  ) {
    // Decoding the keys reports a document with several of them, which several fetches would find.
    const keyColumns = request.keyFields.filter(({ path }) => path.length === 0).map(({ column }) => column);
    this.delivery = new Delivery(table, request, keyColumns, sink);
    const isById = request.keyFields.every((field) => isId(field, table));
    this.delivered = isById ? undefined : new Set();
    this.withLayout = table.pin(context, request, request.keyFields);
  }

  async fetch(keys: readonly Key[]): Promise<void> {
    if (keys.length === 0) return;
    const fetched = this.fetchBatch(keys, this.first === undefined);
    this.first ??= fetched;
    await Promise.all([this.first, fetched]);
  }

  async close(): Promise<void> {
    await Promise.all([...this.searchers].map((searcher) => searcher.close()));
  }

  private async fetchBatch(keys: readonly Key[], isFirst: boolean): Promise<void> {
    const unrefreshed = await this.unrefreshed(keys);
    const searcher = new TableSearcher(this.table, this.context, unrefreshed && sameCopies);
    const pageSize = this.delivery.pageSize(this.context.pageSize);
    this.searchers.add(searcher);
    try {
      const { pager, documents } = await this.withLayout(async (layout) => {
        const query = allOf([this.queryFor(keys, isFirst, layout), not(unrefreshed?.outdated ?? nothing)]);
        const pager = new Pager(searcher, this.delivery.search(layout, { query, sort: [], tieBreaker: '_doc' }));
        return { pager, documents: (await pager.next(pageSize)).documents };
      });
      const deliver = (page: readonly Document[]): number => this.delivery.deliver(this.unseen(page));
      deliver(unrefreshed ? [...unrefreshed.documents, ...documents] : documents);
      while (!pager.done) deliver((await pager.next(pageSize)).documents);
    } finally {
      await searcher.close();
      this.searchers.delete(searcher);
    }
  }

  /** For a consistent read by `_id`. One for a write has refreshed the index. */
  private async unrefreshed(keys: readonly Key[]): Promise<Unrefreshed | undefined> {
    const { table, request, context } = this;
    if (!context.consistentRead || request.versioned) return undefined;
    const at = request.keyFields.findIndex((field) => isId(field, table));
    const named = at >= 0 ? keys.map((key) => key[at] as Value) : idsIn(request.filter, table);
    if (!named) return undefined;
    const reader = new RealtimeReader(table, context);
    const { found, layout } = await this.withLayout(async (layout) => ({
      layout,
      found: await reader.findUnrefreshed([...new Set(named)].filter(isPossibleId)),
    }));
    const { decoder } = this.delivery.search(layout, { query: everything, sort: [], tieBreaker: '_doc' });
    return reader.catchUp(found, decoder([]));
  }

  private queryFor(keys: readonly Key[], isFirst: boolean, layout: Layout): Query {
    const { keyFields, filter } = this.request;
    const conditionOn = (field: Field, values: readonly Value[]): Condition | undefined => {
      const condition = conditionFor(among(field, values), this.table, layout);
      return typeof condition === 'string' ? undefined : condition;
    };
    const matching = (at: number, some: readonly Key[]): Query =>
      conditionOn(
        keyFields[at] as Field,
        some.map((key) => key[at] as Value),
      )?.superset ?? everything;

    // Keys that differ only in their last field share one clause.
    const groups = new Map<string, Key[]>();
    for (const key of keys) {
      const prefix = key.length === 1 ? '' : JSON.stringify(key.slice(0, -1));
      const group = groups.get(prefix) ?? [];
      groups.set(prefix, group);
      group.push(key);
    }
    const last = keyFields.length - 1;
    const found = anyOf(
      [...groups.values()].map((group) =>
        allOf(keyFields.map((_, at) => matching(at, at < last ? group.slice(0, 1) : group))),
      ),
    );

    const conditions = keyFields.flatMap((field) => conditionOn(field, []) ?? []);
    const unfindable = conditions.length === 0 ? everything : anyOf(conditions.map(({ unindexed }) => unindexed));
    const { superset } = filterFor(filter, this.table, layout);
    return allOf([superset, ...(isFirst ? [anyOf([found, unfindable])] : [found, not(unfindable)])]);
  }

  private unseen(documents: readonly Document[]): readonly Document[] {
    const { delivered } = this;
    if (!delivered) return documents;
    return documents.filter(({ hit }) => delivered.size < delivered.add(identityOf(hit)).size);
  }
}
