// Turns tuple domains into the key conditions of Query and GetItem requests.
import { canBeKey, hasKey, type TableIndex } from '../model/layout.js';
import type { DynamoModel } from '../model/table.js';
import { anyValue, isExactTest, pointsOf, type Span, union } from './spans.js';
import { acceptedSpans } from './stored-form.js';
import { attributeId, type TupleDomain, withEntityKeys } from './tuple-domain.js';

/** What one Query or one get reads: values for an index's first keys, and perhaps a span of the next. */
export interface KeyCondition {
  readonly equal: readonly string[];
  readonly span?: Span;
}

export interface Coverage {
  /** They do not overlap. Undefined if the index has to be scanned. */
  readonly conditions: readonly KeyCondition[] | undefined;
  /** Whether the conditions take in nothing outside the domains. */
  readonly exact: boolean;
}

/** A domain as the spans of each of an index's keys, in its order. */
type KeySpans = readonly (readonly Span[])[];

/** Beyond so many combinations of the values of several keys, a span around the later ones is read instead. */
const maxCombinations = 10_000;

/** How to find the items of the domains in the index. Undefined if it may lack some of them. */
export function coverageOf(model: DynamoModel, index: TableIndex, given: readonly TupleDomain[]): Coverage | undefined {
  const domains = withEntityKeys(model, index, given);
  // An item that lacks any key of an index is not in it.
  const sparse = index.keys.filter(({ name }) => !hasKey(model.layout.primary, name));
  if (!domains.every((domain) => sparse.every(({ name }) => domain.has(attributeId(name))))) return undefined;
  let exact = true;

  const spansOf = (domain: TupleDomain): KeySpans => {
    let combinations = 1;
    return index.keys.map((key) => {
      const wanted = domain.get(attributeId(key.name))?.spans ?? anyValue;
      const accepted = acceptedSpans(wanted, (text) => canBeKey(text, key));
      const spans = accepted.exact ? accepted.spans : union(accepted.spans, key.type);
      const tooMany = combinations > 1 && spans.length > 1 && combinations * spans.length > maxCombinations;
      exact &&= accepted.exact && !tooMany;
      if (tooMany) return [{ low: spans[0]?.low, high: spans.at(-1)?.high }];
      combinations *= spans.length;
      return spans;
    });
  };

  // Key by key: a value that domains share is read once, and the first key that is not down to values ends the condition.
  const conditionsOf = (group: readonly KeySpans[], equal: readonly string[]): KeyCondition[] | undefined => {
    const depth = equal.length;
    const key = index.keys[depth];
    if (!key) return [{ equal }];
    const values = group.length === 1 && depth === index.keys.length - 1 && pointsOf(group[0]?.[depth] ?? []);
    // One list of values for the last key needs no grouping, however long it is.
    if (values) return values.map((value) => ({ equal: [...equal, value] }));
    const byValue = groupByValue(group, depth);
    if (byValue) {
      const conditions = Array.from(byValue, ([value, members]) => conditionsOf(members, [...equal, value]));
      return conditions.every((each) => each !== undefined) ? conditions.flat() : undefined;
    }
    if (key.role === 'partition') return undefined;

    const wanted = group.flatMap((each) => each[depth] ?? []);
    const later = group.flatMap((each) => each.slice(depth + 1).flat());
    const spans = union(wanted, key.type);
    exact &&= later.every(({ low, high }) => !low && !high) && spans.every((span) => isExactTest(span, key.type));
    return spans.map((span) => (span.low || span.high ? { equal, span } : { equal }));
  };

  const possible = domains.map(spansOf).filter((each) => each.every(({ length }) => length > 0));
  const conditions = conditionsOf(possible, []);
  return { conditions, exact };
}

function groupByValue(domains: readonly KeySpans[], depth: number): Map<string, KeySpans[]> | undefined {
  const groups = new Map<string, KeySpans[]>();
  for (const domain of domains) {
    const values = pointsOf(domain[depth] ?? []);
    if (!values) return undefined;
    for (const value of values) {
      const group = groups.get(value);
      if (group) group.push(domain);
      else groups.set(value, [domain]);
    }
  }
  return groups;
}

/** Whether the condition gives the whole primary key. */
export function isGet(index: TableIndex, { equal }: KeyCondition): boolean {
  return index.name === undefined && equal.length === index.keys.length;
}
