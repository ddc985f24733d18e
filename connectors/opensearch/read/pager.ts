import type { ReadContext, Slice } from '../../../catalog/read.js';
import type { Row } from '../../../catalog/table.js';
import { jsonText } from '../../../catalog/values/json.js';
import { isList, type Stored, type StoredObject } from '../../../catalog/values/stored.js';
import { NeedsCare } from '../decode/column-reader.js';
import type { Decoder } from '../decode/decoder.js';
import { allOf, anyOf, everything, exists, filtered, ids, not, nothing, type Query, terms } from '../dsl/query.js';
import { type AggregationResult, type Hit, identityOf } from '../dsl/response.js';
import type { Statistics, TableModel } from '../mapping/table-model.js';
import { AnswerTooLarge, lacksContexts, type Refusal } from '../transport/failure.js';
import { sameCopies } from '../transport/requester.js';
import type { Found, Searcher } from './searcher.js';

export interface PagedSearch {
  readonly query: Query;
  /** A query that gives the scores, and narrows the search too. */
  readonly scoring?: Query;
  readonly sort?: readonly StoredObject[];
  /**
   * The last sort key, which is unique within a shard. The default, `_doc`, reads fastest. `_seq_no` is the same on
   * every replica and after every merge, so that the pages of LIMIT and OFFSET fit together.
   */
  readonly tieBreaker?: '_doc' | '_seq_no';
  decoder(careful: readonly string[]): Decoder;
}

export interface Document {
  readonly hit: Hit;
  readonly row: Row;
}

export interface FetchedPage {
  readonly documents: readonly Document[];
  readonly aggregations?: AggregationResult | undefined;
}

/** Documents that have been fetched, and that a later search could return again. */
class Exclusion {
  readonly identities: ReadonlySet<string>;
  readonly exclusion: Query;
  /** How many of them `exclusion` lets through, for want of clauses. */
  readonly stillMatching: number;

  constructor(readonly hits: readonly Hit[]) {
    this.identities = new Set(hits.map(identityOf));
    // An `_id` is unique only within one index and routing.
    const groups = new Map<string, { readonly scope: Query[]; readonly members: string[] }>();
    for (const hit of hits) {
      const { _index, _id, _routing } = hit;
      const key = identityOf({ ...hit, _id: '' });
      if (!groups.has(key) && groups.size < maxExcludedGroups) {
        const routing = _routing === undefined ? not(exists('_routing')) : terms('_routing', [_routing]);
        groups.set(key, { scope: [terms('_index', [_index]), routing], members: [] });
      }
      groups.get(key)?.members.push(_id);
    }
    this.exclusion = not(anyOf([...groups.values()].map(({ scope, members }) => allOf([...scope, ids(members)]))));
    this.stillMatching = [...groups.values()].reduce((rest, { members }) => rest - members.length, hits.length);
  }
}

export function pageSizeOf(table: TableModel, cap: ReadContext['pageSize']): number {
  return Math.min(cap ?? Infinity, bestPageSize, table.limits.resultWindow);
}

const bestPageSize = 5000;
const maxExcludedGroups = 32;
/** What a page should come to. One of four times as much is dropped, and asked for in parts. */
const pageBytes = 16 * 2 ** 20;

/**
 * Fetches each document of a search once. The first request needs no point in time, so a read that fits it costs just
 * that. A longer one starts again under a point in time, leaving out what it has.
 *
 * Where the cluster has no point in time to spare, an unsorted read follows the sequence numbers, along which a change can
 * only move a document ahead. A sorted one starts again for each page.
 */
export class Pager {
  done: boolean;
  private decoder: Decoder;
  private careful: readonly string[] = [];
  /** `begun` has had one page. `frozen` goes on under a point in time, and `live` without one. */
  private state: 'new' | 'begun' | 'frozen' | 'live' = 'new';
  /** The cluster's refusal of a point in time, which made the read live. */
  private refusal: Refusal | undefined;
  /** What a live, unsorted read has fetched. */
  private seen: Set<string> | undefined;
  private bytesPerHit: number;
  private beforeFreezing = new Exclusion([]);
  /** The last documents fetched, all with the same sort values. */
  private lastTies = new Exclusion([]);
  private slice: StoredObject | undefined;

  constructor(
    private readonly searcher: Searcher,
    private readonly search: PagedSearch,
  ) {
    this.done = search.query === nothing || search.scoring === nothing;
    this.decoder = search.decoder(this.careful);
    this.bytesPerHit = expectedBytes(this.decoder.projection, searcher.table.statistics.fieldBytes);
  }

  get isFrozen(): boolean {
    return this.state === 'frozen';
  }

  /**
   * Has the next page search from the top again, without what has been fetched, which spares the point in time. Declines
   * once there is one, or if more than `most` documents would have to be left out.
   */
  restart(most: number): boolean {
    const { hits, stillMatching } = this.beforeFreezing;
    if (this.state === 'begun' && hits.length <= most && stillMatching === 0) this.state = 'new';
    return this.state === 'new';
  }

  /** Opens the point in time, which a read that is known to take several requests does at once. */
  async freeze(): Promise<void> {
    if (this.done || this.state === 'live') return;
    try {
      await this.searcher.freeze(this.matching(this.search.query));
      this.state = 'frozen';
    } catch (error) {
      if (!lacksContexts(error) || this.slice) throw error;
      [this.state, this.refusal] = ['live', error];
      if (!this.search.sort?.length) this.seen = new Set(this.beforeFreezing.identities);
      // Of two copies of a shard, one could show a document's old place empty and the other its new one.
      this.searcher.preference ??= sameCopies;
    }
  }

