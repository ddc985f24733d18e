import { isDenial, SqlError, SqlState } from '../../../catalog/errors.js';
import type { ReadContext } from '../../../catalog/read.js';
import type { StoredObject } from '../../../catalog/values/stored.js';
import type { Completeness, SearchReply, SearchResponse } from '../dsl/response.js';
import { type Answer, type Call, type Cluster, pathOf } from './cluster.js';
import { Refusal, requireComplete } from './failure.js';

/** A `preference` for searches that must agree, since the copies of a shard are refreshed at different moments. */
export const sameCopies = 'pgspan';

/** A point in time lives this long until its first search. If the answer with its id is lost, nobody can release it. */
const firstKeepAlive = '1m';

/** One part of a multi-search. */
export interface PlacedSearch {
  readonly header?: StoredObject;
  readonly body: StoredObject;
  /** Set if its failure is no reason to send the request again. */
  readonly mayFail?: boolean;
}

interface MultiSearchOptions {
  /** How many of the searches the cluster runs at once. */
  readonly concurrency?: number;
  readonly maxBytes?: number | undefined;
  /** What EXPLAIN shows in place of the whole body. */
  readonly shown?: StoredObject | undefined;
}

/** Sends a statement's requests about one index, alias or pattern, each in its turn under the statement's budget. */
export class Requester {
  constructor(
    readonly cluster: Cluster,
    readonly target: string,
    readonly context: ReadContext,
  ) {}

  async send<Body>(operation: string, call: Call, records = 0): Promise<Body> {
    return (await this.exchange<Body>(operation, call, () => records)).body;
  }

  /** A search for pgspan's own use, whose hits count as no records. */
  async search(operation: string, body: StoredObject, preference?: string): Promise<SearchResponse> {
    const parameters = { allow_partial_search_results: 'false', ...(preference && { preference }) };
    const call: Call = { method: 'POST', path: pathOf(this.target, '_search'), parameters, body };
    const response = await this.send<SearchResponse>(operation, call);
    requireComplete(this.cluster.name, response);
    return response;
  }

  /** The path names the index, since a cluster may forbid that in the body. The caller checks each reply. */
  async multiSearch(
    operation: string,
    searches: readonly PlacedSearch[],
    { concurrency, maxBytes, shown }: MultiSearchOptions = {},
  ): Promise<{ replies: SearchReply[]; bytes: number }> {
    type Replies = { readonly responses: SearchReply[] };
    const call: Call = {
      method: 'POST',
      path: pathOf(this.target, '_msearch'),
      parameters: concurrency ? { max_concurrent_searches: String(concurrency) } : undefined,
      lines: searches.flatMap(({ header = {}, body }) => [header, body]),
      maxBytes,
      inspect: ({ responses }: Replies) => {
        for (const [at, { status, error }] of responses.entries()) {
          const refusal = error && new Refusal(status, this.cluster.name, error);
          if (refusal?.mayPass && !searches[at]?.mayFail) throw refusal;
        }
      },
    };
    const records = ({ responses }: Replies): number =>
      responses.reduce((sum, reply) => sum + (reply.error ? 0 : recordsIn(reply)), 0);
    const { body, bytes } = await this.exchange(operation, call, records, shown);
    return { replies: body.responses, bytes };
  }

  /** Makes searches see every write that has been acknowledged. */
  refresh(): Promise<void> {
    const { cluster, target, context } = this;
    return context.turn(async () => {
      const { bytes } = await refreshIndexes(cluster, target, context.signal);
      this.meter('Refresh', refreshCall(target), bytes, 0);
    });
  }

  /** The request is never aborted, since the point in time would then exist without anyone knowing its id. */
  openPointInTime(target = this.target, preference?: string): Promise<{ id: string; shards: number }> {
    // A point in time that lacks a shard makes every later search look complete.
    const parameters = {
      keep_alive: firstKeepAlive,
      allow_partial_pit_creation: 'false',
      ...(preference && { preference }),
    };
    const call: Call = { method: 'POST', path: pathOf(target, '_search/point_in_time'), parameters };
    return this.context.turn(async () => {
      const { body, bytes } = await this.cluster.send<Completeness & { pit_id: string }>(call);
      try {
        this.meter('Open point in time', call, bytes, 0);
        requireComplete(this.cluster.name, body);
        return { id: body.pit_id, shards: body._shards?.total ?? 1 };
      } catch (error) {
        await this.release(body.pit_id).catch(() => undefined);
        throw error;
      }
    });
  }

  /** Releases a point in time. It takes no turn, so that a spent budget cannot hold it back. */
  async release(id: string): Promise<void> {
    const call: Call = { method: 'DELETE', path: '/_search/point_in_time', body: { pit_id: [id] } };
    this.meter('Close point in time', call, (await this.cluster.send(call)).bytes, 0);
  }

  exchange<Body>(
    operation: string,
    call: Call,
    records: (body: Body) => number,
    shown?: StoredObject,
  ): Promise<Answer<Body>> {
    return this.context.turn(async () => {
      const answer = await this.cluster.send<Body>(call, this.context.signal);
      this.meter(operation, shown ? { ...call, body: shown } : call, answer.bytes, records(answer.body));
      return answer;
    });
  }

  private meter(operation: string, { method, path, body, lines }: Call, bytes: number, records: number): void {
    this.context.meter({ operation, request: { method, path, body: body ?? lines }, records, bytes, readUnits: 0 });
  }
}

/** What an answer counts for in a budget: its documents, and the groups of an aggregate. */
export function recordsIn({ hits, aggregations }: SearchResponse): number {
  return hits.hits.length + (aggregations?.['#groups']?.buckets?.length ?? 0);
}

function refreshCall(target: string): Call {
  return { method: 'POST', path: pathOf(target, '_refresh') };
}

export function requireWritable({ name, isServerless }: Cluster): void {
  if (!isServerless) return;
  const message = `Cannot write to ${name}: Serverless cannot be made to show a write`;
  throw new SqlError(SqlState.featureNotSupported, message, { hint: 'Write with an OpenSearch client.' });
}

/** Resolves once searches see every write that was acknowledged before. */
export async function refreshIndexes(
  cluster: Cluster,
  target: string,
  signal?: AbortSignal,
): Promise<Answer<Completeness>> {
  requireWritable(cluster);
  const answer = await cluster.send<Completeness>(refreshCall(target), signal).catch((error: unknown) => {
    if (!isDenial(error)) throw error;
    throw new SqlError(error.code, `Cannot refresh ${target}: ${error.message}`, {
      hint: "A write must see all writes before it. Add indices:admin/refresh* to the allowed_actions of pgspan's role for the index.",
    });
  });
  // Unassigned replicas count towards the total, and serve no search.
  const failed = answer.body._shards?.failed ?? 0;
  if (failed === 0) return answer;
  throw new SqlError(SqlState.systemError, `${cluster.name} failed to refresh ${failed} shards of ${target}`, {
    hint: "Check the cluster's health, and that indices:admin/refresh* is allowed on the index.",
  });
}
