import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { ReadContext, Reader, ScanRequest, Sink, Slice } from '../../../catalog/read.js';
import type { IndexTable } from '../index-table.js';
import type { Layout } from '../layout.js';
import { probesFor } from '../pushdown/checks.js';
import { filterFor } from '../pushdown/filter.js';
import { type Ordering, orderingFor } from '../pushdown/order.js';
import { everything } from '../query.js';
import { isRejection } from '../transport/failure.js';
import { Delivery } from './delivery.js';
import { type Document, Pager } from './pager.js';
import { TableSearcher } from './table-searcher.js';

const maxSlices = 4;
/** To see where the last wanted row's ties end, mostly without a second request. */
const tieMargin = 2;

interface Start {
  readonly pager: Pager;
  readonly documents: readonly Document[];
  /** Set if the documents provably come in the wanted order. */
  readonly ordering: Ordering | undefined;
}

/** Undefined for the whole table, which the cluster does not take for a slice. */
export function sliceOf({ slice }: ScanRequest, { schema, name, limits }: IndexTable): Slice | undefined {
  if (!slice || slice.count === 1) return undefined;
  if (slice.count <= limits.slices) return slice;
  throw new SqlError(SqlState.programLimitExceeded, `${schema}.${name} cannot be read in ${slice.count} slices`, {
    hint: `Use at most ${limits.slices}, which is OpenSearch's limit (index.max_slices_per_pit).`,
  });
}

export class IndexReader implements Reader {
  private readonly searchers: TableSearcher[] = [];
  private readonly delivery: Delivery;
  private readonly pageSize: number;
  /** What the plan said. */
  private readonly promisedOrder: boolean;
  private readonly slice: Slice | undefined;
  private start: Start | undefined;
  /** Fetched, but documents still to come may sort before them. */
  private held: Document[] = [];
  private lanes: readonly Pager[] | undefined;
  private closed = false;

  constructor(
    private readonly table: IndexTable,
    private readonly request: ScanRequest,
    private readonly context: ReadContext,
    sink: Sink,
    planned: Layout,
  ) {
    this.slice = sliceOf(request, table);
    this.promisedOrder = orderingFor(request.order, table, planned) !== undefined;
    const sortColumns = this.promisedOrder ? request.order.map(({ column }) => column) : [];
    this.delivery = new Delivery(table, request, sortColumns, sink);
    this.pageSize = this.delivery.pageSize(context.pageSize);
  }

