import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { SqlError } from '../../../catalog/errors.js';
import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { ReadContext } from '../../../catalog/read.js';
import { isList, type Stored } from '../../../catalog/values/stored.js';
import { NeedsCare } from '../decode/column-reader.js';
import type { Decoder } from '../decode/decoder.js';
import { allOf, anyOf, ids, nothing, type Query, terms } from '../dsl/query.js';
import type { GetReply } from '../dsl/response.js';
import { pathOf } from '../transport/cluster.js';
import { isWithheld, Refusal } from '../transport/failure.js';
import { Requester, sameCopies } from '../transport/requester.js';
import type { IndexTable } from '../watch/index-table.js';
import type { Document } from './pager.js';
import { type StatementView, viewOf } from './statement-view.js';

const concurrentRequests = 8;
/** The wait for a periodic refresh, which comes to a few times the default `refresh_interval`. */
const [polls, pollMs] = [15, 200];

/** The `refresh` parameter of a get. It takes effect only where the security plugin has turned realtime off. */
const refresh = 'true';

export interface Unrefreshed {
  /** Matches the versions that searches still show of documents which have changed since. */
  readonly outdated: Query;
  readonly documents: readonly Document[];
}

export function isId({ column, path, type }: Field, table: IndexTable): boolean {
  return type === 'text' && path.length === 0 && table.column(column).path.join() === '_id';
}

/** The ids that every matching document is among, if the filter names them. */
export function idsIn(filter: readonly Predicate[], table: IndexTable): readonly string[] | undefined {
  const idsOf = (predicate: Predicate): readonly string[] | undefined => {
    if (predicate.kind === 'in')
      return !predicate.negated && isId(predicate.field, table) ? predicate.values : undefined;
    if (predicate.kind === 'and') return idsIn(predicate.operands, table);
    const lists = predicate.kind === 'or' ? predicate.operands.map(idsOf) : [undefined];
    return lists.every((list) => list !== undefined) ? lists.flat() : undefined;
  };
  return filter.map(idsOf).find((list) => list !== undefined);
}

/**
 * Brings a search by `_id` up to date. A realtime get tells which documents have changed since the last refresh, and
 * fetches those. It knows no filters, routing or date formats, so where these matter the index is refreshed instead.
 */
export class RealtimeReader {
  private readonly view: StatementView;

  constructor(
    private readonly table: IndexTable,
    private readonly context: ReadContext,
  ) {
    this.view = viewOf(table, context);
  }

  /** The latest versions that searches do not show yet. Undefined if a get cannot tell. */
  async findUnrefreshed(wanted: readonly string[]): Promise<GetReply[] | undefined> {
    if (wanted.length === 0) return [];
    if (this.table.keyParts.has('_routing')) return undefined;
    const found = pLimit(concurrentRequests).map(this.view.indexes, async (index) =>
      this.unseenOf(index, await this.versions(index, wanted)),
    );
    return found.then(
      (lists) => lists.flat(),
      (error: unknown) => (isWithheld(error) ? undefined : this.view.blame(error)),
    );
  }

  /** Takes what `findUnrefreshed` gave. A search that follows is right once it is amended by the result. */
  async catchUp(unrefreshed: readonly GetReply[] | undefined, decoder: Decoder): Promise<Unrefreshed> {
    const documents = unrefreshed && (await this.fetch(unrefreshed, decoder).catch(this.view.blame));
    if (unrefreshed && documents) {
      const idsInIndex = (index: string): Query =>
        allOf([terms('_index', [index]), ids(inIndex(unrefreshed, index).map(({ _id }) => _id))]);
      return { outdated: anyOf(this.view.indexes.map(idsInIndex)), documents };
    }
    await this.view.refresh(this.context).catch(async (error: unknown) => {
      this.context.signal.throwIfAborted();
      if (!(error instanceof SqlError)) throw error;
      if (unrefreshed && (await this.awaitRefresh(unrefreshed))) return;
      throw new SqlError(error.code, `pgspan.consistent_read needs a refresh here: ${error.message}`, {
        hint: 'Allow indices:data/read/get and indices:admin/refresh* on the index, or turn the setting off.',
      });
    });
    return { outdated: nothing, documents: [] };
  }