  /**
   * Keeps to one part of the table, from the first page on. The cluster deals out whole shards, and divides a shard by a
   * hash of `_id` with a fixed seed, so a document's part outlasts updates and merges and is the same on every replica.
   */
  async confine({ index, count }: Slice): Promise<void> {
    this.slice = { id: index, max: count, field: '_id' };
    await this.freeze();
  }

  /** Pagers that share out the rest between them. This one must be frozen, and is done afterwards. */
  split(most: number): Pager[] {
    // Dividing a shard is more work for the cluster, which only a lone one is worth.
    const max = Math.min(most, Math.max(2, this.searcher.shards));
    const slices = Array.from({ length: max }, (_, id) =>
      // Without a field, slicing a shard would go through all its ids for every page.
      Object.assign(new Pager(this.searcher, this.search), this, { slice: { id, max, field: '_seq_no' } }),
    );
    this.done = true;
    return slices;
  }

  async next(wanted: number, aggs: StoredObject = {}): Promise<FetchedPage> {
    if (this.done) return { documents: [] };
    if (this.state === 'begun') await this.freeze();
    const { beforeFreezing, lastTies } = this;
    const { resultWindow } = this.searcher.table.limits;
    const startsAgain = this.state === 'live' && !this.seen;
    // A page of nothing but known documents would never move on.
    const known = (startsAgain ? beforeFreezing : lastTies).stillMatching;
    if (startsAgain && known >= resultWindow) throw this.refusal;
    const fitting = Math.min(wanted, Math.max(1, Math.floor(pageBytes / this.bytesPerHit)));
    const size = Math.min(startsAgain ? known + fitting : Math.max(fitting, known + 1), resultWindow);
    const found = await this.fetch(size, size > known + 1, aggs);
    if (!found) return this.next(wanted, aggs);
    const { hits, aggregations } = found;

    const isNew = (hit: Hit): boolean =>
      ![this.seen ?? beforeFreezing.identities, lastTies.identities].some((passed) => passed.has(identityOf(hit)));
    const mayRepeat = this.seen || beforeFreezing.stillMatching + lastTies.stillMatching > 0;
    const fresh = mayRepeat ? hits.hits.filter(isNew) : hits.hits;
    let documents: Document[];
    try {
      documents = fresh.map((hit) => ({ hit, row: this.decoder.decode(hit) }));
    } catch (error) {
      if (!(error instanceof NeedsCare)) throw error;
      this.careful = [...this.careful, error.column];
      this.decoder = this.search.decoder(this.careful);
      return this.next(wanted, aggs);
    }

    this.done = hits.hits.length < size || (hits.total?.value ?? Infinity) <= size;
    if (this.seen) for (const hit of fresh) this.seen.add(identityOf(hit));
    if (startsAgain) this.beforeFreezing = new Exclusion([...beforeFreezing.hits, ...fresh]);
    else if (!this.done) this.moveBeyond(hits.hits);
    return { documents, aggregations };
  }

  /** Fetches one page. Undefined if it was too large, so that a smaller one must be asked for. */
  private async fetch(size: number, mayShrink: boolean, aggs: StoredObject): Promise<Found | undefined> {
    const body = {
      ...this.position(),
      ...this.decoder.projection,
      ...(Object.keys(aggs).length > 0 && { aggs }),
      size,
      track_total_hits: this.state === 'new' && size + 1,
    };
    try {
      const found = await this.searcher.search(body, 'Search', mayShrink ? 4 * pageBytes : undefined);
      if (found.hits.hits.length > 0) this.bytesPerHit = found.bytes / found.hits.hits.length;
      return found;
    } catch (error) {
      if (!(error instanceof AnswerTooLarge && mayShrink)) throw error;
      this.bytesPerHit = Math.max(error.bytes, 4 * pageBytes) / size;
      return undefined;
    }
  }

  private matching(filter: Query): Query {
    return this.search.scoring ? filtered(this.search.scoring, filter) : filter;
  }

  /**
   * Only `_shard_doc` is unique across shards, and it needs version 3.3 and cannot skip ahead. So a page starts at the
   * last page's sort values again, without the few documents that it has seen there.
   */
  private position(): StoredObject {
    const { query, sort = [], tieBreaker = '_doc' } = this.search;
    const last = this.lastTies.hits[0]?.sort;
    const filter = this.matching(allOf([query, this.beforeFreezing.exclusion, this.lastTies.exclusion]));
    return {
      ...(filter !== everything && { query: filter }),
      sort: [...sort, this.seen ? '_seq_no' : tieBreaker],
      ...(last && { search_after: [...last.slice(0, -1), Number(last.at(-1)) - 1] }),
      ...(this.slice && { slice: this.slice }),
    };
  }

  private moveBeyond(hits: readonly Hit[]): void {
    if (this.state === 'new') {
      this.state = 'begun';
      this.beforeFreezing = new Exclusion([...this.beforeFreezing.hits, ...hits]);
      return;
    }
    const positionOf = (hit: Hit | undefined): Stored => jsonText(hit?.sort ?? null, String);
    const last = positionOf(hits.at(-1));
    const seen = [...this.lastTies.hits, ...hits];
    const ties = seen.slice(seen.findLastIndex((hit) => positionOf(hit) !== last) + 1);
    this.lastTies = new Exclusion([...new Map(ties.map((hit) => [identityOf(hit), hit])).values()]);
  }
}

function expectedBytes({ _source: fetched }: StoredObject, fieldBytes: Statistics['fieldBytes']): number {
  const isFetched = (name: string): boolean =>
    isList(fetched)
      ? fetched.some((path) => `${path}.`.startsWith(`${name}.`) || name.startsWith(`${path}.`))
      : fetched === true;
  return [...(fieldBytes ?? [])].reduce((sum, [name, bytes]) => sum + (isFetched(name) ? bytes : 0), 1);
}
