import { expect, onTestFinished, test } from 'vitest';
import { startCluster } from '../../sandbox/opensearch/opensearch-nodes.js';
import { startPgspan } from '../../sandbox/pgspan.js';

test("an index of documents that exceed the node's heap is discovered and read, as is its neighbour", async () => {
  const cluster = await startCluster();
  onTestFinished(() => cluster.close());
  const put = async (path: string, body: object) => {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(`${cluster.url}/${path}`, { method: 'PUT', headers, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
  };
  const blob = 'x'.repeat(10_000_000);
  await put('huge', { mappings: { properties: { blob: { type: 'keyword', index: false, doc_values: false } } } });
  for (let n = 1; n <= 60; n++) await put(`huge/_doc/${n}?refresh=${n === 60}`, { n, blob });
  await put('small/_doc/1?refresh=true', { n: 1 });

  const server = await startPgspan({ version: 1, schemas: { search: { store: 'opensearch', url: cluster.url } } });
  onTestFinished(() => server.close());
  const client = await server.connect();
  onTestFinished(() => client.end());
  expect((await client.query('SELECT n FROM small')).rows).toEqual([{ n: '1' }]);
  expect((await client.query('SELECT sum(length(blob)) FROM huge')).rows).toEqual([{ sum: '600000000' }]);
});
