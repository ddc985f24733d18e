// The work of a read as plain data: how an index is accessed, and the gets, queries and scan segments that it takes.

import type { Verdict } from '../../../catalog/predicate.js';
import type { ScanRequest, Slice } from '../../../catalog/read.js';
import { canEvaluate, fieldsOf } from '../../../catalog/values/evaluate.js';
import { all, attributesIn, type DynamoCondition, fitsLimits, isConstant } from '../model/expression.js';
import type { Item } from '../model/item.js';
import { hasKey, holds, isTrusted, keyFrom, type TableIndex } from '../model/layout.js';
import { inBatches } from '../model/limits.js';
import { recheckedColumns } from '../model/matcher.js';
import { type RecentWrites, recentWritesTo } from '../model/recent-writes.js';
import { attributesFor, type DynamoModel } from '../model/table.js';
import { entityFilters, filterOf, tooLong } from './filter.js';
import { isGet, type KeyCondition } from './key-conditions.js';
import { narrows } from './tuple-domain.js';

export type Direction = 'forward' | 'backward';

/** How items are fetched from one index, whichever of its keys are read. */
export interface IndexAccess {
  readonly index: TableIndex;
  readonly filter: DynamoCondition;
  /** What to project. Undefined means whole items. */
  readonly attributes: ReadonlySet<string> | undefined;
  /** Whether the index lacks some attributes, so that its items are then fetched from the table. */
  readonly thenTable: boolean;
  /** The writes that the index, or a replica of the table, may not have yet. */
  readonly recentWrites: RecentWrites | undefined;
  /** Set if only the number of the items is wanted. */
  readonly counts?: boolean;
  /**
   * How one reader combines several splits. `sequence` gives the same order each time, as paging by OFFSET needs.
   * `spellings` says that they are one key condition, under each spelling of its key.
   */
  readonly merge?: 'sequence' | 'spellings' | undefined;
  /** How many items all the splits of a read by key are expected to hold. */
  readonly records?: number;
  /** The indexes whose audit a scan of the table ends, if it reads all segments to their end. */
  readonly audited?: readonly TableIndex[];
  /** The one of them that would have spared the scan. */
  readonly awaited?: TableIndex | undefined;
}

export type Split = { readonly access: IndexAccess } & (
  | { readonly operation: 'GetItem' | 'BatchGetItem'; readonly keys: readonly Item[] }
  | { readonly operation: 'Query'; readonly condition: KeyCondition; readonly direction: Direction }
  | { readonly operation: 'Scan'; readonly segments: readonly Slice[] }
);

export function usableIndexes({ layout }: DynamoModel, consistentRead: boolean): TableIndex[] {
  return [layout.primary, ...layout.secondary.filter((index) => isTrusted(index) && !(index.global && consistentRead))];
}

/** Also says how far each predicate of the filter is applied. */
export function accessTo(
  model: DynamoModel,
  index: TableIndex,
  request: ScanRequest,
  byKey: boolean,
): { access: IndexAccess; verdicts: Verdict[] } {
  // The version of an item is the whole item.
  const attributes = request.versioned
    ? undefined
    : attributesFor(model, [...request.columns, ...recheckedColumns(request.filter)], index);
  const thenTable = attributes ? [...attributes].some((name) => !holds(index, name)) : index.projected !== undefined;
  const canSend = (condition: DynamoCondition): boolean => isSendable(index, byKey, condition);

  let filter = all(...entityFilters(model).filter(canSend));
  const verdicts = request.filter.map((predicate): Verdict => {
    const { condition, obstacle } = filterOf(model, index, predicate);
    const sendable = canSend(condition) && !isConstant(condition);
    const fits = !sendable || fitsLimits(all(filter, condition));
    if (sendable && fits) filter = all(filter, condition);

    const narrowsKeys = byKey && narrows(model, index, predicate);
    const hasForm = narrowsKeys || (fits && !(obstacle && isConstant(condition)));
    if (!hasForm) return { trust: 'local', reason: obstacle ?? tooLong };
    if (canEvaluate(predicate)) return { trust: 'exact' };
    if (!narrowsKeys && !sendable) return { trust: 'local', reason: 'this way of reading cannot filter on it' };
    const nested = fieldsOf(predicate).some(({ path }) => path.length > 0);
    return {
      trust: 'superset',
      reason: obstacle ?? `Postgres judges ${nested ? 'values of other types' : 'the rest'}`,
    };
  });
  return { access: { index, filter, attributes, thenTable, recentWrites: recentWritesTo(model.layout) }, verdicts };
}

/** An attribute that an index lacks reads as missing, and a Query may not filter on the keys it goes by. */
export function isSendable(index: TableIndex, byKey: boolean, condition: DynamoCondition): boolean {
  return attributesIn(condition).every((name) => holds(index, name) && !(byKey && hasKey(index, name)));
}

/** Whether the pages of the index need correcting for recent writes, whose items are then fetched from the table. */
export function mayLag({ index, recentWrites }: IndexAccess): boolean {
  return index.global && recentWrites !== undefined;
}

export function splitsByKey(
  access: IndexAccess,
  conditions: readonly KeyCondition[],
  direction: Direction = 'forward',
): Split[] {
  const { index } = access;
  const keys = conditions.filter((each) => isGet(index, each)).map(({ equal }) => keyFrom(equal, index.keys));
  const operation = keys.length === 1 ? 'GetItem' : 'BatchGetItem';
  const queries = conditions.filter((each) => !isGet(index, each));
  return [
    ...inBatches(keys).map((batch): Split => ({ access, operation, keys: batch })),
    ...queries.map((condition): Split => ({ access, operation: 'Query', condition, direction })),
  ];
}

/** A lagging index is scanned as one split, since only DynamoDB knows the segment of an item that was just written. */
export function splitsOfScan(access: IndexAccess, segments: readonly Slice[]): Split[] {
  const groups = mayLag(access) ? [segments] : segments.map((segment) => [segment]);
  return groups.map((group) => ({ access, operation: 'Scan', segments: group }));
}

/** The access path as EXPLAIN shows it. */
export function describeAccess(
  access: IndexAccess,
  conditions: readonly KeyCondition[] | undefined,
  many: boolean,
): string {
  const { index, thenTable } = access;
  if (conditions?.length === 0) return 'Nothing (no key can match)';
  if (conditions?.every((each) => isGet(index, each))) return many ? 'BatchGetItem' : 'GetItem';
  const where = index.name === undefined ? '' : ` on index ${index.name}`;
  const sequel = thenTable || mayLag(access) ? `, then BatchGetItem${thenTable ? '' : ' of items just written'}` : '';
  return `${conditions ? 'Query' : 'Scan'}${where}${sequel}`;
}
