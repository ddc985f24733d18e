import type { Field, Predicate } from '../../catalog/predicate.js';
import type { ScanRequest, Sink } from '../../catalog/read.js';
import { rewritten } from '../../catalog/rewrite.js';
import type { Source } from '../../catalog/source.js';
import type { KeyTuple, Table, Value } from '../../catalog/table.js';
import { errorOf, isMarked, misfitIn } from '../../catalog/values/marked.js';
import { isFirstSight } from '../fetch/first-sight.js';
import { asValue, leavesNoRecord } from './differences.js';
import type { TableDifferences } from './pending.js';

/** Read your own writes: a transaction sees the store's records that it has not changed, and its own rows. */

const reason = 'the transaction has changed rows of this table';

/** Where each column of the primary key is among the fields, if all are there, in types whose equal values have one spelling. */
function keyPlaces({ columns, primaryKey }: Table, fields: readonly Field[]): number[] | undefined {
  const places = primaryKey.map((name) => {
    const own = columns.find((column) => column.name === name)?.type;
    if (own === 'real' || own === 'double precision') return -1;
    return fields.findIndex(({ column, path, type }) => column === name && path.length === 0 && type === own);
  });
  return places.includes(-1) ? undefined : places;
}

/** The only keys that can pass the filter, if it names no more than `most`. */
function keysIn(filter: readonly Predicate[], table: Table, most: number): KeyTuple[] | undefined {
  const lists = filter.flatMap((predicate) => (predicate.kind === 'in' && !predicate.negated ? [predicate] : []));
  const fields = lists.map(({ field }) => field);
  const choices = keyPlaces(table, fields)?.map((place) => lists[place]?.values ?? []);
  if (!choices || choices.reduce((product, { length }) => product * length, 1) > most) return undefined;
  return choices.reduce<KeyTuple[]>(
    (keys, values) => keys.flatMap((key) => values.map((value) => [...key, value])),
    [[]],
  );
}

/** The source without the records that the transaction has changed. */
function untouched(source: Source, differences: TableDifferences): Source {
  const { primaryKey } = source.table;
  // Stored rows are recognised by their key, which is put in front.
  const withKey = (columns: readonly string[]): string[] => [...new Set([...primaryKey, ...columns])];
  return rewritten(source, {
    request: (request) => ({ ...request, columns: withKey(request.columns), order: [], rowsPerKey: undefined }),
    verdict: (verdict) => (verdict.trust === 'exact' ? { trust: 'superset', reason } : verdict),
    sink(sink, { columns, versioned }) {
      const stored = withKey(columns);
      const places = [...columns.map((name) => stored.indexOf(name)), ...(versioned ? [stored.length] : [])];
      return ({ rows, ids }) => {
        const kept = rows.map((row) => !differences.has(JSON.stringify(row.slice(0, primaryKey.length))));
        sink({
          rows: rows.filter((_, at) => kept[at]).map((row) => places.map((place) => row[place] ?? null)),
          ids: ids?.filter((_, at) => kept[at]),
        });
      };
    },
  });
}

/**
 * Returns a function that delivers the transaction's own rows, each once: those of the keys, or without keys all, to
 * which Postgres applies the conditions. Without keys, a transaction of many small statements would take quadratic time.
 */
function ownRows(
  differences: TableDifferences,
  request: ScanRequest,
  sink: Sink,
): (keys?: readonly KeyTuple[]) => void {
  const { columns, versioned, identify, marksMisfits } = request;
  const given = new Set<string>();
  let hasGivenAll = false;
  return (keys) => {
    if (hasGivenAll) return;
    hasGivenAll = keys === undefined;
    const living = (keys?.map((key) => JSON.stringify(key)) ?? [...differences.keys()]).flatMap((key) => {
      const difference = differences.get(key);
      const isDue = difference && !leavesNoRecord(difference.change) && isFirstSight(given, key);
      return isDue ? [[key, difference] as const] : [];
    });
    const rows = living.map(([, { after, change }]) => [
      ...columns.map((name) => asValue(after.get(name))),
      ...(versioned ? [change.version ?? ''] : []),
    ]);
    // A record that the transaction has changed may still hold a misfit.
    const misfit = marksMisfits ? undefined : rows.flat().find(isMarked);
    if (misfit) throw errorOf(misfitIn(misfit));
    sink({ rows, ids: identify ? living.map(([key]) => `own ${key}`) : undefined });
  };
}

export function withOwnWrites(source: Source, differences: TableDifferences): Source {
  const stored = untouched(source, differences);
  const { table, lookups } = stored;
  return {
    ...stored,
    read(plan, context, sink) {
      let delivered = 0;
      const counting: Sink = (page) => {
        delivered += page.rows.length;
        sink(page);
      };
      const deliverOwn = ownRows(differences, plan.request, counting);
      const reader = stored.read(plan, context, counting);
      return {
        close: () => reader.close(),
        async advance(rows) {
          const wanted = delivered + rows;
          deliverOwn(keysIn(plan.request.filter, table, differences.size));
          let more = true;
          while (more && delivered < wanted) more = await reader.advance(wanted - delivered);
          return more;
        },
      };
    },
    lookups: lookups && {
      ...lookups,
      open(plan, context, sink) {
        const deliverOwn = ownRows(differences, plan.request, sink);
        const places = keyPlaces(table, plan.request.keyFields);
        const lookup = lookups.open(plan, context, sink);
        return {
          close: () => lookup.close(),
          async fetch(keys) {
            await lookup.fetch(keys);
            deliverOwn(places && keys.map((key) => places.map((place) => key[place] as Value)));
          },
        };
      },
    },
  };
}
