import type { ReadContext } from '../../../catalog/read.js';
import { unlessAborted } from '../../../catalog/unless-aborted.js';
import type { StoredObject } from '../../../catalog/values/stored.js';
import type { IndexTable } from '../index-table.js';
import { type Mappings, type MappingsAnswer, mappingsCall, mappingsIn } from '../mapping.js';
import type { SearchResponse } from '../response.js';
import { type Answer, type Call, pathOf } from '../transport/cluster.js';
import { type Completeness, requireComplete } from '../transport/failure.js';
import { refresh, refreshCall } from '../write/refresh.js';

/** Renewed by every search, so this is how long a cursor may stand still. */
const keepAlive = '5m';
/** Until the first search. If the answer with its id is lost, nobody can release a point in time before this. */
const firstKeepAlive = '1m';
/** How long the end of a read waits for its release, which goes on by itself after that. */
const releaseWaitMs = 1000;

/** A `preference` for searches that must agree, since the copies of a shard are refreshed at different moments. */
export const sameCopies = 'pgspan';

export interface SearchOptions extends Pick<Call, 'maxBytes'> {
  /** Its hits hold no content, and count as no records. */
  readonly isBookkeeping?: boolean;
}

export interface Found extends SearchResponse {
  /** The size of the answer. */
  readonly bytes: number;
}

/** Sends the requests of one read, meters them, and holds their point in time. */
export class Searcher {
  /** How many the point in time spans, once there is one. */
  shards = 1;
  private pointInTime: Promise<string> | undefined;
  private closed: Promise<unknown> | undefined;

  constructor(
    readonly table: Pick<IndexTable, 'cluster' | 'target'>,
    protected readonly context: ReadContext,
    /** Chooses among a shard's copies. A point in time keeps its choice. */
    public preference?: string,
  ) {}

  get isFrozen(): boolean {
    return this.pointInTime !== undefined;
  }

  /** From now on all searches see the same documents. Gives the id of the point in time. */
  async freeze(target = this.table.target): Promise<string> {
    const { signal } = this.context;
    signal.throwIfAborted();
    if (this.closed) throw new Error('The read is closed');
    this.pointInTime ??= this.context.turn(() => this.open(target));
    await this.waitFor(this.pointInTime);
    return this.pointInTime.catch((error: unknown) => {
      this.pointInTime = undefined;
      throw error;
    });
  }

  async search(body: StoredObject, operation = 'Search', options: SearchOptions = {}): Promise<Found> {
    const { cluster, target } = this.table;
    const id = await this.pointInTime;
    const call: Call = {
      ...options,
      method: 'POST',
      parameters: { allow_partial_search_results: 'false', ...(id === undefined && this.copies) },
      ...(id === undefined
        ? { path: pathOf(target, '_search'), body }
        : { path: '/_search', body: { ...body, pit: { id, keep_alive: keepAlive } } }),
    };
    const answer = await this.exchange(operation, call, (body: SearchResponse) =>
      options.isBookkeeping ? 0 : recordsIn(body),
    );
    requireComplete(cluster.name, answer.body);
    return { ...answer.body, bytes: answer.bytes };
  }

  /** For a request that is no search. */
  async send<Body>(operation: string, call: Call, records = 0): Promise<Body> {
    return (await this.exchange<Body>(operation, call, () => records)).body;
  }

  /** From now on searches see every write that has been acknowledged. */
  refresh(): Promise<void> {
    const { cluster, target } = this.table;
    return this.context.turn(async () => {
      const { bytes } = await refresh(cluster, target, this.context.signal);
      this.meter('Refresh', refreshCall(target), bytes, 0);
    });
  }

  async mappings(): Promise<Mappings> {
    return mappingsIn(await this.send<MappingsAnswer>('Get mapping', mappingsCall(this.table.target)));
  }

  /** Waits for another statement's request, unless this one is cancelled first. */
  async waitFor(work: Promise<unknown>): Promise<void> {
    const { signal } = this.context;
    await settledOrAborted(work, signal);
    signal.throwIfAborted();
  }

  /** Unlike `close`, this tells whether the release was refused. */
  async tryPointInTime(): Promise<void> {
    await this.release(await this.open(this.table.target));
  }

  /** Never rejects: a point in time that cannot be released expires by itself. */
  async close(): Promise<void> {
    this.closed ??= this.pointInTime
      ? settledOrAborted(
          this.pointInTime.then((id) => this.release(id)),
          AbortSignal.timeout(releaseWaitMs),
        )
      : Promise.resolve();
    await this.closed;
  }

  /** `shown` is what EXPLAIN gives as the body. */
  protected exchange<Body>(
    operation: string,
    call: Call,
    recordsIn: (body: Body) => number,
    shown: unknown = call.body ?? call.lines,
  ): Promise<Answer<Body>> {
    return this.context.turn(async () => {
      const answer = await this.table.cluster.send<Body>(call, this.context.signal);
      this.meter(operation, call, answer.bytes, recordsIn(answer.body), shown);
      return answer;
    });
  }

  private get copies(): Call['parameters'] {
    return this.preference === undefined ? {} : { preference: this.preference };
  }

  /** Not to be aborted, since the point in time would then exist without anyone knowing its id. */
  private async open(target: string): Promise<string> {
    const { cluster } = this.table;
    // A point in time that lacks a shard makes every later search look complete.
    const parameters = { keep_alive: firstKeepAlive, allow_partial_pit_creation: 'false', ...this.copies };
    const call: Call = { method: 'POST', path: pathOf(target, '_search/point_in_time'), parameters };
    const { body, bytes } = await cluster.send<Completeness & { pit_id: string }>(call);
    try {
      this.meter('Open point in time', call, bytes, 0);
      requireComplete(cluster.name, body);
      this.shards = body._shards?.total ?? 1;
      return body.pit_id;
    } catch (error) {
      await this.release(body.pit_id).catch(() => undefined);
      throw error;
    }
  }

  /** Takes no turn, so that a spent budget cannot hold it back. */
  private async release(id: string): Promise<void> {
    const call: Call = { method: 'DELETE', path: '/_search/point_in_time', body: { pit_id: [id] } };
    const { bytes } = await this.table.cluster.send(call);
    this.meter('Close point in time', call, bytes, 0);
  }

  private meter(operation: string, call: Call, bytes: number, records: number, body: unknown = call.body): void {
    const request = { method: call.method, path: call.path, body };
    this.context.meter({ operation, request, records, bytes, readUnits: 0 });
  }
}

/** What an answer counts for in a budget: its documents, and the groups of an aggregate. */
export function recordsIn({ hits, aggregations }: SearchResponse): number {
  return hits.hits.length + (aggregations?.['#groups']?.buckets?.length ?? 0);
}

function settledOrAborted(work: Promise<unknown>, signal: AbortSignal): Promise<unknown> {
  return unlessAborted(work, signal).catch(() => {});
}
