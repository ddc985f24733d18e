import type { ReadContext } from '../../../catalog/read.js';
import type { Match, MatchReader, SearchRequest } from '../../../catalog/search.js';
import { everything, type Query } from '../dsl/query.js';
import { type Hit, identityOf } from '../dsl/response.js';
import type { Layout } from '../mapping/layout.js';
import { Exclusion, Pager, pageSizeOf } from '../read/pager.js';
import { Searcher } from '../read/searcher.js';
import type { IndexTable } from '../watch/index-table.js';
import { matchOf, preferenceFor, projectionFor, rankTieBreaker, textQueryFor, withFieldsOf } from './queries.js';
import { steadied } from './steady.js';

/**
 * Up to this many matches, a LIMIT that wants more just searches again without what it has, which spares the point in
 * time.
 */
const mostWithoutPointInTime = 1000;

/** Reads the matches of a query by falling score. */
export class RankedReader implements MatchReader {
  private readonly searcher: Searcher;
  private query: Query = everything;
  private readonly pageSize: number;
  private layout: Layout;
  /** The matches that were fetched without a point in time, each page by a new search from the top. */
  private early = new Exclusion([]);
  /** The lowest score among the early matches. */
  private floor = Infinity;
  /** Pages through the remaining matches, under a point in time. */
  private frozen: Pager | undefined;
  private done = false;
  private closed = false;

  constructor(
    private readonly table: IndexTable,
    private readonly request: SearchRequest,
    private readonly context: ReadContext,
    private readonly sink: (matches: readonly Match[]) => void,
    preference = preferenceFor(request.query),
  ) {
    this.searcher = new Searcher(table, context, { isForText: true, preference });
    this.pageSize = pageSizeOf(table, context.pageSize);
    this.layout = table.watch.layout;
  }

  async advance(rows: number): Promise<boolean> {
    try {
      for (let missing = rows; missing > 0 && !this.done && !this.closed; ) {
        const matches = await (this.early.hits.length === 0 ? this.begin(missing) : this.proceed(missing, []));
        if (matches.length > 0 && !this.closed) this.sink(matches);
        missing -= matches.length;
      }
    } catch (error) {
      await this.close();
      throw error;
    }
    if (this.done) await this.close();
    return !this.closed;
  }

  close(): Promise<void> {
    this.closed = true;
    return this.searcher.close();
  }

  private async begin(rows: number): Promise<Match[]> {
    const { query, expectedRows, highlight } = this.request;
    const withLayout = withFieldsOf([query], this.table, this.context, highlight !== undefined);
    const hits = await withLayout((layout) => {
      this.layout = layout;
      this.query = textQueryFor(query, layout);
      return this.page(this.newPager(), rows);
    });
    const matches = this.keepEarly(hits);
    // Without a LIMIT this may be a cursor, which must have its point in time before it stands still.
    return expectedRows === undefined && !this.done ? this.proceed(rows - matches.length, matches) : matches;
  }

  /**
   * If the index has changed since an early search, other documents may now score higher than its last. All of those
   * must come before the caller may stop.
   */
  private async proceed(rows: number, undelivered: Match[]): Promise<Match[]> {
    const { floor } = this;
    let matches = undelivered;
    for (let size = Math.max(1, rows); ; size *= 4) {
      const page = await this.nextPage(size);
      matches = matches.concat(page);
      if (this.done || (page.at(-1)?.score ?? Infinity) <= floor) {
        return matches.sort((left, right) => right.score - left.score);
      }
    }
  }

  private async nextPage(rows: number): Promise<Match[]> {
    const { hits, stillMatching } = this.early;
    const isShort = this.request.expectedRows !== undefined && hits.length + rows <= mostWithoutPointInTime;
    if (!this.frozen && isShort && stillMatching === 0) return this.keepEarly(await this.page(this.newPager(), rows));
    if (!this.frozen) {
      this.query = steadied(this.query, this.layout);
      this.frozen = this.newPager();
      await this.frozen.freeze();
    }
    return (await this.page(this.frozen, rows)).map(matchOf);
  }

  private keepEarly(hits: readonly Hit[]): Match[] {
    const matches = hits.map(matchOf);
    if (!this.done) this.early = new Exclusion([...this.early.hits, ...hits]);
    this.floor = Math.min(this.floor, matches.at(-1)?.score ?? Infinity);
    return matches;
  }

  private newPager(): Pager {
    const decoder = { projection: projectionFor(this.request, this.layout), decode: () => [] };
    return new Pager(this.searcher, {
      query: this.early.exclusion,
      scoring: this.query,
      sort: [{ _score: 'desc' }],
      tieBreaker: rankTieBreaker,
      decoder: () => decoder,
    });
  }

  private async page(pager: Pager, rows: number): Promise<Hit[]> {
    const { documents } = await pager.next(Math.min(Math.ceil(rows), this.pageSize));
    this.done = pager.done;
    const hits = documents.map(({ hit }) => hit);
    const { stillMatching, identities } = this.early;
    return stillMatching > 0 ? hits.filter((hit) => !identities.has(identityOf(hit))) : hits;
  }
}
