import { parseVersion } from '../dsl/response.js';
import type { Operation } from './destination.js';

/** Painless. A document that was sent in a binary format has floats, decimals and bytes, which JSON shows otherwise. */
const source = JSON.stringify(
  `
boolean same(def stored, def read) {
  if (stored instanceof Map) {
    if (!(read instanceof Map) || stored.size() != read.size()) return false;
    for (def key : stored.keySet()) if (!same(stored[key], read[key])) return false;
  } else if (stored instanceof List) {
    if (!(read instanceof List) || stored.size() != read.size()) return false;
    for (int at = 0; at < stored.size(); at++) if (!same(stored[at], read[at])) return false;
  } else if (stored instanceof BigDecimal) {
    return read instanceof Number && stored.doubleValue() == read.doubleValue();
  } else if (!(stored instanceof byte[])) {
    return String.valueOf(stored) == String.valueOf(read);
  }
  return true;
}
if (ctx._source != params._source && !same(ctx._source, params._source)) return;
ctx.op = 'none';
`.replace(/\s+/g, ' '),
);

/**
 * Makes an operation conditional on the document's contents. An action before it does nothing to the document that was
 * read, and indexes any other again as it is, which moves its sequence number on. It holds the same sequence
 * number, so in the index that was read its script meets no other document. Where scripts are off, it fails by itself.
 */
export function withPrecondition(operation: Operation): Operation {
  const { change, id: _id, routing } = operation;
  if (change.version === undefined) return operation;
  const { _seq_no, _primary_term } = parseVersion(change.version);
  const action = JSON.stringify({ update: { _id, routing, if_seq_no: _seq_no, if_primary_term: _primary_term } });
  const script = `{"script":{"source":${source},"params":${change.version}}}`;
  return { ...operation, lines: [action, script, operation.lines].join('\n'), actions: 2 };
}
