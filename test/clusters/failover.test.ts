import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { SqlState } from '../../catalog/errors.js';
import { type OpenSearchCluster, startCluster } from '../../sandbox/opensearch/opensearch-nodes.js';
import { type RunningPgspan, startPgspan } from '../../sandbox/pgspan.js';

const size = 600;
const all = Array.from({ length: size }, (_, n) => n);
const counters = ['a', 'b'];
const clients: pg.Client[] = [];
let cluster: OpenSearchCluster;
let server: RunningPgspan;

async function call(method: string, path: string, body: object | string = '') {
  const response = await fetch(`${cluster.url}/${path}`, {
    method,
    headers: { 'content-type': 'application/json' },
    body: typeof body === 'string' ? body || undefined : JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok || answer.errors) throw new Error(JSON.stringify(answer));
  return answer;
}

async function connect() {
  const client = await server.connect();
  clients.push(client);
  await client.query('SET pgspan.page_size = 50');
  return client;
}

const numbers = async (client: pg.Client, sql: string) => (await client.query(sql)).rows.map(({ n }) => Number(n));
const sorted = (values: number[]) => values.toSorted((left, right) => left - right);

beforeAll(async () => {
  // The copies of a shard then take turns.
  cluster = await startCluster({ nodes: 2, settings: { 'cluster.routing.use_adaptive_replica_selection': false } });
  const mappings = { properties: { n: { type: 'long' }, tie: { type: 'long' } } };
  await call('PUT', 'events', { mappings, settings: { number_of_shards: 4, number_of_replicas: 1 } });
  await call('PUT', 'counters', { mappings, settings: { number_of_shards: 2, number_of_replicas: 1 } });
  await call('GET', '_cluster/health?wait_for_status=green&timeout=60s');
  // Concurrent requests leave the documents in another order on each copy.
  await Promise.all(
    Array.from({ length: 30 }, (_, part) => {
      const lines = all
        .filter((n) => n % 30 === part)
        .map((n) => `{"create":{"_id":"${n}"}}\n{"n":${n},"tie":${n % 3}}\n`);
      return call('POST', 'events/_bulk?refresh=true', lines.join(''));
    }),
  );
  for (const id of counters) await call('PUT', `counters/_doc/${id}?refresh=true`, { n: 0 });

  const url = cluster.nodes.map((node) => node.url).reverse();
  server = await startPgspan({
    version: 1,
    server: { workers: 8, allow_writes: true },
    schemas: { search: { store: 'opensearch', url, gzip: true } },
  });
});

afterAll(async () => {
  await Promise.all(clients.map((client) => client.end()));
  await server?.close();
  await cluster?.close();
});

/** A node that stands still for a moment first has requests of every kind in hand when it dies. */
async function killWhileBusy() {
  const { nodes } = await call('GET', '_nodes/node-1/process');
  process.kill(Object.values(nodes)[0].process.id, 'SIGSTOP');
  await sleep(500);
  await cluster.nodes[1].kill();
}

async function pagesOfTies(client: pg.Client) {
  const pages = [];
  for (let offset = 0; offset < size; offset += 75) {
    pages.push(...(await numbers(client, `SELECT n FROM events ORDER BY tie LIMIT 75 OFFSET ${offset}`)));
  }
  return pages;
}

test('pages over tied rows fit together, whichever copies answer', async () => {
  const client = await connect();
  const pages = await pagesOfTies(client);
  expect(sorted(pages)).toEqual(all);
  expect(await pagesOfTies(client)).toEqual(pages);
  const { nodes } = await call('GET', '_nodes/stats/indices/search');
  for (const { indices } of Object.values(nodes)) expect(indices.search.query_total).toBeGreaterThan(0);
});

test('a node that is killed costs no row and doubles no write', async () => {
  const [holder, reader] = [await connect(), await connect()];
  const pages = await pagesOfTies(reader);
  const cursors = ['c1', 'c2', 'c3'];
  const begun = [];
  await holder.query('BEGIN');
  for (const cursor of cursors) {
    await holder.query(`DECLARE ${cursor} CURSOR FOR SELECT n FROM events`);
    begun.push(await numbers(holder, `FETCH 60 FROM ${cursor}`));
  }

  // Each loop goes round a few times before the kill, and as many after it.
  let killed: Promise<void> | undefined;
  let isDead = false;
  const outcomes = async (work: () => Promise<unknown>) => {
    const codes: string[] = [];
    for (let left = 5; left > 0; left -= Number(isDead)) {
      codes.push(
        await work().then(
          () => SqlState.success,
          (error) => error.code ?? Promise.reject(error),
        ),
      );
      if (codes.length < 8) continue;
      killed ??= killWhileBusy().then(() => {
        isDead = true;
      });
    }
    return codes;
  };
  const writers = await Promise.all(counters.map(connect));
  const questions = [
    ['SELECT n FROM events', all],
    ['SELECT n FROM events WHERE n < 100', all.slice(0, 100)],
    ['SELECT sum(n) AS n FROM events', [(size * (size - 1)) / 2]],
  ] as const;
  const readers = await Promise.all(questions.map(connect));
  const increment = (id: string) => `UPDATE counters SET n = n + 1 WHERE _id = '${id}'`;
  const [reads, writes] = await Promise.all([
    Promise.all(
      questions.map(([sql, answer], at) =>
        outcomes(async () => expect(sorted(await numbers(readers[at], sql))).toEqual(answer)),
      ),
    ),
    Promise.all(counters.map((id, at) => outcomes(() => writers[at].query(increment(id))))),
  ]);

  await killed;

  const count = (codes: string[], code: string) => codes.filter((each) => each === code).length;
  for (const code of reads.flat()) expect([SqlState.success, SqlState.serializationFailure]).toContain(code);
  for (const codes of [...reads, ...writes]) expect(codes.at(-1)).toBe(SqlState.success);
  for (const [at, codes] of writes.entries()) {
    const [applied] = await numbers(reader, `SELECT n FROM counters WHERE _id = '${counters[at]}'`);
    const [acknowledged, unknown] = [count(codes, SqlState.success), count(codes, SqlState.completionUnknown)];
    expect(acknowledged + unknown + count(codes, SqlState.serializationFailure)).toBe(codes.length);
    expect(applied).toBeGreaterThanOrEqual(acknowledged);
    expect(applied).toBeLessThanOrEqual(acknowledged + unknown);
  }

  // A point in time lives on the copies that it was opened on.
  const ends = [];
  for (const [at, cursor] of cursors.entries()) {
    await holder.query('SAVEPOINT before_fetch');
    const rest = await numbers(holder, `FETCH ALL FROM ${cursor}`).catch((error) => error);
    await holder.query('ROLLBACK TO before_fetch');
    if (rest.code) ends.push(rest.code);
    else expect(sorted([...begun[at], ...rest])).toEqual(all);
  }
  expect(new Set(ends)).toEqual(new Set([SqlState.serializationFailure]));
  expect(await pagesOfTies(reader)).toEqual(pages);
});
