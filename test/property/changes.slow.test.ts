import { PGlite } from '@electric-sql/pglite';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { startDynalite } from '../../sandbox/dynamodb/dynalite.js';
import { send } from '../../sandbox/opensearch/load-opensearch.js';
import { configFor, startPgspan, uniquePrefix } from '../../sandbox/pgspan.js';
import { Random, times } from '../../sandbox/random.js';
import { startRelay } from '../../sandbox/relay.js';
import { lines } from '../server/rig.js';
import { openSearchUrl } from '../support/opensearch.js';
import { dynamoTable, mostRows, searchAlias, searchIndex, tags } from './changing-stores.js';
import { Turnstile } from './turnstile.js';

/** Changes a table between two requests of a statement. The answer must be that of the table before or after, or 40001. */

const firstSeed = Number(process.env.PGSPAN_TEST_SEED ?? 1);
const episodesPerSeed = 40;
const seeds = times(
  Math.ceil(Number(process.env.PGSPAN_TEST_EPISODES ?? 80) / episodesPerSeed),
  (at) => firstSeed + at,
);

const reference = new PGlite();
afterAll(() => reference.close());

function randomRead(random, { name, id }, other) {
  const tag = `'${random.pick(tags)}'`;
  const keys = times(random.integer(1, 12), () => `'r${random.integer(0, mostRows)}'`);
  const where = random.pick([
    'true',
    'true',
    `t.tag = ${tag}`,
    `t.tag >= ${tag}`,
    `t.n > ${random.integer(0, mostRows / 2)}`,
    `t.${id} = 'r${random.integer(0, 9)}'`,
    `t.${id} IN (${keys})`,
  ]);
  return random.pick([
    `SELECT ${id}, n::int, tag FROM ${name} t WHERE ${where}`,
    `SELECT n::int FROM ${name} t WHERE ${where}`,
    `SELECT count(*), max(n)::int FROM ${name} t WHERE ${where}`,
    `SELECT tag, count(*) FROM ${name} t WHERE ${where} GROUP BY tag`,
    `SELECT ${id}, count(*) FROM ${name} t WHERE ${where} GROUP BY ${id}`,
    `SELECT n::int, tag FROM ${name} t WHERE ${where} ORDER BY t.n DESC LIMIT ${random.integer(1, 12)}`,
    `SELECT o.n::int, t.n::int FROM ${other.name} o JOIN ${name} t ON t.${id} = o.${other.id} WHERE o.n < 12`,
    `SELECT o.n::int, t.n::int FROM ${other.name} o JOIN ${name} t ON t.tag = o.tag WHERE o.n < 3`,
    `SELECT o.n::int FROM ${other.name} o LEFT JOIN ${name} t ON t.${id} = o.${other.id}`,
    `SELECT t.n::int, u.n::int FROM ${name} t JOIN ${name} u ON u.n = t.n + 1 WHERE ${where}`,
  ]);
}

/** Its effect is on one row at most, so that it is atomic in either store. */
function randomWrite(random, { name }) {
  const n = random.integer(0, mostRows / 2 - 1);
  const update = (rows) => rows.map((row) => (row.n === n ? { ...row, tag: 'elm' } : row));
  return random.pick([
    { sql: `DELETE FROM ${name} WHERE n = ${n}`, effect: (rows) => rows.filter((row) => row.n !== n) },
    { sql: `UPDATE ${name} SET tag = 'elm' WHERE n = ${n}`, effect: update },
  ]);
}

async function answerOn(contents, sql) {
  for (const [{ name, id }, rows] of contents) {
    await reference.exec(`DROP TABLE IF EXISTS ${name}; CREATE TABLE ${name} (${id} text, n bigint, tag text)`);
    const records = 'json_to_recordset($1::text::json) r (id text, n bigint, tag text)';
    await reference.query(`INSERT INTO ${name} SELECT * FROM ${records}`, [JSON.stringify(rows)]);
  }
  const { rows } = await reference.query(sql, [], { rowMode: 'array' });
  return rows.map((row) => row.map((value) => value ?? 'NULL').join('|')).sort();
}

const ways = {
  simple: (client, sql) => lines(client, sql),
  extended: (client, sql) => lines(client, `${sql} OFFSET $1`, [0]),
  async cursor(client, sql) {
    try {
      const first = await lines(client, `BEGIN; DECLARE c CURSOR FOR ${sql}; FETCH 3 FROM c`);
      return [...first, ...(await lines(client, 'FETCH ALL FROM c'))];
    } finally {
      await client.query('ROLLBACK');
    }
  },
};

const sorted = (rows) => rows.map(({ id, n, tag }) => `${id}|${n}|${tag}`).sort();

