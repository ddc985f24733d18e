import { serialize } from 'pg-protocol';
import { type Random, times } from '../../sandbox/random.js';

/** Random sessions that leave behind, and look for, all that a backend can remember. */

/** What a client sends before it waits for ReadyForQuery. */
export interface Turn {
  readonly text: string;
  readonly messages: Buffer;
}

const values: Record<string, string[]> = {
  'app.tenant': ['north', 'south', '', "it's"],
  'app.who': ['ida', 'max'],
  'App.Mixed': ['one', 'two'],
  'other.n': ['1', '2'],
  TimeZone: ['Asia/Tokyo', 'Europe/Oslo', 'nowhere'],
  DateStyle: ['German', 'SQL, DMY', 'YMD'],
  IntervalStyle: ['iso_8601', 'sql_standard'],
  application_name: ['first', 'second', ''],
  work_mem: ['1MB', '2048'],
  enable_sort: ['off', 'on'],
  random_page_cost: ['1.123456789', '7'],
  search_path: ['public', 'pg_catalog, public'],
  client_encoding: ['UTF8', 'SQL_ASCII'],
  default_transaction_isolation: ['serializable', 'read committed'],
  'plpgsql.print_strict_params': ['on', 'off'],
};
const names = Object.keys(values);
const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;
const dynamic = (sql: string) => `DO $do$ BEGIN EXECUTE ${quoted(sql)}; END $do$`;

export function startUpSettings(random: Random): Record<string, string> {
  const choices = [
    ['app.tenant', 'given'],
    ['app.who', 'anybody'],
    ['TimeZone', 'America/Lima'],
    ['DateStyle', 'Postgres'],
    ['work_mem', '3MB'],
    ['enable_sort', 'off'],
    ['default_transaction_isolation', 'serializable'],
  ];
  return Object.fromEntries(choices.filter(() => random.chance(30)));
}

function setting(random: Random): string {
  const name = random.pick(names);
  const value = quoted(random.pick(values[name]));
  const computed = `${quoted(name.slice(0, 3))} || ${quoted(name.slice(3))}`;
  const call = `set_config(${computed}, ${random.chance(85) ? value : 'NULL'}, ${random.chance(40)})`;
  const command = random.pick([
    `SET ${name} = ${value}`,
    `SET ${name} = ${value}`,
    `SET LOCAL ${name} = ${value}`,
    `SET LOCAL ${name} TO DEFAULT`,
    `RESET ${name}`,
    random.chance(30) ? 'RESET ALL' : `RESET ${name}`,
  ]);
  return random.pick([
    command,
    command,
    dynamic(command),
    `SELECT ${call} IS NULL`,
    `SELECT count(${call}) FROM things`,
    `SELECT ${call} IS NULL, 1 / (random() * 0)::int`,
    `DO $$ BEGIN PERFORM ${call}; RAISE division_by_zero; EXCEPTION WHEN OTHERS THEN NULL; END $$`,
    `DO $$ BEGIN PERFORM ${call}; EXCEPTION WHEN OTHERS THEN NULL; END $$`,
  ]);
}

function look(random: Random): string {
  const name = random.pick(names);
  return random.pick([
    `SELECT ${names.map((each) => `current_setting('${each}', true)`)}`,
    `SELECT ${names.map((each) => `current_setting('${each}', true)`)}`,
    `SELECT current_setting('${name}')`,
    `SHOW ${name}`,
    // After RESET, SET LOCAL and COMMIT, Postgres says that the default value comes from the session.
    `SELECT name, setting, reset_val, source = 'session' AND setting <> reset_val FROM pg_settings WHERE name IN (${names.map(quoted)}) ORDER BY 1`,
    "SELECT current_setting('transaction_isolation'), current_setting('transaction_read_only')",
    "SELECT '2030-01-02 03:04Z'::timestamptz, '1 day 2 s'::interval, count(*) FROM things",
    'SELECT name, parameter_types FROM pg_prepared_statements ORDER BY 1',
    "SELECT name, is_holdable FROM pg_cursors WHERE name = 'c' ORDER BY 1",
    "SELECT to_regclass('pg_temp.t'), to_regproc('pg_temp.f') IS NULL",
    'SELECT random(), random(1, 1000) FROM things',
    'SELECT lastval()',
  ]);
}

