// Carries out the plans of scans, counts and lookups. DynamoDB holds nothing for a read, so there is nothing to close.

import type { Field } from '../../../catalog/predicate.js';
import type {
  AggregatePlan,
  Lookup,
  LookupPlan,
  Page,
  ReadContext,
  Reader,
  ScanPlan,
  Sink,
} from '../../../catalog/read.js';
import type { Row, Value } from '../../../catalog/table.js';
import { equalityKey } from '../../../catalog/values/compare.js';
import { inParallel } from '../client/in-parallel.js';
import { rowDecoder } from '../model/decode.js';
import type { Parts } from '../model/entity.js';
import type { Item } from '../model/item.js';
import { recentWritesTo } from '../model/recent-writes.js';
import { conditionsFor, type LookupSplit, orderedSplits } from '../plan/lookup.js';
import { type IndexAccess, type Split, splitsByKey, splitsOfScan } from '../plan/splits.js';
import { auditing, auditingAlongside } from './audit.js';
import { CheckedRequests } from './checked-requests.js';
import { CursorReader, spellingsReader } from './cursor-reader.js';
import { type Batch, cursorsOver } from './cursors.js';
import { type OpenTable, pageMaker, requireCurrent } from './rows.js';

/** Below this many items, one more scan segment costs more in requests than it saves in time. */
const itemsPerSegment = 250;

export function readSplits(
  table: OpenTable,
  { request, splits }: ScanPlan<Split>,
  context: ReadContext,
  sink: Sink,
): Reader {
  const { model } = table;
  const { attributes, merge, records, audited, awaited }: Partial<IndexAccess> = splits[0]?.access ?? {};
  const pageOf = pageMaker(table, request, attributes);
  const segments = splits.flatMap((split) => (split.operation === 'Scan' ? split.segments : []));
  const isPartial = !request.slice && segments.some(({ count }) => count > segments.length);
  const requests = new CheckedRequests(table, context, isPartial);

  let cursors = cursorsOver(requests, splits);
  if (audited && !isPartial) cursors = auditing(model, cursors, audited);
  if (awaited && request.expectedRows !== undefined) cursors = auditingAlongside(model, cursors, awaited, requests);
  const options = {
    pageOf: ({ items }: Batch) => pageOf(items),
    sink,
    pageSize: context.pageSize,
    inSequence: merge === 'sequence',
    itemsPerCursor: records === undefined ? itemsPerSegment : Math.max(1, records / cursors.length),
  };
  const reader = merge === 'spellings' ? spellingsReader(cursors, options) : new CursorReader(cursors, options);
  return {
    async advance(rows) {
      const more = await requests.checked(() => reader.advance(rows));
      if (!more) requests.finish();
      return more;
    },
    async close() {},
  };
}

export async function readCount(
  table: OpenTable,
  { request, split: splits }: AggregatePlan<Split[]>,
  context: ReadContext,
  sink: Sink,
): Promise<boolean> {
  requireCurrent(table);
  // A write since the count was planned may be missing from the index.
  if (splits[0]?.access.index.global && recentWritesTo(table.model.layout)) return false;
  let count = 0;
  const pageOf = (batch: Batch): Page => {
    count += batch.count;
    return { rows: [] };
  };
  const requests = new CheckedRequests(table, context);
  const reader = new CursorReader(cursorsOver(requests, splits), { pageOf, sink, pageSize: context.pageSize });
  await requests.checked(() => reader.advance(Infinity));
  sink({ rows: [request.measures.map(() => String(count))] });
  return true;
}

export function openLookup(table: OpenTable, plan: LookupPlan<LookupSplit>, context: ReadContext, sink: Sink): Lookup {
  const { model } = table;
  const { request, split } = plan;
  const { access, bound } = split;
  const pageOf = pageMaker(table, request, access.attributes);
  const requests = new CheckedRequests(table, context);
  const fields = bound.map(({ field }) => field);
  const keyColumns = fields.map(({ column }) => column);
  const decodeKey = rowDecoder(model, keyColumns);
  // Keys that differ only in fields which the index cannot use come to the same items.
  const fetched = bound.length < request.keyFields.length ? new Set<string>() : undefined;
  const isNew = (key: Row): boolean => !fetched || fetched.size < fetched.add(joinKeyOf(fields, key)).size;

  const read =
    (keys: readonly Row[], splits: readonly Split[], rows = Infinity) =>
    (): Promise<boolean> => {
      // A key condition can take in the items of other keys, which are for their own fetch to deliver.
      const wanted = new Set(keys.map((key) => joinKeyOf(fields, key)));
      const keeps = (item: Item, parts: Parts): boolean => wanted.has(joinKeyOf(fields, decodeKey(item, parts)));
      const options = { pageOf: ({ items }: Batch) => pageOf(items, keeps), sink, pageSize: context.pageSize };
      return new CursorReader(cursorsOver(requests, splits), options).advance(rows);
    };

  const fetch: Lookup['fetch'] = async (given) => {
    const whole: Value[][] = [];
    const reads: (() => Promise<boolean>)[] = [];
    for (const key of given.map((each) => bound.map(({ position }) => each[position] as Value)).filter(isNew)) {
      const ordered = split.pinned && orderedSplits(model, plan, conditionsFor(model, split, [key]));
      if (ordered) reads.push(...ordered.map((each) => read([key], [each], request.rowsPerKey)));
      else whole.push(key);
    }
    const conditions = conditionsFor(model, split, whole);
    reads.push(
      read(whole, conditions ? splitsByKey(access, conditions) : splitsOfScan(access, [{ index: 0, count: 1 }])),
    );
    await inParallel(reads, (start) => start());
  };
  return { fetch: (keys) => requests.checked(() => fetch(keys)), async close() {} };
}

/** The same text for all keys that Postgres holds equal. */
export function joinKeyOf(fields: readonly Field[], key: Row): string {
  return JSON.stringify(fields.map(({ type }, at) => key[at] && equalityKey(type, key[at])));
}
