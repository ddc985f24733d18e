import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { LookupPlan, LookupRequest } from '../../../catalog/read.js';
import type { ScalarType, Value } from '../../../catalog/table.js';
import { canEvaluate } from '../../../catalog/values/evaluate.js';
import type { Index } from '../model/layout.js';
import type { TableModel } from '../model/table.js';
import { type Box, boxesOf, keyForm, overlap, type Slot, slotOf } from './boxes.js';
import { keysPerBatch } from './estimate.js';
import { coverageOf, isGet, type KeyRange } from './key-ranges.js';
import { type Direction, directionOf, pinnedColumns } from './order.js';
import { estimateRanges, maxParallelRequests } from './plan-read.js';
import { describeRoute, type Route, routeOf, usableIndexes } from './route.js';
import { Refusal } from './stored-form.js';

export interface LookupStrategy {
  readonly plan: Omit<LookupPlan, 'request' | 'split'>;
  readonly route: Route;
  /** The positions of the key fields that narrow the read. The others are left to Postgres. */
  readonly used: readonly number[];
  /** For keys that hold the used fields only. */
  rangesOf(keys: readonly (readonly Value[])[]): readonly KeyRange[] | undefined;
  /** Which way to read one key's range so that its first `rowsPerKey` rows are enough, if either does. */
  directionOf(range: KeyRange): Direction | undefined;
}

interface KeySlot {
  readonly field: Field;
  readonly slot: Slot;
  readonly position: number;
}

/** A fetch of queries is one wave of requests. These take half of the sockets. */
const fetchesOfQueries = 8;

/** Of all ways to fetch that many keys, the cheapest. */
export function planLookup(
  model: TableModel,
  request: LookupRequest,
  keys: number,
  consistentRead: boolean,
): LookupStrategy | undefined {
  const effort = ({ plan }: LookupStrategy): number => plan.records + plan.requests;
  return usableIndexes(model, consistentRead)
    .flatMap((index) => strategyOn(model, index, request, keys) ?? [])
    .sort((a, b) => effort(a) - effort(b))[0];
}

function strategyOn(
  model: TableModel,
  index: Index,
  request: LookupRequest,
  count: number,
): LookupStrategy | undefined {
  const boxes = boxesOf(model, index, { kind: 'and', operands: request.filter });
  const candidates = request.keyFields.flatMap((field, position) => {
    const slot = slotOf(model, index, field);
    return slot ? [{ field, slot, position }] : [];
  });
  // A made-up key shows what the real ones will need. It overrides the filter, which it need not pass.
  const trial = (slots: readonly KeySlot[]): readonly KeyRange[] | undefined => {
    const key = slots.flatMap((each) => [...boxOf(each, examples[each.field.type] ?? '1')]);
    return coverageOf(
      model,
      index,
      boxes.map((box) => new Map([...box, ...key])),
    )?.ranges;
  };
  const typical = trial(candidates);
  if (!typical || (typical.length === 0 && boxes.length > 0)) return undefined;
  const used = candidates.filter((candidate) => {
    const without = trial(candidates.filter(({ slot }) => slot.id !== candidate.slot.id));
    return typical.length === 0 || JSON.stringify(without) !== JSON.stringify(typical);
  });
  if (!used.some((each) => pins(each))) return undefined;

  const keyColumns = used.map(({ field }) => field.column);
  const route = routeOf(model, index, { ...request, columns: [...request.columns, ...keyColumns] }, true);
  const pinned = [...pinnedColumns(request.filter), ...keyColumns];
  const canStop =
    request.rowsPerKey !== undefined && used.length === request.keyFields.length && request.filter.every(canEvaluate);
  const direction = (range: KeyRange): Direction | undefined =>
    canStop && !isGet(index, range) ? directionOf(model, index, range, request.order, pinned) : undefined;

  const rowsEach = (typical.every(direction) ? request.rowsPerKey : undefined) ?? Infinity;
  const gets = typical.every((range) => isGet(index, range));
  const plan = {
    ...estimateRanges(model, route, request, typical, { count, rowsEach }),
    path: describeRoute(route, typical, true),
    verdicts: route.verdicts,
    batchSize: gets ? keysPerBatch : maxParallelRequests,
    concurrency: gets ? maxParallelRequests : fetchesOfQueries,
  };
  const boxesOfKey = (key: readonly Value[]): readonly Box[] =>
    used.reduce((left, each, at) => {
      const right = boxOf(each, key[at] as Value);
      return left.flatMap((box) => overlap(box, right) ?? []);
    }, boxes);
  return {
    plan,
    route,
    used: used.map(({ position }) => position),
    rangesOf: (keys) => coverageOf(model, index, keys.flatMap(boxesOfKey))?.ranges,
    directionOf: direction,
  };
}

const examples: Partial<Record<ScalarType, Value>> = {
  bytea: '\\x01',
  timestamptz: '2000-01-01T00:00:00.000000Z',
  date: '2000-01-01',
  uuid: '00000000-0000-4000-a000-000000000000',
};

function equals(field: Field, value: Value): Extract<Predicate, { kind: 'in' }> {
  return { kind: 'in', field, values: [value], negated: false };
}

/** Whether a value of the field says more of the stored key than that it exists. */
function pins({ field, slot }: KeySlot): boolean {
  return !(keyForm(equals(field, examples[field.type] ?? '1'), slot) instanceof Refusal);
}

function boxOf({ field, slot }: KeySlot, value: Value): Box {
  const form = keyForm(equals(field, value), slot);
  return new Map([[slot.id, { type: slot.type, spans: form instanceof Refusal ? [{}] : form }]]);
}
