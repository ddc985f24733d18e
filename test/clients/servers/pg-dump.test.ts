import { connect as connectTo, createServer } from 'node:net';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cleanup } from '../../../sandbox/cleanup.js';
import { listenOnLoopback } from '../../../sandbox/loopback.js';
import { tables } from '../expected.js';
import { run, useShop } from '../harness.js';
import { pgDumpProgram, psqlProgram } from '../postgres-programs.js';
import { startPostgres } from './postgres.js';

const totals = 'SELECT status, sum(amount) FROM dynamodb.orders GROUP BY 1';
const shop = useShop({
  settings: { views: { totals }, materialized_views: { kept_totals: { sql: totals, refresh_seconds: 0 } } },
});
const cleanup = new Cleanup();
let postgres: string;
let port: string;

/** pg_dump refuses any server that is newer than itself, and conda-forge has no release 19. This relay tells it 18. */
async function startRelay(): Promise<string> {
  const relay = createServer((client) => {
    const server = connectTo(Number(shop.env.PGPORT), shop.env.PGHOST);
    client.on('error', () => server.destroy()).pipe(server);
    server.on('error', () => client.destroy()).on('end', () => client.end());
    server.on('data', (bytes) =>
      client.write(bytes.toString('latin1').replace('server_version\x0019', 'server_version\x0018'), 'latin1'),
    );
  });
  cleanup.defer(() => relay.close());
  return String(await listenOnLoopback(relay));
}

beforeAll(async () => {
  [postgres, port] = await Promise.all([startPostgres(cleanup), startRelay()]);
});
afterAll(() => cleanup.run());

function psql(url: string, input: string): Promise<string> {
  return run(psqlProgram, ['--no-psqlrc', '--quiet', '--csv', '--set=ON_ERROR_STOP=1', url], { input });
}

test.each([
  ['with COPY', 'copied', []],
  ['with INSERT', 'inserted', ['--rows-per-insert=500']],
])('a whole dump %s restores into Postgres with the same rows and keys', async (_, database, format) => {
  const options = ['--no-owner', '--no-privileges', '--exclude-extension=vector', ...format];
  const dump = await run(pgDumpProgram, options, { env: { ...shop.env, PGPORT: port } });
  await psql(postgres, `CREATE DATABASE ${database}`);
  const copy = postgres.replace('/postgres?', `/${database}?`);
  await psql(copy, dump);

  const contents = [
    "SET TimeZone = 'UTC';",
    ...[...tables, 'totals', 'kept_totals'].map((table) => `SELECT t::text FROM ${table} t ORDER BY 1;`),
    "SELECT conname FROM pg_constraint WHERE contype IN ('p', 'f') AND conrelid::regclass::text !~ '^pg_' ORDER BY 1;",
  ].join('\n');
  const restored = await psql(copy, contents);
  expect(restored).toContain('orders_pkey');
  expect(restored).toBe(await psql(shop.url, contents));
});

test('a plain dump changes no privileges in pg_catalog, and has nothing of pgspan itself', async () => {
  const dump = await run(pgDumpProgram, ['--schema-only'], { env: { ...shop.env, PGPORT: port } });
  expect(dump).toContain('CREATE TABLE dynamodb.orders');
  expect(dump).not.toMatch(/(GRANT|REVOKE).* pg_catalog\.|file_fdw|pgspan_|(SCHEMA|FUNCTION|VIEW|TABLE|SERVER) pgspan/);
});

test('restricting foreign tables leaves store tables readable, and restricting views holds', async () => {
  const restrict = "SET restrict_nonsystem_relation_kind = 'view, foreign-table';";
  expect(await psql(shop.url, `${restrict} SELECT count(*) FROM opensearch.customers`)).toBe('count\n1000\n');
  await expect(psql(shop.url, `${restrict} TABLE totals`)).rejects.toThrow('non-system view "totals" is restricted');
});
