import { jsonText } from '../../../catalog/values/json.js';
import type { StoredObject } from '../../../catalog/values/stored.js';
import type { Cluster } from '../cluster.js';
import { leavesOf, valueAt } from '../decode/source-path.js';
import { type Cause, Refusal, requireComplete } from '../failure.js';
import type { IndexedField, Layout } from '../layout.js';
import { exists, nothing } from '../query.js';
import { type Hit, numberIn, type SearchResponse } from '../response.js';
import type { Settings } from './listing.js';

/** What a mapping does not tell, as far as a bounded look at the documents does. */
export interface Survey {
  readonly documents: number;
  readonly routed: boolean;
  readonly sample: readonly Hit[];
  /** By path. */
  readonly multiValued: ReadonlySet<string>;
  /** By name in queries: see `Evidence`. */
  readonly gaps: ReadonlySet<string>;
}

export interface Subject {
  readonly layout: Layout;
  readonly settings: Settings;
}

type Reply = SearchResponse & { readonly status: number; readonly error?: Cause };

/** How many values the search for multi-valued fields may look at in one table. None leaves the cluster. */
const valueBudget = 2_000_000;
const maxFields = 500;

/** Surveys several tables with one request. Each result throws its table's own error. */
export async function survey(
  cluster: Cluster,
  subjects: readonly Subject[],
  sampleSize: number,
  signal: AbortSignal,
): Promise<(() => Survey)[]> {
  const plans = subjects.map((subject) => planSurvey(subject, sampleSize));
  const lines = plans.flatMap(({ target, searches }) => searches.flatMap((search) => [{ index: target }, search]));
  const { body } = await cluster.send<{ responses: Reply[] }>({ method: 'POST', path: '/_msearch', lines }, signal);
  return plans.map(({ searches, conclude }) => {
    const replies = body.responses.splice(0, searches.length);
    return () => {
      for (const reply of replies) {
        if (reply.error) throw new Refusal(reply.status, cluster.name, reply.error);
        requireComplete(cluster.name, reply);
      }
      return conclude(replies);
    };
  });
}

interface SurveyPlan {
  readonly target: string;
  readonly searches: readonly StoredObject[];
  conclude(replies: readonly Reply[]): Survey;
}

function planSurvey({ layout, settings }: Subject, sampleSize: number): SurveyPlan {
  const fields = layout
    .paths()
    .map((path) => layout.field(path))
    .filter((field) => typeof field !== 'string')
    .filter((field) => field.docValues && !field.surplus)
    .slice(0, maxFields);
  const valueCounts = Object.fromEntries(fields.map(({ name }, at) => [`#${at}`, { value_count: { field: name } }]));
  const holders = Object.fromEntries(fields.map(({ name }, at) => [`#held${at}`, { filter: exists(name) }]));
  const size = Math.min(sampleSize, settings.resultWindow);
  const perShard = (documents: number): number => Math.max(1, Math.floor(documents / Math.max(1, settings.shards)));
  const excludes = layout.paths().filter((path) => layout.properties(path).some(({ type }) => type === 'knn_vector'));

  return {
    target: layout.target,
    searches: [
      { size: 0, track_total_hits: true },
      { size: 0, terminate_after: 1, query: exists('_routing') },
      // The first documents of a shard are its oldest, which a later change of the mapping has passed by.
      { size, terminate_after: perShard(size), track_total_hits: true, _source: { excludes }, aggs: valueCounts },
      { size: 0, terminate_after: perShard(valueBudget / (fields.length + 1)), aggs: { ...valueCounts, ...holders } },
    ],
    conclude([count, routing, oldest, wide]) {
      const sample = oldest?.hits.hits ?? [];
      const isMultiValued = (at: number): boolean =>
        numberIn(wide?.aggregations?.[`#${at}`]) > (wide?.aggregations?.[`#held${at}`]?.doc_count ?? 0);
      const hasGap = (field: IndexedField, at: number): boolean =>
        numberIn(oldest?.aggregations?.[`#${at}`]) < valuesToIndex(field, sample);
      return {
        documents: count?.hits.total?.value ?? 0,
        routed: Boolean(routing?.hits.total?.value),
        sample,
        multiValued: new Set(fields.filter((_, at) => isMultiValued(at)).map(({ path }) => path)),
        gaps: new Set(fields.filter(hasGap).map(({ name }) => name)),
      };
    },
  };
}

/** How many values the field must hold at least for these documents, by the mapping of today. */
function valuesToIndex(field: IndexedField, sample: readonly Hit[]): number {
  // Which values are malformed only OpenSearch knows, and conditions allow for them anyway.
  if (field.normalized || (field.kind !== 'keyword' && field.unindexed !== nothing)) return 0;
  const path = field.path.split('.');
  let count = 0;
  for (const { _source: source = {} } of sample) {
    const texts = leavesOf(valueAt(source, path)).map((leaf) =>
      typeof leaf === 'string' ? leaf : jsonText(leaf, String),
    );
    count += new Set(texts.filter((text) => text !== '' && text.length <= field.ignoreAbove)).size;
  }
  return count;
}