async function startWorld(random) {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup.run());
  const [url, prefix] = [openSearchUrl(), uniquePrefix('changes')];
  const dynalite = cleanup.use(await startDynalite());
  const tables = [
    dynamoTable(random, dynalite.client),
    searchIndex(random, url, prefix),
    searchAlias(random, url, prefix),
  ];
  cleanup.defer(async () => void (await send('DELETE', `${url}/${prefix}*`)));
  for (const table of tables) await table.create();
  const relays = [cleanup.use(await startRelay(dynalite.endpoint)), cleanup.use(await startRelay(url))];
  const endpoints = { dynamodb: relays[0].url, opensearch: relays[1].url, prefix };
  const config = configFor({}, endpoints, { opensearch: { tables: { docs: {}, latest: {} } } });
  const pgspan = cleanup.use(
    await startPgspan({ ...config, refresh_seconds: 0, server: { workers: 2, allow_writes: true } }),
  );
  const clients = [await pgspan.connect(), await pgspan.connect()];
  cleanup.defer(async () => void (await Promise.all(clients.map((client) => client.end()))));
  await reference.exec('CREATE SCHEMA IF NOT EXISTS dynamodb; CREATE SCHEMA IF NOT EXISTS opensearch');
  return { tables, relays, clients, turnstile: new Turnstile(relays) };
}

/** Resolves to whether the change came while the statement ran. */
async function episode(random, { tables, clients, turnstile }, story) {
  const table = random.pick(tables);
  const other = random.pick(tables.filter((each) => each !== table));
  const [client, bystander] = random.chance(50) ? clients : clients.toReversed();
  const [before, others] = [await table.rows(), await other.rows()];
  const event = table.event();
  const write = random.chance(25) && randomWrite(random, table);
  const sql = write ? write.sql : randomRead(random, table, other);
  const way = write ? 'simple' : random.pick(Object.keys(ways));
  const size = random.pick([0, 4, 7]);
  const first = random.pick([0, 0, 1, 1, 2, 2, 3, 4, 6]);
  const steps = event.steps.map((run, at) => ({ run, before: first + at * random.pick([0, 0, 1, 3]) }));
  story.push(
    `${table.name} ${event.name} before requests ${steps.map((step) => step.before)}; pages of ${size}, ${way}: ${sql}`,
  );

  await client.query(`SET pgspan.page_size = ${size}; SET pgspan.batch_size = ${size}`);
  turnstile.schedule(steps);
  const outcome = await ways[way](client, sql).then(
    (rows) => rows.sort(),
    (error) => error,
  );
  const stepsMet = await turnstile.finish(steps.length);
  const after = await table.rows();
  const answerIf = (rows, query = sql) =>
    answerOn(
      [
        [table, rows],
        [other, others],
      ],
      query,
    );

  // A write that reached an index which then left its table is in doubt, but harms nothing.
  const isInDoubt = write && outcome.code === '40003' && stepsMet > 0;
  if (outcome instanceof Error && !isInDoubt) {
    const wasMissing = steps.length > 1 && steps[1].before > first;
    expect(['40001', ...(wasMissing ? ['42P01'] : [])], outcome.message).toContain(outcome.code);
    expect(stepsMet, outcome.message).toBeGreaterThan(0);
    expect(sorted(after)).toEqual(sorted(event.effect(before)));
  } else if (write) {
    const orders = [event.effect(write.effect(before)), write.effect(event.effect(before))];
    expect(orders.map(sorted)).toContainEqual(sorted(after));
  } else expect([await answerIf(before), await answerIf(after)]).toContainEqual(outcome);

  // The next statement is right without a refresh, whether or not the first noticed the change.
  const next = randomRead(random, table, other);
  story.push(`then: ${next}`);
  expect((await lines(bystander, next)).sort()).toEqual(await answerIf(after, next));
  // That may have been answered without noticing. This cannot be, so the next episode starts from a true catalog.
  await client.query('SELECT pgspan.refresh()');
  return stepsMet > 0;
}

test.for(seeds)(
  'no change to a store gives a wrong answer or needs a restart: seed %i',
  { timeout: 600_000 },
  async (seed) => {
    const random = new Random(seed);
    const world = await startWorld(random);
    let interrupted = 0;
    for (let count = 0; count < episodesPerSeed; count++) {
      const story = [`episode ${count}`];
      const failed = (cause) => Promise.reject(new Error(story.join('\n'), { cause }));
      if (await episode(random, world, story).catch(failed)) interrupted++;
    }
    expect(interrupted).toBeGreaterThan(episodesPerSeed / 3);
    await Promise.all(world.relays.map((relay) => relay.idle()));
  },
);
