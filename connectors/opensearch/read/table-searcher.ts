import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import { isObject, type StoredObject } from '../../../catalog/values/stored.js';
import { type Reply, requireAnswer } from '../discover/multi-search.js';
import type { IndexTable } from '../index-table.js';
import { allOf, everything, filtered, type Query, terms } from '../query.js';
import type { SearchResponse } from '../response.js';
import { type Call, pathOf } from '../transport/cluster.js';
import { Refusal } from '../transport/failure.js';
import { type Found, recordsIn, Searcher, type SearchOptions } from './searcher.js';
import type { StatementView } from './statement-view.js';
import { uuidsIn, type WitnessReply, witnessHeader, witnessSearch } from './witness.js';

export interface PlacedSearch {
  readonly preference: string | undefined;
  readonly body: StoredObject;
}

/** A point in time holds a context on each shard, and a node allows 300. Above this, finding the indexes in question pays. */
const manyShards = 32;
/** A URL may have 4 kB. */
const longestIndexList = 3000;

/** Searches that keep to the indexes which their statement reads, and prove it. */
export class TableSearcher extends Searcher {
  readonly view: StatementView;
  /** Full-text searches go through a default pipeline, and their results have no primary key. */
  protected readonly isForText: boolean = false;
  /** The filters of aliases, for a point in time that names their indexes. */
  private shown: Query = everything;
  private opened: Promise<void> | undefined;
  private verified: Promise<void> | undefined;

  constructor(
    protected readonly index: IndexTable,
    context: ReadContext,
    preference?: string,
  ) {
    super(index, context, preference);
    this.view = index.viewFor(context);
  }

  /** From now on all searches see the same documents. None of them may match more than `query`. */
  freezeFor(query: Query): Promise<void> {
    this.opened ??= this.openFor(query).catch(this.view.blame);
    return this.opened;
  }

  override async search(body: StoredObject, operation = 'Search', options: SearchOptions = {}): Promise<Found> {
    const [found] = await Promise.all([
      this.searchOne(body, operation, options),
      this.view.requireUnmasked(this.context),
    ]);
    return found;
  }

  private async searchOne(body: StoredObject, operation: string, options: SearchOptions): Promise<Found> {
    if (!this.isFrozen) {
      const [found] = await this.searchAll([{ preference: this.preference, body }], operation, options);
      return found as Found;
    }
    const search = (): Promise<Found> => super.search(this.confined(body), operation, options);
    const found = await this.unlessTooOld(search)
      .finally(() => this.verified)
      .catch(this.view.blame);
    this.inspect(body, found);
    return found;
  }

  /** One request, which fails if any of its searches does. */
  async searchAll(searches: readonly PlacedSearch[], operation: string, options: SearchOptions = {}): Promise<Found[]> {
    const { cluster, watch } = this.index;
    const { view } = this;
    if (operation !== 'Audit') view.resolutions += 1;
    const search = (): Promise<{ body: { responses: Reply[] }; bytes: number }> => {
      const bodies = searches.map(({ body }) => this.confined(body));
      const witness = { ...witnessSearch, ...watch.pipelines.replacement(everything) };
      const lines = searches.flatMap(({ preference }, at) => [
        { allow_partial_search_results: false, ...(preference !== undefined && { preference }) },
        bodies[at] as StoredObject,
      ]);
      const call: Call = {
        ...options,
        method: 'POST',
        path: pathOf(this.index.target, '_msearch'),
        parameters: { max_concurrent_searches: String(searches.length) },
        lines: [...lines, witnessHeader, witness],
        // The status of the whole is 200 even if a search met a passing fault.
        inspect: (answer) => {
          for (const { status, error } of (answer as { responses: Reply[] }).responses.slice(0, searches.length)) {
            const refusal = error && new Refusal(status, cluster.name, error);
            if (refusal?.mayPass) throw refusal;
          }
        },
      };
      const records = ({ responses }: { responses: Reply[] }): number =>
        responses.reduce((sum, reply) => sum + (reply.error ? 0 : recordsIn(reply)), 0);
      return this.exchange(operation, call, records, bodies.length === 1 ? bodies[0] : lines);
    };

    try {
      const { body, bytes } = await this.unlessTooOld(search);
      const uuids = uuidsIn(body.responses[searches.length] as WitnessReply | undefined);
      const replies = body.responses.slice(0, searches.length);
      await view.verify(this, (index, uuid) => uuids.get(index) === uuid, uuids);
      return replies.map((reply, at) => {
        requireAnswer(cluster.name, reply);
        this.inspect(searches[at]?.body ?? {}, reply);
        return { ...reply, bytes };
      });
    } catch (error) {
      return view.blame(error);
    }
  }

