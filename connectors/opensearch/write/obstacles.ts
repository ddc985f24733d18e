import { matchesPattern } from '../../../catalog/naming.js';
import type { Change } from '../../../catalog/writing.js';
import type { Mapping } from '../mapping.js';

interface Alias {
  readonly filter?: object;
  readonly index_routing?: string;
  readonly search_routing?: string;
  readonly is_write_index?: boolean;
}

/** What `GET /<index>` says. */
export interface IndexFacts {
  readonly aliases: Readonly<Record<string, Alias>>;
  readonly mappings: Mapping;
  readonly settings: Readonly<Record<string, string>>;
  readonly data_stream?: string;
}

interface Obstacle {
  readonly reason: string;
  readonly hint: string;
}

const useClient = 'Write with an OpenSearch client.';

/** Why, after such a change to `index`, the next read of `target` might not show what was written. */
export function obstacleTo(
  kind: Change['kind'],
  target: string,
  index: string,
  facts: IndexFacts | undefined,
): Obstacle | undefined {
  const { aliases = {}, settings = {}, data_stream: stream } = facts ?? {};
  const hasReplicas = ['index.number_of_replicas', 'index.number_of_search_replicas'].some(
    (name) => Number(settings[name]) > 0,
  );
  if (settings['index.replication.type'] === 'SEGMENT' && hasReplicas) {
    return { reason: `under segment replication, the replicas of ${index} lag behind a refresh`, hint: useClient };
  }
  if (kind === 'delete') return undefined;

  const pipeline = [settings['index.default_pipeline'], settings['index.final_pipeline']].find(
    (name) => name !== undefined && name !== '_none',
  );
  if (pipeline)
    return { reason: `the ingest pipeline "${pipeline}" of ${index} may alter or drop a document`, hint: useClient };
  if (settings['index.derived_source.enabled'] === 'true') {
    return { reason: `${index} derives _source from indexed values, which are rounded and sorted`, hint: useClient };
  }

  const isNamed = (name: string): boolean => target.split(',').some((pattern) => matchesPattern(pattern, name));
  const [, alias] = Object.entries(isNamed(index) ? {} : aliases).find(([name]) => isNamed(name)) ?? [];
  const hint = `Write to the table of the index ${index}.`;
  if (alias?.filter) return { reason: "the alias's filter may hide the row", hint };
  if (kind !== 'insert') return undefined;

  if (stream) return { reason: "a data stream chooses a row's _index itself", hint: useClient };
  if (alias?.index_routing ?? alias?.search_routing) return { reason: 'the alias has a routing of its own', hint };
  if (alias?.is_write_index === false) return { reason: `${index} is not the alias's write index`, hint };
  return undefined;
}
