import type { StoredObject } from '../../../catalog/values/stored.js';
import { everything, exists, not, nothing, type Query, terms } from '../dsl/query.js';
import { type AggregationResult, numberIn } from '../dsl/response.js';
import type { IndexedField } from '../mapping/layout.js';

/**
 * Something that must hold of the matching documents before the index may answer for `_source`. No mapping proves it,
 * so it is tested on the data, by aggregations inside the search that relies on it.
 */
export type Audit =
  /** No document matches `among`. */
  | { readonly kind: 'none'; readonly among: Query }
  /** No document has several indexed values: `[1, 10]` joins two buckets, and passes `> 4` and `< 6` at once. */
  | { readonly kind: 'single'; readonly field: IndexedField }
  /** A script reads the `_source` of the documents that match `among`. */
  | {
      readonly kind: 'source';
      readonly among: Query;
      readonly field: IndexedField;
      /**
       * What the field must hold: no value; at most one; no empty string; only indexed keywords; whole numbers; whole
       * milliseconds; or one of these numbers.
       */
      readonly holds: 'nothing' | 'one' | 'filled' | 'indexed' | 'integers' | 'millis' | readonly number[];
    };

/** `_doc_count` in a document inflates a bucket's own count, and every document has exactly one sequence number. */
export const documentCount: StoredObject = { value_count: { field: '_seq_no' } };

export function allIndexed(field: IndexedField): Audit {
  const among = field.unindexed;
  return field.unindexedMayBeNull ? { kind: 'source', among, field, holds: 'nothing' } : { kind: 'none', among };
}

/** Audits that `_source` holds no fraction, since an integer field takes 5.7 and indexes 5. */
export function wholeNumbers(field: IndexedField, among: Query = everything): Audit {
  return { kind: 'source', among, field, holds: 'integers' };
}

/** The index holds `["a", "a"]` as one keyword, and likewise a list whose other members it skipped. */
export function oneValue(field: IndexedField): Audit {
  const indexTells = field.docValues && field.kind !== 'keyword';
  if (!indexTells && !field.vouchedSingle) return { kind: 'source', among: everything, field, holds: 'one' };
  return field.docValues ? { kind: 'single', field } : { kind: 'none', among: nothing };
}

/** The index takes `""` for a missing number and for false, but reading such a document gives an error. */
export function noBlanks(field: IndexedField): Audit {
  if (field.kind === 'boolean') return { kind: 'source', among: terms(field.name, ['false']), field, holds: 'filled' };
  const among = field.kind === 'integer' || field.kind === 'float' ? not(exists(field.name)) : nothing;
  return { kind: 'source', among, field, holds: 'filled' };
}

export interface CompiledAudits {
  readonly aggregations: StoredObject;
  passed(results: AggregationResult | undefined): boolean;
  /** The most documents whose `_source` one of the audits read. */
  documentsRead(results: AggregationResult | undefined): number;
}

export function compileAudits(wanted: readonly Audit[]): CompiledAudits {
  const needed = wanted.filter((audit) => audit.kind === 'single' || audit.among !== nothing);
  const audits = [...new Map(needed.map((audit) => [JSON.stringify(audit), audit])).values()];
  return {
    aggregations: Object.fromEntries(audits.map((audit, at) => [`#check${at}`, compile(audit)])),
    passed: (results) => audits.every((audit, at) => holds(audit, results?.[`#check${at}`])),
    documentsRead: (results) =>
      Math.max(
        0,
        ...audits.map(({ kind }, at) => (kind === 'source' ? (results?.[`#check${at}`]?.doc_count ?? 0) : 0)),
      ),
  };
}

function compile(audit: Audit): StoredObject {
  switch (audit.kind) {
    case 'none':
      return { filter: audit.among };
    case 'single': {
      const field = audit.field.name;
      return { filter: exists(field), aggs: { '#values': { value_count: { field } }, '#documents': documentCount } };
    }
    case 'source': {
      const { path, malformed, kind } = audit.field;
      const script = {
        source: strayValueScript,
        params: { path, lenient: malformed !== nothing && kind !== 'boolean', ...scriptTest(audit) },
      };
      return { filter: audit.among, aggs: { '#strays': { sum: { script } } } };
    }
  }
}

function scriptTest({ holds, field }: Extract<Audit, { kind: 'source' }>): StoredObject {
  if (holds === 'indexed') return { holds, name: field.name, longest: Math.min(field.ignoreAbove, 2 ** 31 - 1) };
  return typeof holds === 'string' ? { holds } : { holds: 'listed', bits: bitsOf(holds) };
}

function holds({ kind }: Audit, result: AggregationResult | undefined): boolean {
  if (kind === 'none') return result?.doc_count === 0;
  if (kind === 'source') return numberIn(result?.['#strays']) === 0;
  return numberIn(result?.['#values']) === numberIn(result?.['#documents']);
}

/** A set of doubles in a form that Java and JavaScript spell alike. Adding zero makes the two zeros one. */
function bitsOf(numbers: readonly number[]): StoredObject {
  const bits = new BigInt64Array(Float64Array.from(numbers, (number) => number + 0).buffer);
  return Object.fromEntries(Array.from(bits, (each) => [String(each), true]));
}

/** Painless: 1 for a document whose `_source` fails the audit. One text for all audits, so that it compiles once. */
const strayValueScript = `
void collect(def value, String path, List found) {
  if (value instanceof List) {
    for (def element : value) collect(element, path, found);
  } else if (path.isEmpty()) {
    if (value != null) found.add(value);
  } else if (value instanceof Map) {
    collect(value.get(path), '', found);
    for (int dot = path.indexOf('.'); dot >= 0; dot = path.indexOf('.', dot + 1)) {
      collect(value.get(path.substring(0, dot)), path.substring(dot + 1), found);
    }
  }
}
boolean isWholeMillis(String text) {
  int point = (int) Math.max(text.lastIndexOf('.'), text.lastIndexOf(','));
  if (point < 0) return true;
  int spare = text.contains(':') ? point + 4 : point + 1;
  for (int at = point + 1; at < text.length() && Character.isDigit(text.charAt(at)); at++) {
    if (at >= spare && text.charAt(at) != (char) '0') return false;
  }
  return true;
}
boolean fits(def value, Map params) {
  if (value == '') return params.lenient;
  if (params.holds == 'nothing') return false;
  if (params.holds == 'filled') return true;
  if (params.holds == 'listed') {
    return params.bits.containsKey(Long.toString(Double.doubleToLongBits(Double.parseDouble(value.toString()) + 0.0)));
  }
  if (value instanceof Integer || value instanceof Long) return true;
  if (params.holds == 'millis') return value instanceof String && isWholeMillis(value);
  if (value instanceof Double && Math.abs(value) >= 9e15) return false;
  try {
    return new BigDecimal(value.toString()).stripTrailingZeros().scale() <= 0;
  } catch (NumberFormatException malformed) {
    return params.lenient;
  }
}
List found = new ArrayList();
collect(params._source, params.path, found);
if (params.holds == 'one') return found.size() > 1 ? 1 : 0;
for (def value : found) {
  if (params.holds != 'indexed') {
    if (!fits(value, params)) return 1;
  } else if (value.toString().length() <= params.longest) {
    if (!doc.containsKey(params.name) || !doc[params.name].contains(value.toString())) return 1;
  }
}
return 0;
`.replace(/\s+/g, ' ');