function control(random: Random): string {
  const savepoint = random.pick(['a', 'b']);
  return random.pick([
    ...times(3, () => 'BEGIN'),
    random.pick(['START TRANSACTION READ ONLY', 'BEGIN ISOLATION LEVEL REPEATABLE READ']),
    random.pick([
      'SET TRANSACTION READ ONLY',
      'SET TRANSACTION READ WRITE',
      'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE',
    ]),
    ...times(3, () => `SAVEPOINT ${savepoint}`),
    ...times(2, () => `ROLLBACK TO ${savepoint}`),
    `RELEASE ${savepoint}`,
    'COMMIT',
    'COMMIT',
    random.pick(['ROLLBACK', 'COMMIT AND CHAIN', 'ROLLBACK AND CHAIN']),
  ]);
}

function prepared(random: Random): string {
  const name = random.pick(['p', 'q']);
  const prepare = `PREPARE ${name}(int) AS SELECT $1 + ${random.integer(1, 99)}, current_setting('work_mem') FROM things`;
  return random.pick([
    prepare,
    dynamic(`SET LOCAL other.n = 3; ${prepare}; SET other.n = 4`),
    `DO $$ BEGIN EXECUTE ${quoted(prepare)}; RAISE division_by_zero; END $$`,
    ...times(3, () => `EXECUTE ${name}(100)`),
    random.pick([`DEALLOCATE ${name}`, dynamic(`DEALLOCATE ${name}`), 'DEALLOCATE ALL']),
  ]);
}

function seed(random: Random): string {
  const value = random.integer(1, 99) / 100;
  return random.pick([
    `SELECT setseed(${value})`,
    `SELECT (${value}::float8).setseed`,
    `SET seed = ${value}`,
    `SELECT set_config('se' || 'ed', '${value}', true)`,
    dynamic(`SELECT U&"setse\\0065d"(${value})`),
  ]);
}

function cursor(random: Random): string {
  return random.pick([
    'DECLARE c CURSOR FOR SELECT generate_series(1, 9)',
    'DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(11, 19)',
    dynamic('DECLARE c CURSOR WITH HOLD FOR SELECT id FROM things ORDER BY 1'),
    ...times(3, () => 'FETCH c'),
    'CLOSE c',
    'CLOSE ALL',
  ]);
}

function temporary(random: Random): string {
  return random.pick([
    'CREATE TEMP TABLE t (n serial)',
    dynamic('CREATE TEMP TABLE t (n serial)'),
    random.pick(['CREATE TEMP TABLE t (n serial) ON COMMIT DROP', 'SELECT txid_current() > 0']),
    "CREATE FUNCTION pg_temp.f() RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.' || 'who', 'f', false) $$",
    ...times(2, () => 'INSERT INTO t DEFAULT VALUES RETURNING n'),
    'SELECT pg_temp.f()',
    'SELECT n FROM t ORDER BY 1',
    random.pick(['DROP TABLE t', 'DISCARD TEMP', 'DISCARD SEQUENCES']),
  ]);
}

function extended(text: string, rows = 0): Buffer[] {
  return [serialize.parse({ text }), serialize.bind(), serialize.execute({ rows })];
}

/** `status` is that of the last ReadyForQuery. Only some sessions have objects, as those take a worker each. */
export function randomTurn(random: Random, status: string, hasObjects: boolean): Turn {
  const kinds = [setting, setting, setting, look, look, look, prepared, ...(random.chance(30) ? [seed] : [])];
  const alone = [control, control, control, ...(hasObjects ? [cursor, temporary] : [])];
  let statements = [random.pick([...kinds, ...alone])(random)];
  if (random.chance(20)) statements = times(3, () => random.pick(kinds)(random));
  if (random.chance(1)) statements = ['DISCARD ALL'];
  if (status === 'E' && random.chance(80)) statements = [random.pick(['ROLLBACK', 'ROLLBACK TO a', 'ROLLBACK TO b'])];
  if (status === 'I' && /^(SAVEPOINT|RELEASE|ROLLBACK TO)/.test(statements[0]) && random.chance(90))
    statements = ['BEGIN'];
  const text = statements.join('; ');
  if (random.chance(60)) return { text, messages: serialize.query(text) };
  const messages = [
    ...statements.flatMap((sql) => extended(sql, /^SELECT/.test(sql) ? random.pick([0, 0, 1, 50]) : 0)),
    serialize.sync(),
  ];
  return { text: `${text} -- extended`, messages: Buffer.concat(messages) };
}

/** A session starts with a seed, so that its random numbers can be compared. */
export function firstTurn(random: Random): Turn {
  const text = seed(random);
  return { text, messages: serialize.query(text) };
}
