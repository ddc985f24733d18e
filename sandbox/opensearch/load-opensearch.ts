import { stringify } from 'lossless-json';
import { chunks, documentsOf, type Fixture, indexesOf, type SearchIndex, type StoredRecord } from '../fixture.js';

/**
 * Loads each table under its name with a prefix, so that several users can share a cluster. Resolves to a function that
 * deletes what it made.
 */
export async function loadOpenSearch(
  url: string,
  prefix: string,
  tables: Fixture['opensearch'] = {},
): Promise<() => Promise<void>> {
  const created: string[] = [];
  async function unload(): Promise<void> {
    for (const indexUrl of created) await send('DELETE', indexUrl);
  }
  try {
    for (const [name, table] of Object.entries(tables)) {
      const isAlias = 'indexes' in table;
      for (const [at, index] of indexesOf(table).entries()) {
        const indexUrl = `${url}/${prefix}${name}${isAlias ? `-${at}` : ''}`;
        await create(indexUrl, index, isAlias ? { [prefix + name]: { filter: table.filter } } : {});
        created.push(indexUrl);
        await fill(indexUrl, index);
      }
    }
    return unload;
  } catch (error) {
    await unload();
    throw error;
  }
}

async function create(indexUrl: string, index: SearchIndex, aliases: object): Promise<void> {
  const fields = Object.entries(index.fields).map(([name, type]) => [name, typeof type === 'string' ? { type } : type]);
  await send('PUT', indexUrl, {
    settings: { number_of_replicas: 0, 'translog.durability': 'async', ...index.settings },
    mappings: { ...index.mappings, properties: Object.fromEntries(fields) },
    aliases,
  });
}

async function fill(indexUrl: string, index: SearchIndex): Promise<void> {
  const documents = documentsOf(index);
  await bulk(indexUrl, documents.slice(0, index.documents.length));
  if (index.later) await send('PUT', `${indexUrl}/_mapping`, { properties: index.later.fields });
  await bulk(indexUrl, documents.slice(index.documents.length));
}

async function bulk(indexUrl: string, documents: readonly StoredRecord[]): Promise<void> {
  for (const chunk of chunks(documents, 5000)) {
    const lines = chunk.flatMap(({ _id, _routing, ...source }) => [{ index: { _id, routing: _routing } }, source]);
    const body = lines.map((line) => `${stringify(line)}\n`).join('');
    const failures = await send('POST', `${indexUrl}/_bulk?refresh=true&filter_path=items.*.error`, body);
    if (failures !== '{}') throw new Error(`OpenSearch refused documents: ${failures.slice(0, 1000)}`);
  }
}

export async function send(method: string, url: string, body?: object | string): Promise<string> {
  const response = await fetch(url, {
    method,
    headers: { 'content-type': 'application/json' },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  const answer = await response.text();
  if (!response.ok) throw new Error(`${method} ${url} failed: ${answer}`);
  return answer;
}