  async advance(rows: number): Promise<boolean> {
    if (this.closed) return false;
    try {
      const more = rows <= 0 || (await this.read(rows));
      if (!more) await this.close();
      return more;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all(this.searchers.map((searcher) => searcher.close()));
  }

  private async read(rows: number): Promise<boolean> {
    let missing = rows;
    if (!this.start) {
      const withLayout = this.table.pin(this.context, this.request, rows < Infinity ? this.request.order : []);
      this.start = await withLayout((layout) => this.begin(layout, rows));
      missing -= this.release(this.start, this.start.documents);
    }
    const { pager, ordering } = this.start;
    if (rows === Infinity || (this.promisedOrder && !ordering)) return this.readInBulk(pager, Infinity);
    if (this.lanes || (!ordering && this.isBig && missing >= 2 * this.pageSize)) return this.readInBulk(pager, missing);
    // Pages that fall short, by ties or by the recheck, grow until they do not.
    for (let growth = 1; missing > 0 && !pager.done; growth *= 4) {
      const { documents } = await pager.next(this.sizeFor(missing * growth, ordering));
      missing -= this.release(this.start, documents);
    }
    return !pager.done;
  }

  private async begin(layout: Layout, rows: number): Promise<Start> {
    const ordering =
      this.promisedOrder && rows < Infinity ? orderingFor(this.request.order, this.table, layout) : undefined;
    if (ordering) {
      try {
        const pager = this.pagerFor(layout, ordering);
        const probes = probesFor(ordering.checks);
        const { documents, aggregations } = await pager.next(this.sizeFor(rows, ordering), probes.aggregations);
        return { pager, documents, ordering: probes.passed(aggregations) ? ordering : undefined };
      } catch (error) {
        // Scripts may be turned off, and a new index may map the field so that it cannot be sorted.
        if (!isRejection(error)) throw error;
      }
    }
    const pager = this.pagerFor(layout, undefined);
    if (this.slice) await pager.confine(this.slice);
    const isWhole = filterFor(this.request.filter, this.table, layout).superset === everything;
    if (isWhole && Math.min(rows, this.table.statistics.documents) > this.pageSize) {
      await pager.freeze();
      return { pager, documents: [], ordering: undefined };
    }
    return { pager, documents: (await pager.next(this.sizeFor(rows, undefined))).documents, ordering: undefined };
  }

  private pagerFor(layout: Layout, ordering: Ordering | undefined): Pager {
    const { filter, expectedRows } = this.request;
    const searcher = new TableSearcher(this.table, this.context);
    this.searchers.push(searcher);
    if (this.closed) void searcher.close();
    const query = filterFor(filter, this.table, layout).superset;
    const tieBreaker = expectedRows === undefined ? '_doc' : '_seq_no';
    return new Pager(searcher, this.delivery.search(layout, { query, sort: ordering?.sort ?? [], tieBreaker }));
  }

  private sizeFor(rows: number, ordering: Ordering | undefined): number {
    const margin = ordering && ordering.tiesAreEqual !== 'always' ? tieMargin : 0;
    return Math.min(Math.ceil(rows) + margin, this.pageSize);
  }

  /** Delivers all but the last run of ties, whose order the sort leaves open and of which more may follow. */
  private release({ pager, ordering }: Start, documents: readonly Document[]): number {
    const last = documents.at(-1);
    if (!ordering || pager.done || (last && this.tiesAreEqual(ordering, last))) {
      return this.delivery.deliver([...this.held.splice(0), ...documents]);
    }
    const rankOf = ({ hit }: Document): string => ordering.rank(hit.sort.slice(0, -1));
    const lastRank = last && rankOf(last);
    const settled = documents.findLastIndex((document) => rankOf(document) !== lastRank) + 1;
    const heldAreSettled = last && this.held[0] && rankOf(this.held[0]) !== lastRank;
    const ready = [...(heldAreSettled ? this.held.splice(0) : []), ...documents.slice(0, settled)];
    this.held.push(...documents.slice(settled));
    return this.delivery.deliver(ready);
  }

  private tiesAreEqual({ tiesAreEqual }: Ordering, document: Document): boolean {
    if (tiesAreEqual !== 'if null') return tiesAreEqual === 'always';
    return this.delivery.valueOf(document, this.request.order.at(-1)?.column ?? '') === null;
  }

  private get pages(): number {
    return Math.floor(this.table.statistics.documents / this.pageSize);
  }

  private get isBig(): boolean {
    return this.request.filter.length === 0 && this.request.expectedRows === undefined && this.pages >= 2;
  }

  /** In no order, and side by side if the read is big. */
  private async readInBulk(pager: Pager, rows: number): Promise<boolean> {
    this.delivery.deliver(this.held.splice(0));
    if (!this.lanes) {
      await pager.freeze();
      // A search takes only one slice.
      this.lanes =
        this.isBig && !this.slice && pager.isFrozen && !pager.done
          ? pager.split(Math.min(this.pages, maxSlices))
          : [pager];
    }
    const { lanes } = this;
    let unclaimed = rows;
    const readOn = async (lane: Pager): Promise<void> => {
      while (!lane.done && unclaimed > 0 && !this.closed) {
        const size = Math.min(Math.ceil(unclaimed), this.pageSize);
        unclaimed -= size;
        const { documents } = await lane.next(size);
        if (!this.closed) unclaimed += size - this.delivery.deliver(documents);
      }
    };
    const hasMore = (): boolean => !this.closed && lanes.some(({ done }) => !done);
    while (unclaimed > 0 && hasMore()) await Promise.all(lanes.map(readOn));
    return hasMore();
  }
}
