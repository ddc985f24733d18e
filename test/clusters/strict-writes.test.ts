import { expect, test } from 'vitest';
import { withCleanup } from '../../sandbox/cleanup.js';
import { send } from '../../sandbox/opensearch/load-opensearch.js';
import { startCluster } from '../../sandbox/opensearch/opensearch-nodes.js';
import { startPgspan } from '../../sandbox/pgspan.js';
import { lines } from '../server/rig.js';

test('writes need neither scripts nor index names in a body', { timeout: 900_000 }, () =>
  withCleanup(async (cleanup) => {
    const settings = { 'script.allowed_types': 'none', 'rest.action.multi.allow_explicit_index': false };
    const { url } = cleanup.use(await startCluster({ settings }));
    const index = { mappings: { properties: { n: { type: 'long' } } }, aliases: { days: {} } };
    for (const name of ['day1', 'day2']) await send('PUT', `${url}/${name}`, index);
    const schemas = { search: { store: 'opensearch', url } };
    const pgspan = cleanup.use(await startPgspan({ version: 1, server: { workers: 1, allow_writes: true }, schemas }));
    const client = await pgspan.connect();
    cleanup.defer(() => client.end());

    await client.query('SET pgspan.atomic_writes = off');
    await client.query(
      "INSERT INTO days (_id, _index, n) SELECT n, 'day' || n % 2 + 1, n FROM generate_series(1, 4) n",
    );
    await client.query('UPDATE days SET n = n * 10 WHERE n > 1');
    await client.query('DELETE FROM days WHERE n = 30');
    const rows = await lines(client, 'SELECT _index, n FROM days ORDER BY n');
    expect(rows).toEqual(['day2|1', 'day1|20', 'day1|40']);
  }),
);