  private async openFor(query: Query): Promise<void> {
    const { view } = this;
    const some = await this.indexesMatching(query);
    view.resolutions += 1;
    const id = Buffer.from(await this.freeze(some?.join()), 'base64url');
    if (some) this.shown = view.shownOf(some);
    // The id is opaque, but spells out the UUID of each index.
    this.verified = view.verify(this, (index, uuid) => some?.includes(index) === false || id.includes(uuid));
    // Before the read has begun, a change just makes it start again. Later the first page need not wait to be sent.
    if (view.settled) this.verified.catch(() => {});
    else await this.verified;
  }

  /** Undefined where the point in time is better opened on the table's own name. */
  private async indexesMatching(query: Query): Promise<string[] | undefined> {
    const { view } = this;
    const { indexes, scope } = view;
    const isLarge = indexes.length > 1 && Math.max(this.index.limits.shards, indexes.length) > manyShards;
    const isRouted = [...scope.members.values()].some(({ aliases }) => aliases?.some((alias) => alias.search_routing));
    // Naming an index goes round its aliases, so all that they do must be known.
    const knowsAliases = !view.isAliased || (view.settled && view.showsAliases && !isRouted);
    if (query === everything || !isLarge || !knowsAliases || /<|,-/.test(this.index.target)) return undefined;

    const aggs = { '#indexes': { terms: { field: '_index', size: indexes.length } } };
    const { aggregations } = await this.search({ query, size: 0, track_total_hits: false, aggs }, 'Find indexes');
    const matching = (aggregations?.['#indexes']?.buckets ?? []).map(({ key }) => String(key));
    const some = matching.length > 0 ? matching : indexes.slice(0, 1);
    return encodeURIComponent(some.join()).length <= longestIndexList ? some : undefined;
  }

  /** Leaves out indexes that have joined the table since the statement began, and all of a pipeline but its filter. */
  private confined(body: StoredObject): StoredObject {
    const { layout, scope, indexes } = this.view;
    const query = isObject(body.query) ? body.query : everything;
    // A hybrid query cannot be part of another. It is a statement's only search of the table, or one of its own moment.
    const isWhole = layout.mappings.has(layout.target) || 'hybrid' in query;
    const confinement: StoredObject = isWhole
      ? {}
      : { query: filtered(query, allOf([terms('_index', indexes), this.shown])) };
    const pipeline = this.keepsPipeline ? {} : this.index.watch.pipelines.replacement(scope.pipeline.filter);
    return { ...pipeline, ...body, ...confinement };
  }

  private get keepsPipeline(): boolean {
    const { filter, servesText } = this.view.scope.pipeline;
    return !filter || (this.isForText && servesText);
  }

  /** Before 2.8 there are no search pipelines, and a search that names one is refused. */
  private unlessTooOld<Result>(search: () => Promise<Result>): Promise<Result> {
    const { pipelines } = this.index.watch;
    return search().catch((error: unknown) => {
      if (pipelines.learnLack('search_pipeline', error)) return search();
      throw error;
    });
  }

  private inspect({ size, search_after: after, query }: StoredObject, { hits }: SearchResponse): void {
    if (!this.isForText) this.view.requireKey(hits.hits);
    const isCountable = this.keepsPipeline && after === undefined && !(isObject(query) && 'hybrid' in query);
    if (!isCountable || hits.hits.length >= Math.min(Number(size), hits.total?.value ?? 0)) return;
    const message = `the default search pipeline of ${this.index.target} drops hits`;
    throw new SqlError(SqlState.notInPrerequisiteState, message, {
      hint: 'Allow indices:admin/get and cluster:admin/search/pipeline/get, so that pgspan can set it aside.',
    });
  }
}

/** A node has as many points in time open as it allows. */
export function lacksContexts(error: unknown): error is Refusal {
  return error instanceof Refusal && /too many Point In Time contexts/i.test(error.reason);
}
