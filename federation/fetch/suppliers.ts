import { SqlError } from '../../catalog/errors.js';
import type { Row, Value } from '../../catalog/table.js';
import { equalityKey } from '../../catalog/values/compare.js';
import { errorOf, isMarked, misfitIn } from '../../catalog/values/marked.js';
import type { FeedOffer } from '../engine/messages.js';
import { printedValues } from '../plan/constants.js';
import type { Supplier } from '../plan/fetch-plan.js';
import type { ValueType } from '../plan/types.js';

import type { Feed } from './feed.js';
import { type KeyedRead, mostKeys } from './keyed-read.js';

/** Carries keys to a lookup from wherever the plan says they are. */

export interface RunningSupplier {
  /** Takes rows as the supplying read delivers them. */
  take?(rows: readonly Row[]): void;
  /** Resolves when the keys of all rows so far are with the lookup. */
  drain(): Promise<void>;
}

export interface SupplierHost {
  readonly target: KeyedRead;
  readonly types: readonly ValueType[];
  /** The feeds of the supplying reads. */
  readonly feeds: readonly Feed[];
  /** Runs a plan over these feeds, or without them over the statement's. */
  select(plan: string, mostRows: number, feeds?: readonly FeedOffer[]): Promise<Row[]>;
  fail(error: unknown): void;
}

/** Classes of errors that a value can cause: data exceptions and cardinality violations. */
const valueErrors = /^2[12]/;
const rowsPerSelect = 20_000;

function* keysInColumns(
  rows: readonly Row[],
  columns: readonly number[],
  types: readonly ValueType[],
): Iterable<Value[]> {
  for (const row of rows) {
    const key = columns.map((column, index) => {
      const value = row[column] ?? null;
      if (isMarked(value)) throw errorOf(misfitIn(value));
      return value && equalityKey((types[index] as ValueType).type, value);
    });
    if (!key.includes(null)) yield key as Value[];
  }
}

async function addSelected(
  { target, types, select }: SupplierHost,
  plan: string,
  feeds?: readonly FeedOffer[],
): Promise<void> {
  if (target.gaveUp) return;
  const rows = await select(plan, mostKeys + 1, feeds).catch((error: unknown) => {
    // The statement itself may never evaluate the key for the row at fault.
    if (error instanceof SqlError && valueErrors.test(error.code)) return undefined;
    throw error;
  });
  if (!rows) return target.giveUp('its keys could not be worked out beforehand');
  if (rows.length > mostKeys) return target.giveUp(`there are over ${mostKeys} keys`);
  const keys: Value[][] = [];
  for (const row of rows) {
    const values = types.map((type, index) => printedValues(type, row[index] ?? null));
    if (values.includes(undefined)) return target.giveUp('a key has no counterpart in the store');
    // Only a key of one field comes as an array.
    for (const key of values.length === 1 ? (values[0] ?? []).map((value) => [value]) : [values.flat()]) {
      if (!key.includes(null)) keys.push(key as Value[]);
    }
  }
  target.add(keys);
}

function overRows(plan: string, host: SupplierHost): RunningSupplier {
  const feed = host.feeds[0] as Feed;
  const backlog: Row[] = [];
  let working: Promise<void> | undefined;
  const work = async (): Promise<void> => {
    while (backlog.length > 0) {
      const rows = backlog.splice(-rowsPerSelect);
      await addSelected(host, plan, [feed.offerOf(rows)]);
    }
    working = undefined;
  };
  return {
    take(rows) {
      if (rows.length === 0 || host.target.gaveUp) return;
      for (const row of rows) backlog.push(row);
      if (working) return;
      working = work();
      working.catch(host.fail);
    },
    drain: async () => working,
  };
}

function overFeeds(plan: string, host: SupplierHost): RunningSupplier {
  let done: { readonly sizes: string; readonly keys: Promise<void> } | undefined;
  return {
    drain() {
      const sizes = host.feeds.map(({ rows }) => rows).join();
      if (done?.sizes !== sizes) done = { sizes, keys: addSelected(host, plan) };
      return done.keys;
    },
  };
}

export function startSupplier(supplier: Supplier, host: SupplierHost): RunningSupplier {
  switch (supplier.kind) {
    case 'columns':
      return {
        take: (rows) => host.target.add(keysInColumns(rows, supplier.columns, host.types)),
        drain: async () => {},
      };
    case 'rows':
      return overRows(supplier.plan, host);
    case 'feeds':
      return overFeeds(supplier.plan, host);
  }
}
