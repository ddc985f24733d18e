import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { configFor, startPgspan } from '../../sandbox/pgspan.js';
import { Usage } from '../../sandbox/usage.js';
import { failure, useServer } from './rig.js';
import { as, usersOf } from './users.js';

const fixture = { dynamodb: { items: { key: { id: 'S' }, items: [{ id: 'a', n: 1 }] } } };
const folder = mkdtempSync(join(tmpdir(), 'resources-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const rig = useServer((config) => {
  vi.stubEnv('TMPDIR', folder);
  return {
    ...config,
    server: { workers: 2 },
    ...usersOf({ small: { grants: ['*'], limits: { max_disk_mb: 10 } } }),
  };
}, fixture);

const _lookup = "SELECT n FROM items WHERE id = 'a'";
const rows = (megabytes) => `SELECT repeat('x', 500) AS x FROM generate_series(1, ${megabytes * 2000})`;
const diskMegabytes = () => Number.parseInt(execFileSync('du', ['-sm', folder], { encoding: 'utf8' }), 10);

test.each([
  ['a new table', `CREATE TEMP TABLE big AS ${rows(500)}`],
  ['an index', `CREATE TEMP TABLE big AS ${rows(3)}; ${'CREATE INDEX ON big (md5(x)) INCLUDE (x);'.repeat(9)}`],
  ['a cursor that outlives its transaction', `SET work_mem = 64; DECLARE c CURSOR WITH HOLD FOR ${rows(500)}`],
])('%s past max_disk_mb gives that role 53400, and the space comes back', async (_, sql) => {
  const client = await rig.connect(as('small'));
  expect(await failure(client, sql)).toMatchObject({ code: '53400', hint: expect.stringContaining('max_disk_mb') });
  await client.query(`CREATE TEMP TABLE fits AS ${rows(4)}`);
  await (await rig.connect()).query(`CREATE TEMP TABLE larger AS ${rows(12)}; DROP TABLE larger`);
});

test('temporary tables count together, across statements, until they are emptied', async () => {
  const client = await rig.connect(as('small'));
  await client.query(`CREATE TEMP TABLE one AS ${rows(6)}; CREATE TEMP TABLE two (x text)`);
  const before = diskMegabytes();
  expect((await failure(client, `INSERT INTO two ${rows(500)}`)).code).toBe('53400');
  expect(diskMegabytes() - before).toBeLessThan(10);
  await client.query('TRUNCATE one, two');
  await client.query(`INSERT INTO two ${rows(6)}`);
});

test('a start removes the folder that kill -9 left, and not that of a live server', async () => {
  // Deeper than the path of a socket may be.
  const shared = join(folder, 'x'.repeat(100));
  mkdirSync(shared);
  vi.stubEnv('TMPDIR', shared);
  const config = configFor(fixture, { dynamodb: rig.dynamodb.url, opensearch: undefined, prefix: '' });
  const scratchFolders = () => readdirSync(shared).filter((name) => !name.startsWith('pgspan-config-'));
  const killed = await startPgspan(config);
  const [left] = scratchFolders();
  const live = await startPgspan(config);
  onTestFinished(() => live.close());
  process.kill(Usage.of(killed).pid, 'SIGKILL');
  await killed.close();
  const before = scratchFolders();
  expect(before).toHaveLength(2);

  const next = await startPgspan(config);
  await next.close();
  expect(scratchFolders()).toEqual(before.filter((name) => name !== left));
  const client = await live.connect();
  await client.query('CREATE TEMP TABLE kept ()');
  await client.end();
});
