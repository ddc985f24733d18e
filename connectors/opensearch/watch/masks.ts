import type { Stored } from '../../../catalog/values/stored.js';
import { leavesOf, valueAt } from '../decode/source-path.js';
import { allOf, anyOf, exists, nothing, type Query, terms } from '../dsl/query.js';
import type { Hit, SearchReply } from '../dsl/response.js';
import type { IndexedField } from '../mapping/layout.js';
import { isRejection, Refusal, requireAnswer } from '../transport/failure.js';
import type { Requester } from '../transport/requester.js';
import { SharedRequests } from './shared-requests.js';

interface FirstDocuments {
  readonly '#indexes'?: { readonly buckets: readonly { readonly '#first': { hits: { hits: readonly Probed[] } } }[] };
}

type Probed = Hit & { readonly matched_queries?: readonly string[] };

interface MaskSample {
  readonly hasMasks: boolean;
  /** The first documents with the field, of each index that has any. */
  readonly byIndex: readonly (readonly Probed[])[];
}

const operation = 'Look for masks';
/** The most values that one probe searches for. Each may be a clause, of which a search has 1,024. */
const valuesPerProbe = 200;
const documentsPerIndex = 10;
/** One round learns the values and one searches for them. The rest are for documents that keep changing. */
const mostRounds = 4;

/**
 * OpenSearch rejects this search for its unknown hint. For a user with masks the plugin first replaces the hint of each
 * terms aggregation, so the search succeeds.
 */
const maskTest = {
  size: 0,
  query: nothing,
  aggs: { '#hinted': { terms: { field: '_index', execution_hint: 'pgspan' } } },
};

/**
 * Finds the fields that the security plugin may show differently from how it indexes them. No user can ask for its own
 * rules, so `maskTest` tells whether there are any masks, and the first documents of each index tell which fields are
 * spared. They also give away a hidden field whose members or sub-fields stay searchable.
 */
export class MaskDetector {
  /** By field and indexes, what their first documents last showed. With these a probe takes one request. */
  private readonly shown = new Map<string, ReadonlySet<string>>();
  private readonly probes = new SharedRequests<boolean>();

  /** The paths of those fields that may have been masked at some moment after `since`. */
  async find(
    requester: Requester,
    fields: readonly IndexedField[],
    indexes: readonly string[],
    since: number,
  ): Promise<string[]> {
    const groups = Array.from({ length: Math.ceil(indexes.length / valuesPerProbe) }, (_, at) =>
      indexes.slice(at * valuesPerProbe, (at + 1) * valuesPerProbe),
    );
    const probes = [...new Set(fields)].flatMap((field) =>
      groups.map(async (group) => ((await this.share(requester, field, group, since)) ? [field.path] : [])),
    );
    return (await Promise.all(probes)).flat();
  }

  private share(requester: Requester, field: IndexedField, indexes: string[], since: number): Promise<boolean> {
    const key = JSON.stringify([field.name, field.type, indexes]);
    return this.probes.sentSince(since, key, requester.context.signal, () =>
      this.probe(requester, field, indexes, key).catch((error: unknown) => {
        // A field that cannot be probed counts as masked.
        if (isRejection(error)) return true;
        throw error;
      }),
    );
  }

  private async probe(requester: Requester, field: IndexedField, indexes: string[], key: string): Promise<boolean> {
    let sought = this.shown.get(key) ?? new Set<string>();
    for (let round = 0; round < mostRounds; round++) {
      const { hasMasks, byIndex } = await sample(requester, field, indexes, sought);
      const leavesIn = ({ _source = {} }: Hit): readonly Stored[] => leavesOf(valueAt(_source, field.path.split('.')));
      const hits = byIndex.flat();
      if (!field.surplus && hits.some((hit) => leavesIn(hit).length === 0)) return true;
      if (!hasMasks) return false;

      // From version 2.19.3, `exists` finds no document by a masked field, unless it has the doc values of a keyword.
      if (byIndex.length < indexes.length && !(field.kind === 'keyword' && field.docValues)) return true;
      if (field.kind === 'text') return false;
      // A mask alters only strings. Earlier versions leave no other trace on a date or number.
      if (field.kind !== 'keyword' && field.kind !== 'boolean')
        return hits.flatMap(leavesIn).some((leaf) => typeof leaf === 'string');
      if (!losesTermsIfMasked(field)) return true;

      const termIn = (hit: Hit): string | undefined => termAmong(leavesIn(hit), field);
      if (!byIndex.every((first) => first.some((hit) => termIn(hit) !== undefined))) return true;
      const values = new Set<string>();
      for (const hit of hits) {
        const value = termIn(hit);
        if (value === undefined) continue;
        if (sought.has(value) && !hit.matched_queries) return true;
        values.add(value);
      }
      if ([...values].every((value) => sought.has(value))) return false;
      sought = values;
      this.shown.set(key, values);
    }
    return true;
  }
}

/** The plugin withholds the terms of a masked field and of its sub-field `keyword`, whatever the mask does to a value. */
function losesTermsIfMasked({ name, path, docValuesOnly }: IndexedField): boolean {
  return !docValuesOnly && (name === path || name === `${path}.keyword`);
}

/** A value to search for. A fraction is of no use, since the answer may respell it. */
function termAmong(leaves: readonly Stored[], { ignoreAbove }: IndexedField): string | undefined {
  return leaves
    .filter((leaf) => typeof leaf === 'string' || typeof leaf === 'boolean' || Number.isSafeInteger(leaf))
    .map(String)
    .find(({ length }) => length <= ignoreAbove);
}

/** An aggregation fetches the documents, since a search pipeline may drop or alter the hits themselves. */
async function sample(
  requester: Requester,
  field: IndexedField,
  indexes: readonly string[],
  sought: ReadonlySet<string>,
): Promise<MaskSample> {
  const size = Math.min(documentsPerIndex, Math.floor(valuesPerProbe / indexes.length));
  const found = { bool: { filter: [holdsAny(field, [...sought])], _name: 'found' } };
  const first = { top_hits: { size, sort: ['_doc'], _source: [field.path] } };
  const search = {
    query: { bool: { filter: [allOf([exists(field.name), terms('_index', indexes)])], should: [found] } },
    size: 0,
    track_total_hits: false,
    terminate_after: size,
    aggs: { '#indexes': { terms: { field: '_index', size: indexes.length }, aggs: { '#first': first } } },
  };
  const searches = [{ header: { preference: '_shards:0' }, body: maskTest }, { body: search }];
  const [tested, sampled] = (await requester.multiSearch(operation, searches)).replies as [SearchReply, SearchReply];
  const { name: store } = requester.cluster;
  const hasMasks = !tested.error || !new Refusal(tested.status, store, tested.error).reason.includes('execution_hint');
  if (hasMasks) requireAnswer(store, tested);
  requireAnswer(store, sampled);
  const buckets = (sampled.aggregations as FirstDocuments | undefined)?.['#indexes']?.buckets ?? [];
  return { hasMasks, byIndex: buckets.map((each) => each['#first'].hits.hits) };
}

function holdsAny({ name, kind }: IndexedField, values: readonly string[]): Query {
  if (kind === 'keyword') return terms(name, values);
  return anyOf(values.map((query) => ({ match: { [name]: { query, lenient: true } } })));
}
