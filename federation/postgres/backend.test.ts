import { readFileSync } from 'node:fs';
import { PGlite } from '@electric-sql/pglite';
import { vector } from '@electric-sql/pglite-pgvector';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { Backend, backendSetUpSql } from './backend.js';
import { databaseName, templateArchive } from './template.js';

/** Each test compares what is read from memory with what Postgres says in SQL, so it fails if an offset is wrong. */

let db: PGlite;
let backend: Backend;
const rows = async (sql) => (await db.query(sql, [], { rowMode: 'array' })).rows;
const nothing = { startUp: {}, committed: {}, customNames: [] };

beforeAll(async () => {
  const loadDataDir = new Blob([readFileSync(templateArchive)]);
  db = await PGlite.create({ database: databaseName, loadDataDir, extensions: { vector } });
  await db.exec(backendSetUpSql);
  backend = new Backend(db.Module);
});
afterEach(async () => {
  await db.exec('ROLLBACK; CLOSE ALL; DEALLOCATE ALL');
  backend.settings.install(nothing);
});
afterAll(() => db.close());

test('every setting that a user may set is read as pg_settings has it, and can be written back', async () => {
  const settable = "pg_settings WHERE context = 'user' AND name !~ '^transaction_(isolation|read_only|deferrable)$'";
  const before = await rows(`SELECT name, setting, source FROM ${settable}`);
  await db.exec(`SELECT set_config(name, setting, false) FROM ${settable}`);
  const { session } = backend.settings.read();
  expect(before.length).toBeGreaterThan(100);
  expect(session).toEqual(Object.fromEntries(before.map(([name, setting]) => [name, setting])));
  backend.settings.install(nothing);
  expect(await rows(`SELECT name, setting, source FROM ${settable}`)).toEqual(before);
  backend.settings.install({ ...nothing, committed: session });
  expect(backend.settings.read().session).toEqual(session);
});

test('the values under SET LOCAL are those that a commit keeps', async () => {
  await db.exec(`SET geqo_seed = 0.123456789; SET app.a = 'old'`);
  await db.exec(`BEGIN READ ONLY; SET LOCAL geqo_seed TO DEFAULT; SET xmloption = document; SET LOCAL xmloption = content;
    SAVEPOINT s; SET LOCAL app.a = 'new'; SET LOCAL enable_sort = off; SET work_mem = 99; SAVEPOINT t; SET LOCAL work_mem = 77`);
  const { session, local } = backend.settings.read();
  expect(session).toEqual({ geqo_seed: '0.123456789', 'app.a': 'old', xmloption: 'document', work_mem: '99' });
  expect(local).toEqual({
    geqo_seed: null,
    xmloption: 'content',
    'app.a': 'new',
    enable_sort: 'off',
    work_mem: '77',
    transaction_isolation: 'read committed',
    transaction_read_only: 'on',
    transaction_deferrable: 'off',
  });
  await db.exec('COMMIT');
  expect(backend.settings.read().session).toEqual(session);
});

test('start-up values are what RESET goes back to, until other ones are installed', async () => {
  const ask = "SELECT current_setting('DateStyle'), current_setting('cpu_tuple_cost'), current_setting('app.a', true)";
  backend.settings.install({ ...nothing, startUp: { datestyle: 'German', cpu_tuple_cost: '2', 'app.a': 'given' } });
  await db.exec("SET DateStyle = SQL; SET app.a = 'set'; RESET ALL");
  expect(await rows(ask)).toEqual([['German, DMY', '2', 'given']]);
  backend.settings.install(nothing);
  await db.exec('RESET ALL');
  expect(await rows(ask)).toEqual([['ISO, MDY', '0.01', null]]);
});

test('prepared statements and cursors are those of the views', async () => {
  await db.exec("SELECT 'é'; PREPARE p AS SELECT 'ü'; DECLARE c CURSOR WITH HOLD FOR SELECT 1");
  const [[time]] = await rows('SELECT prepare_time FROM pg_prepared_statements');
  expect(backend.prepared).toEqual([{ name: 'p', sql: "PREPARE p AS SELECT 'ü'", preparedAt: time.getTime() }]);
  expect(backend.portals).toEqual(['c']);
});

test('the state of random() can be taken and put back', async () => {
  const { random } = backend;
  const first = await rows('SELECT random()');
  expect(await rows('SELECT random()')).not.toEqual(first);
  backend.random = random;
  expect(await rows('SELECT random()')).toEqual(first);
});
