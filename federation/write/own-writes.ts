import type { Field, Predicate } from '../../catalog/predicate.js';
import type { Access, Page, ReadRequest, Sink, Source } from '../../catalog/source.js';
import type { Table, Value } from '../../catalog/table.js';
import { errorOf, isMarked, misfitIn } from '../../catalog/values/marked.js';
import { isFirstSight } from '../fetch/first-sight.js';
import { asValue, leavesNoRecord } from './differences.js';
import type { TableDifferences } from './pending.js';

/** A table as a transaction sees it: the store's records, but for those that it has changed, and then its own. */

const reason = 'the transaction has changed rows of this table';

function inexact<T extends Access>(access: T): T {
  return {
    ...access,
    verdicts: access.verdicts.map((verdict) => (verdict.trust === 'exact' ? { trust: 'superset', reason } : verdict)),
  };
}

type Key = readonly Value[];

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
function keysIn(filter: readonly Predicate[], table: Table, most: number): Key[] | undefined {
  const lists = filter.flatMap((predicate) => (predicate.kind === 'in' && !predicate.negated ? [predicate] : []));
  const fields = lists.map(({ field }) => field);
  const choices = keyPlaces(table, fields)?.map((place) => lists[place]?.values ?? []);
  if (!choices || choices.reduce((product, { length }) => product * length, 1) > most) return undefined;
  return choices.reduce<Key[]>((keys, values) => keys.flatMap((key) => values.map((value) => [...key, value])), [[]]);
}

class Overlay {
  delivered = 0;
  private ownAreDue = true;
  private readonly given = new Set<string>();

  constructor(
    private readonly differences: TableDifferences,
    private readonly primaryKey: readonly string[],
    private readonly request: ReadRequest,
    private readonly sink: Sink,
  ) {}

  /** With the key in front, by which stored rows are recognised. Their order no longer holds. */
  storedRequest<T extends ReadRequest>(request: T): T {
    const others = request.columns.filter((name) => !this.primaryKey.includes(name));
    return { ...request, columns: [...this.primaryKey, ...others], order: [], rowsPerKey: undefined };
  }

  readonly takeStored = ({ rows, ids }: Page): void => {
    const { columns, versioned } = this.request;
    const stored = this.storedRequest(this.request).columns;
    const places = [...columns.map((name) => stored.indexOf(name)), ...(versioned ? [stored.length] : [])];
    const kept = rows.map((row) => !this.differences.has(JSON.stringify(row.slice(0, this.primaryKey.length))));
    const untouched = rows.filter((_, index) => kept[index]).map((row) => places.map((place) => row[place] ?? null));
    this.deliver({ rows: untouched, ids: ids?.filter((_, index) => kept[index]) });
  };

  /**
   * Each once, and all unless keys are given: Postgres applies the conditions. Without keys, a transaction of many small
   * statements would take quadratic time.
   */
  deliverOwn(keys: readonly Key[] | undefined): void {
    if (!this.ownAreDue) return;
    this.ownAreDue = keys !== undefined;
    const { columns, versioned, identify } = this.request;
    const living = (keys?.map((key) => JSON.stringify(key)) ?? [...this.differences.keys()]).flatMap((key) => {
      const difference = this.differences.get(key);
      const isDue = difference && !leavesNoRecord(difference.change) && isFirstSight(this.given, key);
      return isDue ? [[key, difference] as const] : [];
    });
    const rows = living.map(([, { after, change }]) => [
      ...columns.map((name) => asValue(after.get(name))),
      ...(versioned ? [change.version ?? ''] : []),
    ]);
    // A record that the transaction has changed may still hold a misfit.
    const misfit = this.request.marksMisfits ? undefined : rows.flat().find(isMarked);
    if (misfit) throw errorOf(misfitIn(misfit));
    this.deliver({ rows, ids: identify ? living.map(([key]) => `own ${key}`) : undefined });
  }

  private deliver(page: Page): void {
    this.delivered += page.rows.length;
    this.sink(page);
  }
}

export function withOwnWrites(source: Source, differences: TableDifferences): Source {
  const overlayFor = (request: ReadRequest, sink: Sink): Overlay =>
    new Overlay(differences, source.table.primaryKey, request, sink);
  const unordered = <T extends ReadRequest>(request: T): T => overlayFor(request, () => {}).storedRequest(request);
  return {
    table: source.table,
    writer: source.writer,
    planRead: (request, consistentRead) => ({
      ...inexact(source.planRead(unordered(request), consistentRead)),
      ordered: false,
    }),
    planLookup(request, keys, consistentRead) {
      const plan = source.planLookup(unordered(request), keys, consistentRead);
      return plan && inexact(plan);
    },
    planSummary: () => undefined,
    summarize: async () => false,

    read(request, context, sink) {
      const overlay = overlayFor(request, sink);
      const reader = source.read(overlay.storedRequest(request), context, overlay.takeStored);
      return {
        close: () => reader.close(),
        async advance(rows) {
          const wanted = overlay.delivered + rows;
          overlay.deliverOwn(keysIn(request.filter, source.table, differences.size));
          let more = true;
          while (more && overlay.delivered < wanted) more = await reader.advance(wanted - overlay.delivered);
          return more;
        },
      };
    },

    lookUp(request, context, sink) {
      const overlay = overlayFor(request, sink);
      const places = keyPlaces(source.table, request.keyFields);
      const lookup = source.lookUp(overlay.storedRequest(request), context, overlay.takeStored);
      return {
        close: () => lookup.close(),
        async fetch(keys) {
          await lookup.fetch(keys);
          overlay.deliverOwn(places && keys.map((key) => places.map((place) => key[place] as Value)));
        },
      };
    },
  };
}
