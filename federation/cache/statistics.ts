import type { CalledFunction } from '../../catalog/functions.js';
import type { CacheStatistics } from '../../catalog/services.js';
import { mayUse } from './grants.js';

type Measure = readonly [type: string, value: (statistics: CacheStatistics) => number | undefined];

const measures: Readonly<Record<string, Measure>> = {
  hits: ['bigint', ({ hits }) => hits],
  misses: ['bigint', ({ misses }) => misses],
  hit_rate: ['double precision', ({ hits, misses }) => (hits + misses > 0 ? hits / (hits + misses) : undefined)],
  puts: ['bigint', ({ puts }) => puts],
  invalidated: ['bigint', ({ invalidated }) => invalidated],
  tokens: ['bigint', ({ tokens }) => tokens],
  read_units: ['numeric', ({ readUnits }) => Number(readUnits.toFixed(3))],
  write_units: ['numeric', ({ writeUnits }) => writeUnits],
  vector_write_bytes: ['bigint', ({ vectorWriteBytes }) => Math.round(vectorWriteBytes)],
  store_ms: ['numeric', ({ storeMs }) => Number(storeMs.toFixed(3))],
  embedding_ms: ['numeric', ({ embeddingMs }) => Number(embeddingMs.toFixed(3))],
  store_dollars: ['numeric', ({ storeDollars }) => storeDollars],
  embedding_dollars: ['numeric', ({ embeddingDollars }) => embeddingDollars],
};

export const cacheStatistics: CalledFunction = {
  name: 'cache_statistics',
  comment: 'The hits and the cost of each cache that you may use, since this server started.',
  parameters: [],
  returns: { cache: 'text', ...Object.fromEntries(Object.entries(measures).map(([name, [type]]) => [name, type])) },
  view: 'caches',
  volatility: 'stable',
  async call(_, caller) {
    return [...(caller.services.caches ?? [])]
      .filter(([name]) => mayUse(caller, name))
      .map(([name, cache]) => {
        const statistics = cache.statistics();
        return [name, ...Object.values(measures).map(([, value]) => value(statistics)?.toString() ?? null)];
      });
  },
};
