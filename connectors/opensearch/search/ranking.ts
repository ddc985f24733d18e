import { createHash } from 'node:crypto';
import { SqlError } from '../../../catalog/errors.js';
import type { Match, SearchRequest, TextQuery } from '../../../catalog/search.js';
import { jsonText } from '../../../catalog/values/json.js';
import { Misfit } from '../../../catalog/values/misfit.js';
import { type Stored, type StoredObject, spellingOf } from '../../../catalog/values/stored.js';
import type { Hit } from '../dsl/response.js';
import type { Layout } from '../mapping/layout.js';
import { fieldsMatching } from './queries.js';

export interface ScoredHit extends Hit {
  readonly _score?: Stored;
  readonly highlight?: StoredObject;
}

/**
 * Lucene's own tie-breaker differs between replicas, and `_id` would load every id into the cluster's heap. Where two
 * shards have the same sequence number, the first shard wins.
 */
export const rankTieBreaker = '_seq_no';

/**
 * Replicas score differently, as each counts its deleted documents until it merges them away. So a query always goes to
 * the same copy of each shard, while different queries spread over all.
 */
export function preferenceFor(query: TextQuery): string {
  const text = query.kind === 'words' ? query.words : jsonText(query.query, String);
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}

/** The members of a search that fetch what `matchOf` needs. */
export function projectionFor({ withDocuments, highlight }: SearchRequest, layout: Layout): StoredObject {
  if (!highlight) return { _source: withDocuments };
  const fields = highlight.fields.flatMap((pattern) => fieldsMatching(pattern, layout)).map((name) => [name, {}]);
  // The marks are HTML, so without the encoder a document's own text would be taken for HTML too.
  return {
    _source: withDocuments,
    highlight: { encoder: 'html', ...highlight.options, fields: Object.fromEntries(fields) },
  };
}

export function matchOf(hit: ScoredHit): Match {
  const { _id: id, _index: index, _routing: routing = '', _score: score = null, _source: doc, highlight } = hit;
  try {
    return {
      id,
      index,
      routing,
      score: typeof score === 'number' ? score : Number(spellingOf(score) ?? 0),
      doc: doc && jsonText(doc),
      highlights: highlight && jsonText(highlight),
    };
  } catch (error) {
    if (!(error instanceof Misfit)) throw error;
    throw new SqlError(
      error.code,
      `the document ${JSON.stringify(id)} of ${index} holds ${error.found}, which jsonb cannot`,
      {
        hint: 'Select neither "doc" nor "highlights", and join the table for the columns that you need.',
      },
    );
  }
}
