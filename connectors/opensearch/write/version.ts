import { parseExactly } from '../../../catalog/values/exact-json.js';
import { jsonText } from '../../../catalog/values/json.js';
import type { Hit } from '../response.js';

/**
 * A document as a versioned read found it. An update indexes it again whole, because the update API merges objects and
 * passes numbers through doubles.
 */
export type Version = Pick<Hit, '_index' | '_id' | '_routing' | '_seq_no' | '_primary_term' | '_source'>;

/** JSON escapes NUL and half pairs, so any document fits a Postgres text. */
export function versionText({ _index, _id, _routing, _seq_no = 0, _primary_term = 0, _source = {} }: Hit): string {
  return jsonText(
    { _index, _id, ...(_routing !== undefined && { _routing }), _seq_no, _primary_term, _source },
    String,
  );
}

export function parseVersion(text: string): Version {
  return parseExactly(text) as Version;
}
