import { SqlError, SqlState } from '../../../catalog/errors.js';
import { jsonText } from '../../../catalog/values/json.js';
import { exists } from '../dsl/query.js';
import { type Hit, numberIn } from '../dsl/response.js';
import type { Layout } from '../mapping/layout.js';
import { AnswerTooLarge } from '../transport/failure.js';
import type { IndexSettings } from './listing.js';
import { batchBytes, type SearchBatcher } from './search-batcher.js';

/** What a mapping does not tell, as far as a bounded look at the documents does. */
export interface Survey {
  readonly documents: number;
  readonly routed: boolean;
  readonly sample: readonly Hit[];
  /** The paths of the fields in which some document has several values. */
  readonly multiValued: ReadonlySet<string>;
}

export interface TableMetadata {
  readonly layout: Layout;
  readonly settings: IndexSettings;
}

/** How many values the search for multi-valued fields may look at in one table. None leaves the cluster. */
const valueBudget = 2_000_000;
const maxFields = 500;
/** So few documents are asked for first, to learn their size. A node builds a whole answer in memory, however large. */
const probeSize = 2;

export async function surveyTable(table: TableMetadata, sampleSize: number, batcher: SearchBatcher): Promise<Survey> {
  const { target, vectorLengths } = table.layout;
  const wanted = Math.min(sampleSize, table.settings.resultWindow);

  /** Fetches fewer documents if they prove too large, for pgspan or for the node's circuit breaker. */
  async function fetchSample(from: number, size: number, bytesEach: number): Promise<readonly Hit[]> {
    if (size <= 0) return [];
    // In this order, the sample takes the first documents of each shard in turn.
    const search = {
      from,
      size,
      sort: ['_doc'],
      track_total_hits: false,
      _source: { excludes: [...vectorLengths.keys()] },
    };
    try {
      return (await batcher.ask(target, [search], size * bytesEach)).flatMap(({ hits }) => hits.hits);
    } catch (error) {
      const isOverload = error instanceof SqlError && error.code === SqlState.insufficientResources;
      if (!(error instanceof AnswerTooLarge || (isOverload && /too large/i.test(error.message)))) throw error;
      return fetchSample(from, Math.floor(size / 8), batchBytes);
    }
  }

  const [counts, probe] = await Promise.all([
    countValues(table, batcher),
    fetchSample(0, Math.min(probeSize, wanted), 0),
  ]);
  if (probe.length === 0) return { ...counts, sample: probe };
  const bytesEach = Math.max(...probe.map(({ _source = {} }) => jsonText(_source, String).length));
  const size = Math.min(wanted, counts.documents, Math.floor(batchBytes / bytesEach));
  return { ...counts, sample: [...probe, ...(await fetchSample(probe.length, size - probe.length, bytesEach))] };
}

async function countValues(
  { layout, settings }: TableMetadata,
  batcher: SearchBatcher,
): Promise<Omit<Survey, 'sample'>> {
  const fields = layout
    .indexedFields()
    .filter((field) => field.docValues && !field.surplus)
    .slice(0, maxFields);
  const valueCounts = Object.fromEntries(fields.map(({ name }, at) => [`#${at}`, { value_count: { field: name } }]));
  const holders = Object.fromEntries(fields.map(({ name }, at) => [`#held${at}`, { filter: exists(name) }]));
  const perShard = Math.max(1, Math.floor(valueBudget / (fields.length + 1) / Math.max(1, settings.shards)));

  const [all, routing, wide] = await batcher.ask(layout.target, [
    { size: 0, track_total_hits: true },
    { size: 0, terminate_after: 1, query: exists('_routing') },
    { size: 0, terminate_after: perShard, aggs: { ...valueCounts, ...holders } },
  ]);
  const isMultiValued = (at: number): boolean =>
    numberIn(wide?.aggregations?.[`#${at}`]) > (wide?.aggregations?.[`#held${at}`]?.doc_count ?? 0);
  return {
    documents: all?.hits.total?.value ?? 0,
    routed: Boolean(routing?.hits.total?.value),
    multiValued: new Set(fields.filter((_, at) => isMultiValued(at)).map(({ path }) => path)),
  };
}
