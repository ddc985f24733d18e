import { isObject, type Stored, type StoredObject } from '../../../catalog/values/stored.js';
import { allOf, everything, type Query } from '../dsl/query.js';
import { pathOf } from '../transport/cluster.js';
import { isWithheld } from '../transport/failure.js';
import { type Requester, sameCopies } from '../transport/requester.js';

/**
 * An index's default search pipeline can drop hits and rewrite their `_source`, and it can hide documents. Reads send a
 * pipeline of their own in its place, which does only the hiding.
 */
export interface SearchPipeline {
  /** The documents that it shows. Undefined if that cannot be found out, so that the pipeline must stay in force. */
  readonly filter: Query | undefined;
  /** Set if the pipeline does not cut the list of hits, so that full-text searches may go through it. */
  readonly servesText: boolean;
}

export const noPipeline: SearchPipeline = { filter: everything, servesText: false };
const unfilteringPipeline: SearchPipeline = { filter: everything, servesText: true };
const unknownPipeline: SearchPipeline = { filter: undefined, servesText: true };

const cutting = new Set(['truncate_hits', 'collapse', 'oversample', 'script']);

interface ProcessorResult {
  readonly processor_name: string;
  readonly output_data?: Stored;
}

type Processors = readonly Readonly<Record<string, { readonly query?: Query }>>[];

interface PipelineDefinition {
  readonly request_processors?: Processors;
  readonly response_processors?: Processors;
}

/** Finds out what one table's default pipeline does. */
export class PipelineReader {
  /** Options of a search that the cluster is too old for. */
  readonly unknownOptions = new Set<'search_pipeline' | 'verbose_pipeline'>();

  constructor(private readonly target: string) {}

  /** `names` are those in the indexes' settings, if these can be read. */
  async read(requester: Requester, names: readonly string[] | undefined): Promise<SearchPipeline> {
    if (names?.length === 0 || this.unknownOptions.has('search_pipeline')) return noPipeline;
    const traced = await this.trace(requester);
    if (traced || !names) return traced ?? this.compareCounts(requester);
    const [name, ...others] = new Set(names);
    // Where the indexes disagree, the cluster applies none.
    return name === undefined || others.length > 0 ? noPipeline : this.fetch(requester, name);
  }

  /** The members of a search that set the default pipeline aside altogether. */
  get bypass(): StoredObject {
    return this.replacement(everything);
  }

  /** The members of a search that put a mere filter in place of the default pipeline. */
  replacement(filter: Query | undefined): StoredObject {
    if (!filter || this.unknownOptions.has('search_pipeline')) return {};
    return {
      search_pipeline: filter === everything ? {} : { request_processors: [{ filter_query: { query: filter } }] },
    };
  }

  /** Whether the error is news that the cluster lacks the option. */
  learnLack(option: 'search_pipeline' | 'verbose_pipeline', error: unknown): boolean {
    if (!isWithheld(error) || !/unknown key/i.test(error.reason) || !error.reason.includes(option)) return false;
    this.unknownOptions.add(option);
    return true;
  }

  /** Has the cluster show what it does to a search for everything. That takes no permission, but OpenSearch 2.19. */
  private async trace(requester: Requester): Promise<SearchPipeline | undefined> {
    if (this.unknownOptions.has('verbose_pipeline')) return undefined;
    try {
      const { processor_results: steps = [] } = await requester.send<{ processor_results?: ProcessorResult[] }>(
        'Trace pipeline',
        {
          method: 'POST',
          path: pathOf(this.target, '_search'),
          parameters: { preference: '_shards:0' },
          body: { verbose_pipeline: true, size: 0, track_total_hits: false, query: everything },
        },
      );
      const filtered = steps.findLast(({ processor_name }) => processor_name === 'filter_query');
      const query = filtered ? isObject(filtered.output_data) && filtered.output_data.query : everything;
      const servesText = !steps.some(({ processor_name }) => cutting.has(processor_name));
      return isObject(query) ? { filter: query, servesText } : undefined;
    } catch (error) {
      if (!isWithheld(error)) throw error;
      this.learnLack('verbose_pipeline', error);
      return /requires a search pipeline/.test(error.reason) ? noPipeline : undefined;
    }
  }

  /** A pipeline that cannot be looked into can still be set aside if it hides nothing. */
  private async compareCounts(requester: Requester): Promise<SearchPipeline> {
    const count = { size: 0, track_total_hits: true };
    const unpiped = { ...count, ...this.bypass };
    try {
      // One count on either side allows for a refresh between them.
      const searches = [unpiped, count, unpiped].map((body) => ({ header: { preference: sameCopies }, body }));
      const { replies } = await requester.multiSearch('Trace pipeline', searches, { concurrency: 1 });
      const [before = NaN, piped = NaN, after = NaN] = replies.map((reply) =>
        reply.error ? NaN : reply.hits.total?.value,
      );
      return piped >= Math.min(before, after) ? unfilteringPipeline : unknownPipeline;
    } catch (error) {
      if (this.learnLack('search_pipeline', error)) return noPipeline;
      throw error;
    }
  }

  private async fetch(requester: Requester, name: string): Promise<SearchPipeline> {
    const path = `/_search/pipeline/${encodeURIComponent(name)}`;
    const answer = await requester
      .send<Readonly<Record<string, PipelineDefinition>>>('Get pipeline', { method: 'GET', path })
      .catch((error: unknown) => {
        if (!isWithheld(error)) throw error;
      });
    if (!answer) return this.compareCounts(requester);
    const { request_processors: before = [], response_processors: after = [] } = answer[name] ?? {};
    return {
      filter: allOf(before.flatMap(({ filter_query }) => (filter_query?.query ? [filter_query.query] : []))),
      servesText: ![...before, ...after].flatMap(Object.keys).some((processor) => cutting.has(processor)),
    };
  }
}
