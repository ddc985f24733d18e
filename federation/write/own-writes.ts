import type { Access, Page, ReadRequest, Sink, Source } from '../../catalog/source.js';
import { asValue } from './differences.js';
import type { TableDifferences } from './pending.js';

/** A table as a transaction sees it: the store's records, but for those that it has changed, and then its own. */

const reason = 'the transaction has changed rows of this table';

function inexact<T extends Access>(access: T): T {
  return {
    ...access,
    verdicts: access.verdicts.map((verdict) => (verdict.trust === 'exact' ? { trust: 'superset', reason } : verdict)),
  };
}

class Overlay {
  delivered = 0;
  private ownAreDue = true;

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

  /** All of them, once: Postgres applies the conditions. */
  deliverOwn(): void {
    if (!this.ownAreDue) return;
    this.ownAreDue = false;
    const { columns, versioned, identify } = this.request;
    const living = [...this.differences].filter(([, { change }]) => change.kind !== 'delete');
    const rows = living.map(([, { after, change }]) => [
      ...columns.map((name) => asValue(after.get(name))),
      ...(versioned ? [change.version ?? ''] : []),
    ]);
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
          overlay.deliverOwn();
          let more = true;
          while (more && overlay.delivered < wanted) more = await reader.advance(wanted - overlay.delivered);
          return more;
        },
      };
    },

    lookUp(request, context, sink) {
      const overlay = overlayFor(request, sink);
      const lookup = source.lookUp(overlay.storedRequest(request), context, overlay.takeStored);
      return {
        close: () => lookup.close(),
        async fetch(keys) {
          await lookup.fetch(keys);
          overlay.deliverOwn();
        },
      };
    },
  };
}