  private async fetch(unrefreshed: readonly GetReply[], decoder: Decoder): Promise<Document[] | undefined> {
    const { view } = this;
    const existing = unrefreshed.filter(({ found }) => found);
    if (existing.length === 0) return [];
    const { _source: source, fields } = decoder.projection;
    if (!view.showsWholeIndexes || fields || view.layout.takesMalformed) return undefined;
    // A parameter cannot hold a name with a comma.
    const parameter =
      isList(source) && !source.some((path) => String(path).includes(',')) ? source.join() : source !== false;
    const got = await pLimit(concurrentRequests).map(existing, ({ _index, _id }) => this.get(_index, _id, parameter));
    const hits = got.filter(({ found }) => found);
    view.requireKey(hits);
    try {
      return hits.map((hit) => ({ hit, row: decoder.decode(hit) }));
    } catch (error) {
      if (error instanceof NeedsCare) return undefined;
      throw error;
    }
  }

  /** Whether the index's own periodic refresh has come to show these versions. */
  private async awaitRefresh(unrefreshed: readonly GetReply[]): Promise<boolean> {
    let pending = unrefreshed;
    for (let poll = 0; poll < polls && pending.length > 0; poll++) {
      await sleep(pollMs);
      const indexes = new Set(pending.map(({ _index }) => _index));
      pending = (await Promise.all([...indexes].map((index) => this.unseenOf(index, inIndex(pending, index))))).flat();
    }
    return pending.length === 0;
  }

  /** The versions that a search does not show. It asks the index itself, as an alias's filter could hide them for ever. */
  private async unseenOf(index: string, latest: readonly GetReply[]): Promise<GetReply[]> {
    const { hits } = await this.requesterFor(index).search(
      'Get versions',
      {
        ...this.table.watch.pipelines.bypass,
        query: ids(latest.map(({ _id }) => _id)),
        size: latest.length,
        _source: false,
        seq_no_primary_term: true,
      },
      sameCopies,
    );
    this.view.requireKey(hits.hits.filter(({ _routing }) => _routing !== undefined));
    const shown = new Map(hits.hits.map(({ _id, _seq_no = 0 }) => [_id, _seq_no]));
    return latest.filter(({ _id, found, _seq_no = 0 }) => (found ? (shown.get(_id) ?? -1) < _seq_no : shown.has(_id)));
  }

  /** The latest version of each document. A multi-get takes a cluster permission, and single gets stand in without it. */
  private async versions(index: string, wanted: readonly string[]): Promise<GetReply[]> {
    const oneByOne = (): Promise<GetReply[]> =>
      pLimit(concurrentRequests).map(wanted, (id) => this.get(index, id, false));
    if (wanted.length === 1) return oneByOne();
    const call = { path: pathOf(index, '_mget'), parameters: { _source: 'false', refresh }, body: { ids: wanted } };
    try {
      const { docs } = await this.requesterFor(index).send<{ docs: GetReply[] }>('Get versions', {
        method: 'POST',
        ...call,
      });
      // A single get has a status, by which its fault is retried or reported.
      return docs.some(({ error }) => error) ? oneByOne() : docs;
    } catch (error) {
      if (isWithheld(error)) return oneByOne();
      throw error;
    }
  }

  private async get(index: string, id: string, source: Stored): Promise<GetReply> {
    const path = pathOf(index, `_doc/${encodeURIComponent(id)}`);
    const call = { method: 'GET', path, parameters: { _source: String(source), refresh } } as const;
    try {
      return await this.requesterFor(index).send<GetReply>('Get document', call, source === false ? 0 : 1);
    } catch (error) {
      const isAbsent = error instanceof Refusal && error.status === 404 && error.reason.startsWith('{"_index"');
      if (isAbsent) return { _index: index, _id: id, sort: [], found: false };
      throw error;
    }
  }

  private requesterFor(index: string): Requester {
    return new Requester(this.table.cluster, index, this.context);
  }
}

function inIndex(documents: readonly GetReply[], index: string): GetReply[] {
  return documents.filter(({ _index }) => _index === index);
}
