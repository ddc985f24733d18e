// Serves a small shop from local stores until interrupted. With --once it ends after showing its query.
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import type { Cleanup } from '../sandbox/cleanup.js';
import { demoSize, revenueByCountry, shop } from '../sandbox/datasets/shop.js';
import { loadStores } from '../sandbox/load-stores.js';
import { launchOpenSearch, OpenSearchUnavailable } from '../sandbox/opensearch/launch-opensearch.js';
import { configFor, type RunningPgspan, startPgspan } from '../sandbox/pgspan.js';
import { runScript } from '../sandbox/script.js';

const revenueByStatus = `SELECT status, COUNT(*) AS orders, SUM(amount) AS revenue
FROM dynamodb.orders GROUP BY status`;

async function openSearchIfAvailable(cleanup: Cleanup): Promise<string | undefined> {
  try {
    const { url, stop } = await launchOpenSearch();
    cleanup.defer(stop);
    return url;
  } catch (error) {
    if (!(error instanceof OpenSearchUnavailable)) throw error;
    console.log(`${error.message}\nThe demo goes on with DynamoDB alone.`);
    return undefined;
  }
}

async function show(pgspan: RunningPgspan, sql: string): Promise<void> {
  const client = await pgspan.connect();
  try {
    console.log(`\n${sql};\n`);
    console.table((await client.query(sql)).rows);
    const { rows } = await client.query({ text: `EXPLAIN ANALYZE ${sql}`, rowMode: 'array' });
    console.log(`\nWhat it read, by EXPLAIN ANALYZE:\n\n${rows.join('\n')}\n`);
  } finally {
    await client.end();
  }
}

const { values: options } = parseArgs({ options: { once: { type: 'boolean' } } });

await runScript(async (cleanup) => {
  console.log('Starting the stores and loading the shop...');
  const fixture = shop(demoSize);
  const endpoints = await loadStores(fixture, await openSearchIfAvailable(cleanup), cleanup);
  const pgspan = cleanup.use(await startPgspan({ ...configFor(fixture, endpoints), log_level: 'warn' }));
  await show(pgspan, endpoints.opensearch ? revenueByCountry : revenueByStatus);
  if (options.once) return;
  console.log(`Try your own queries; \\dt lists the tables. Ctrl-C ends the demo.\n\n  psql "${pgspan.url}"\n`);
  await once(process, 'SIGINT');
});
