import type { ReadContext } from '../../../catalog/source.js';
import type { StoredObject } from '../../../catalog/values/stored.js';
import { type Call, pathOf } from '../cluster.js';
import { type Completeness, requireComplete } from '../failure.js';
import type { IndexTable } from '../index-table.js';
import type { SearchResponse } from '../response.js';

/** Renewed by every search, so this is how long a cursor may stand still. */
const keepAlive = '5m';

/** Sends the searches of one read, meters them, and holds their point in time. */
export class Searcher {
  private pointInTime: Promise<string> | undefined;
  private closed: Promise<void> | undefined;

  constructor(
    private readonly table: IndexTable,
    private readonly context: ReadContext,
  ) {}

  /** From now on all searches see the same documents. */
  async freeze(): Promise<void> {
    this.context.signal.throwIfAborted();
    if (this.closed) throw new Error('The read is closed');
    this.pointInTime ??= this.context.turn(() => this.open());
    await this.pointInTime;
  }

  async search(body: StoredObject): Promise<SearchResponse> {
    const { cluster, target } = this.table;
    const id = await this.pointInTime;
    const call: Call = {
      method: 'POST',
      parameters: { allow_partial_search_results: 'false' },
      ...(id === undefined
        ? { path: pathOf(target, '_search'), body }
        : { path: '/_search', body: { ...body, pit: { id, keep_alive: keepAlive } } }),
    };
    return this.context.turn(async () => {
      const { body: response, bytes } = await cluster.send<SearchResponse>(call, this.context.signal);
      this.meter('Search', call, bytes, response.hits.hits.length);
      requireComplete(cluster.name, response);
      return response;
    });
  }

  /** Never rejects: a point in time that cannot be released expires by itself. */
  close(): Promise<void> {
    this.closed ??= this.release().catch(() => undefined);
    return this.closed;
  }

  /** Not to be aborted, since the point in time would then exist without anyone knowing its id. */
  private async open(): Promise<string> {
    const { cluster, target } = this.table;
    // A point in time that lacks a shard makes every later search look complete.
    const parameters = { keep_alive: keepAlive, allow_partial_pit_creation: 'false' };
    const call: Call = { method: 'POST', path: pathOf(target, '_search/point_in_time'), parameters };
    const { body, bytes } = await cluster.send<Completeness & { pit_id: string }>(call);
    try {
      this.meter('Open point in time', call, bytes, 0);
      requireComplete(cluster.name, body);
      return body.pit_id;
    } catch (error) {
      await this.delete(body.pit_id).catch(() => undefined);
      throw error;
    }
  }

  private async release(): Promise<void> {
    const id = await this.pointInTime;
    if (id !== undefined) await this.delete(id);
  }

  private async delete(id: string): Promise<void> {
    const call: Call = { method: 'DELETE', path: '/_search/point_in_time', body: { pit_id: [id] } };
    const { bytes } = await this.table.cluster.send(call);
    this.meter('Close point in time', call, bytes, 0);
  }

  private meter(operation: string, { method, path, body }: Call, bytes: number, records: number): void {
    this.context.meter({ operation, request: { method, path, body }, records, bytes, readUnits: 0 });
  }
}
