// Plans the lookups of a bind join, and makes the splits for each batch of keys.

import type { Field } from '../../../catalog/predicate.js';
import type { LookupPlan, LookupRequest } from '../../../catalog/read.js';
import type { ScalarType, Value } from '../../../catalog/table.js';
import { canEvaluate } from '../../../catalog/values/evaluate.js';
import type { TableIndex } from '../model/layout.js';
import { keysPerBatch, maxParallelRequests } from '../model/limits.js';
import type { DynamoModel } from '../model/table.js';
import { estimateByKey } from './estimate.js';
import { type Coverage, coverageOf, isGet } from './key-conditions.js';
import { directionOf, pinnedColumns } from './order.js';
import { anyValue, type Span } from './spans.js';
import { accessTo, describeAccess, type IndexAccess, type Split, usableIndexes } from './splits.js';
import { domainOf, domainsOf, type KeyField, keyFieldOf, keyForm, overlap, type TupleDomain } from './tuple-domain.js';

export interface LookupSplit {
  readonly access: IndexAccess;
  /** What the filter says of the keys. */
  readonly domains: readonly TupleDomain[];
  /** The key fields that narrow the read. The others are left to Postgres. */
  readonly bound: readonly BoundField[];
  /** Set if only the first `rowsPerKey` rows of each key need be read: the columns that are alike in those rows. */
  readonly pinned: readonly string[] | undefined;
}

interface BoundField extends KeyField {
  readonly field: Field;
  /** Among the request's key fields. */
  readonly position: number;
}

/** A fetch of queries is one wave of requests. So many take half of the sockets. */
const fetchesOfQueries = 8;

const examples: Partial<Record<ScalarType, Value>> = {
  bytea: '\\x01',
  timestamptz: '2000-01-01T00:00:00.000000Z',
  date: '2000-01-01',
  uuid: '00000000-0000-4000-a000-000000000000',
};

/** Of all ways to fetch that many keys, the cheapest. */
export function planLookup(
  model: DynamoModel,
  request: LookupRequest,
  keys: number,
  consistentRead: boolean,
): LookupPlan<LookupSplit> | undefined {
  return usableIndexes(model, consistentRead)
    .flatMap((index) => planOn(model, index, request, keys) ?? [])
    .sort((a, b) => a.records + a.requests - (b.records + b.requests))[0];
}

function planOn(
  model: DynamoModel,
  index: TableIndex,
  request: LookupRequest,
  count: number,
): LookupPlan<LookupSplit> | undefined {
  const domains = domainsOf(model, index, request.filter);
  const candidates = request.keyFields.flatMap((field, position) => {
    const keyField = keyFieldOf(model, index, field);
    return keyField ? [{ ...keyField, field, position }] : [];
  });
  // A made-up key shows what the real ones will need. It overrides the filter, which it need not pass.
  const trial = (fields: readonly BoundField[]): Coverage['conditions'] => {
    const key = fields.flatMap((each) => [...domainOf(each, spansOf(each) ?? anyValue)]);
    const overridden = domains.map((domain) => new Map([...domain, ...key]));
    return coverageOf(model, index, overridden)?.conditions;
  };
  const typical = trial(candidates);
  if (!typical || (typical.length === 0 && domains.length > 0)) return undefined;
  const bound = candidates.filter((candidate) => {
    const without = trial(candidates.filter(({ id }) => id !== candidate.id));
    return typical.length === 0 || JSON.stringify(without) !== JSON.stringify(typical);
  });
  if (!bound.some((each) => spansOf(each))) return undefined;

  const keyColumns = bound.map(({ field }) => field.column);
  const columns = [...request.columns, ...keyColumns];
  const { access, verdicts } = accessTo(model, index, { ...request, columns }, true);
  const canStop =
    request.rowsPerKey !== undefined && bound.length === request.keyFields.length && request.filter.every(canEvaluate);
  const pinned = canStop ? [...pinnedColumns(request.filter), ...keyColumns] : undefined;
  const split = { access, domains, bound, pinned };
  const rowsEach = (orderedSplits(model, { request, split }, typical) && request.rowsPerKey) ?? Infinity;
  const gets = typical.every((each) => isGet(index, each));
  return {
    ...estimateByKey(model, access, request, typical, { count, rowsEach }),
    request,
    split,
    path: describeAccess(access, typical, true),
    verdicts,
    batchSize: gets ? keysPerBatch : maxParallelRequests,
    concurrency: gets ? maxParallelRequests : fetchesOfQueries,
  };
}

/** The key conditions for keys that hold a value for each bound field. Undefined if they take a scan. */
export function conditionsFor(
  model: DynamoModel,
  { access, domains, bound }: LookupSplit,
  keys: readonly (readonly Value[])[],
): Coverage['conditions'] {
  const domainsOfKey = (key: readonly Value[]): readonly TupleDomain[] =>
    bound.reduce((left, each, at) => {
      const right = domainOf(each, spansOf(each, key[at]) ?? anyValue);
      return left.flatMap((domain) => overlap(domain, right) ?? []);
    }, domains);
  return coverageOf(model, access.index, keys.flatMap(domainsOfKey))?.conditions;
}

/** The queries for one key, if the first `rowsPerKey` rows of each are enough. */
export function orderedSplits(
  model: DynamoModel,
  { request, split: { access, pinned } }: Pick<LookupPlan<LookupSplit>, 'request' | 'split'>,
  conditions: Coverage['conditions'],
): Split[] | undefined {
  if (!pinned || !conditions) return undefined;
  const splits = conditions.map((condition): Split | undefined => {
    const direction =
      !isGet(access.index, condition) && directionOf(model, access.index, condition, request.order, pinned);
    return direction ? { access, operation: 'Query', condition, direction } : undefined;
  });
  return splits.every((each) => each !== undefined) ? splits : undefined;
}

/** The stored keys that can give the field this value, or by default a made-up one. Undefined if any can. */
function spansOf(bound: BoundField, value = examples[bound.field.type] ?? '1'): readonly Span[] | undefined {
  return keyForm({ kind: 'in', field: bound.field, values: [value], negated: false }, bound);
}
