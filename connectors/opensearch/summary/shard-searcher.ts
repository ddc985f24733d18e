import pLimit from 'p-limit';
import type { ReadContext } from '../../../catalog/read.js';
import type { StoredObject } from '../../../catalog/values/stored.js';
import { type SettingsByIndex, settingsCall } from '../discover/listing.js';
import { type Reply, requireAnswer } from '../discover/multi-search.js';
import type { IndexTable } from '../index-table.js';
import { everything } from '../query.js';
import { Searcher } from '../read/searcher.js';
import type { SearchResponse } from '../response.js';
import { pathOf } from '../transport/cluster.js';
import { Refusal } from '../transport/failure.js';

/** One life of an index. Making it again gives another, and so does restoring a snapshot over it. */
export interface Incarnation {
  readonly uuid: string;
  readonly shards: number;
}

const concurrentIndexes = 4;

/** Asks about the indexes and shards behind a table. */
export class ShardSearcher extends Searcher {
  constructor(
    private readonly index: IndexTable,
    context: ReadContext,
  ) {
    super(index, context);
  }

  /** By the name of the index. Empty where the cluster will not tell. */
  async incarnations(): Promise<Map<string, Incarnation>> {
    const call = settingsCall(this.index.target, ['index.uuid', 'index.history.uuid', 'index.number_of_shards']);
    const answer = await this.send<SettingsByIndex>('Get settings', call).catch((error: unknown) => {
      if (error instanceof Refusal) return {} as SettingsByIndex;
      throw error;
    });
    return new Map(
      Object.entries(answer).flatMap(([name, { settings }]) => {
        const { 'index.uuid': uuid, 'index.history.uuid': history = '', 'index.number_of_shards': shards } = settings;
        return uuid && shards ? [[name, { uuid: uuid + history, shards: Number(shards) }]] : [];
      }),
    );
  }

  /** Runs each search on every primary shard of its index, with one request an index, as a cluster may forbid naming indexes in a body. The answers come in that order. */
  async searchShards(
    searches: readonly { readonly index: string; readonly shards: number; readonly body: StoredObject }[],
  ): Promise<SearchResponse[]> {
    const { cluster, watch } = this.index;
    const answers = await pLimit(concurrentIndexes).map(searches, ({ index, shards, body }) => {
      const search = { ...body, ...watch.pipelines.replacement(everything) };
      const lines = Array.from({ length: shards }, (_, shard) => [{ preference: `_shards:${shard}|_primary` }, search]);
      return this.send<{ responses: Reply[] }>('Audit', {
        method: 'POST',
        path: pathOf(index, '_msearch'),
        lines: lines.flat(),
      });
    });
    const replies = answers.flatMap(({ responses }) => responses);
    for (const reply of replies) requireAnswer(cluster.name, reply);
    return replies;
  }
}
