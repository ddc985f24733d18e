// The SQL functions of the semantic cache, and pgspan.embed.

import { parse as parseArray } from 'postgres-array';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Arguments, CalledFunction, Caller } from '../../catalog/functions.js';
import { matchesPattern } from '../../catalog/naming.js';
import type { CacheStatistics, Question, SemanticCache } from '../../catalog/services.js';
import { arrayLiteral } from '../../catalog/values/array-literal.js';

const cache = { name: 'cache', type: 'text' };
const question = { name: 'question', type: 'text' };
const scope = { name: 'scope', type: 'text', default: "''" };

/** Immutable, so that the planner knows the vector of `ORDER BY embedding <=> pgspan.embed('…')`. */
const embed: CalledFunction = {
  name: 'embed',
  comment: 'The vector of a text, by the configured embedding model.',
  parameters: [{ name: 'input', type: 'text' }],
  returns: 'vector',
  volatility: 'immutable',
  async call({ input }, { role, services: { embedder } }, context) {
    if (!role.mayEmbed) {
      throw new SqlError(SqlState.insufficientPrivilege, 'permission denied for function embed', {
        hint: `Remove "embed: false" from the role ${role.name}.`,
      });
    }
    if (!embedder) {
      throw new SqlError(SqlState.configFileError, 'no embedding model is configured', {
        hint: 'Add an "embedding" section to pgspan.yaml, with the provider bedrock, openai or local.',
      });
    }
    return [[input == null ? null : JSON.stringify((await embedder.embed(input, context)).vector)]];
  },
};

const cacheGet: CalledFunction = {
  name: 'cache_get',
  comment: "The nearest live entry within the cache's threshold, if there is one. A hit extends its life.",
  parameters: [cache, question, scope],
  returns: {
    answer: 'text',
    distance: 'double precision',
    question: 'text',
    sources: 'text[]',
    expires_at: 'timestamptz',
  },
  // An extension changes no answer, and only a call that is not volatile gives its worker back while it waits.
  volatility: 'stable',
  async call(args, caller, context) {
    const hit = await grantedCache(caller, required(args, 'cache')).get(questionOf(args), context);
    if (!hit) return [];
    return [[hit.answer, String(hit.distance), hit.question, arrayLiteral(hit.sources), hit.expiresAt.toISOString()]];
  },
};

const cachePut: CalledFunction = {
  name: 'cache_put',
  comment: 'Stores an answer. Returns false instead if one of its sources has been invalidated since it was read.',
  parameters: [
    cache,
    question,
    { name: 'answer', type: 'text' },
    { name: 'sources', type: 'text[]', default: "'{}'" },
    scope,
    { name: 'read_at', type: 'timestamptz', default: 'NULL' },
  ],
  returns: 'boolean',
  volatility: 'volatile',
  async call(args, caller, context) {
    const target = writableCache(args, caller);
    const entry = { ...questionOf(args), answer: required(args, 'answer'), sources: sourcesOf(args) };
    const stored = await target.put(entry, readAtOf(args), context);
    if (!stored) {
      const problem = 'the answer was not cached, because a source may have changed since it was read';
      caller.notice(problem, 'A later miss can store a fresh one. If this one is fresh, pass read_at.');
    }
    return [[String(stored)]];
  },
};

const cacheInvalidate: CalledFunction = {
  name: 'cache_invalidate',
  comment: 'Removes every entry that was built on the source, and returns their number.',
  parameters: [cache, { name: 'source', type: 'text' }],
  returns: 'bigint',
  volatility: 'volatile',
  async call(args, caller, context) {
    return [[String(await writableCache(args, caller).invalidate(required(args, 'source'), context))]];
  },
};

type Statistic = readonly [type: string, value: (statistics: CacheStatistics) => number | undefined];

const measures: Readonly<Record<string, Statistic>> = {
  hits: ['bigint', ({ hits }) => hits],
  misses: ['bigint', ({ misses }) => misses],
  hit_rate: ['double precision', ({ hits, misses }) => (hits + misses > 0 ? hits / (hits + misses) : undefined)],
  puts: ['bigint', ({ puts }) => puts],
  invalidated: ['bigint', ({ invalidated }) => invalidated],
  tokens: ['bigint', ({ tokens }) => tokens],
  read_units: ['numeric', ({ store }) => Number(store.readUnits.toFixed(3))],
  write_units: ['numeric', ({ store }) => store.writeUnits],
  vector_write_bytes: ['bigint', ({ store }) => Math.round(store.vectorWriteBytes)],
  store_ms: ['numeric', ({ storeMs }) => Number(storeMs.toFixed(3))],
  embedding_ms: ['numeric', ({ embeddingMs }) => Number(embeddingMs.toFixed(3))],
  store_dollars: ['numeric', ({ store }) => Number(store.dollars.toPrecision(6))],
  embedding_dollars: ['numeric', ({ embeddingDollars: dollars }) => dollars && Number(dollars.toPrecision(6))],
};

const cacheStatistics: CalledFunction = {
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

export const cacheFunctions: readonly CalledFunction[] = [embed, cacheGet, cachePut, cacheInvalidate, cacheStatistics];

function mayUse({ role }: Caller, name: string): boolean {
  return role.caches.some((pattern) => matchesPattern(pattern, name));
}

function grantedCache(caller: Caller, name: string): SemanticCache {
  const cache = caller.services.caches?.get(name);
  if (!cache) {
    throw new SqlError(SqlState.undefinedObject, `cache "${name}" does not exist`, {
      hint: 'Caches are listed under "caches" in pgspan.yaml. The view pgspan.caches shows those that you may use.',
    });
  }
  if (!mayUse(caller, name)) {
    throw new SqlError(SqlState.insufficientPrivilege, `permission denied for cache ${name}`, {
      hint: `List it under "caches" of the role ${caller.role.name}.`,
    });
  }
  return cache;
}

function writableCache(args: Arguments, caller: Caller & { readonly readOnly: boolean }): SemanticCache {
  const granted = grantedCache(caller, required(args, 'cache'));
  if (caller.readOnly) {
    throw new SqlError(SqlState.readOnly, 'cannot change a cache in a read-only transaction');
  }
  return granted;
}

function invalid(problem: string, hint: string): SqlError {
  return new SqlError(SqlState.invalidParameterValue, problem, { hint });
}

/** A tenant that is NULL by mistake must not land in the scope that everyone shares. */
function required(args: Arguments, name: string): string {
  const value = args[name];
  if (value == null) throw invalid(`the argument "${name}" is NULL`, 'Give it a value, or leave out an optional one.');
  return value;
}

function questionOf(args: Arguments): Question {
  return { question: required(args, 'question'), scope: required(args, 'scope') };
}

function sourcesOf(args: Arguments): string[] {
  const sources: unknown[] = parseArray(required(args, 'sources'));
  if (sources.every((source) => typeof source === 'string')) return [...new Set(sources)];
  throw invalid('the sources must be a list of texts', 'Give an array of one dimension, without NULLs.');
}

function readAtOf({ read_at: written }: Arguments): Date | undefined {
  if (written == null) return undefined;
  const time = new Date(written);
  if (/^\d{4}-.*\d$/.test(written) && !Number.isNaN(time.getTime())) return time;
  throw invalid(`cannot take ${written} for read_at`, 'Give the time at which the sources were read, such as now().');
}
