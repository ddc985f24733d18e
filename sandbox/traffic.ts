import type { IncomingHttpHeaders } from 'node:http';

export type Store = 'dynamodb' | 'opensearch';

export interface StoreRequest {
  readonly store: Store;
  /** DynamoDB's own name (`Scan`), or for OpenSearch the endpoint (`search`, `get_index`, `open_pit`, `close_pit`). */
  readonly operation: string;
  readonly method: string;
  /** With its query string. */
  readonly path: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

export function identify(
  method: string,
  path: string,
  headers: IncomingHttpHeaders,
): Pick<StoreRequest, 'store' | 'operation'> {
  const target = headers['x-amz-target'];
  if (typeof target === 'string') return { store: 'dynamodb', operation: target.replace(/^.*\./, '') };
  if (path.includes('/_search/point_in_time')) {
    return { store: 'opensearch', operation: method === 'DELETE' ? 'close_pit' : 'open_pit' };
  }
  if (path.includes('/_search/scroll')) {
    return { store: 'opensearch', operation: method === 'DELETE' ? 'clear_scroll' : 'scroll' };
  }
  // One search and its witness.
  if (/\/_msearch\?max_concurrent_searches=1$/.test(path)) return { store: 'opensearch', operation: 'search' };
  if (path.startsWith('/_cluster/state/metadata/')) return { store: 'opensearch', operation: 'get_index' };
  const isIndex = method === 'GET' && /^\/[^_?/][^/]*$/.test(path);
  return { store: 'opensearch', operation: isIndex ? 'get_index' : (/\/_([a-z_]+)/.exec(path)?.[1] ?? 'info') };
}

/** The body of a `search`, whether it was sent alone or with its witness. */
export function searchIn({ path, body }: Pick<StoreRequest, 'path' | 'body'>) {
  return JSON.parse(path.includes('/_msearch') ? (body.split('\n')[1] ?? '') : body);
}

/** An answer with other members in its search's part. */
export function withSearchAltered(answer: string, changes: object): object {
  const parsed = JSON.parse(answer);
  Object.assign(parsed.responses?.[0] ?? parsed, changes);
  return parsed;
}

interface SearchAnswer {
  readonly hits?: { readonly hits?: readonly unknown[] };
  readonly docs?: readonly { readonly found?: boolean }[];
  readonly responses?: readonly SearchAnswer[];
}

function documentsIn({ hits, docs = [], responses = [] }: SearchAnswer): number {
  const direct = (hits?.hits?.length ?? 0) + docs.filter((doc) => doc.found).length;
  return responses.reduce((sum, response) => sum + documentsIn(response), direct);
}

/** Items scanned or documents returned, according to a successful answer. */
export function recordsIn(operation: string, answer: string): number {
  switch (operation) {
    case 'Scan':
    case 'Query':
      // Spares parsing a megabyte. An attribute of this name cannot match, since its value is an object.
      return Number(/"ScannedCount":\s*(\d+)/.exec(answer)?.[1] ?? 0);
    case 'GetItem':
      return JSON.parse(answer).Item ? 1 : 0;
    case 'BatchGetItem':
      return Object.values(JSON.parse(answer).Responses ?? {}).flat().length;
    case 'SearchVectors':
      return answer.match(/"Score":\s*[-\d]/g)?.length ?? 0;
    case 'search':
    case 'scroll':
    case 'msearch':
    case 'mget':
      return documentsIn(JSON.parse(answer));
    default:
      return 0;
  }
}
