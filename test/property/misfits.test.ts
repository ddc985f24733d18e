import assert from 'node:assert/strict';
import type pg from 'pg';
import { afterAll, expect, test } from 'vitest';
import { z } from 'zod';
import { withCleanup } from '../../sandbox/cleanup.js';
import { indexesOf, type StoredRecord } from '../../sandbox/fixture.js';
import { startWritable } from '../../sandbox/pgspan.js';
import { Random, times } from '../../sandbox/random.js';
import { assertAnswer, expectationFor } from '../../sandbox/reference/compare.js';
import { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { type Result, runOnWire } from '../../sandbox/reference/result.js';
import { type TableShape, tableShapes } from '../../sandbox/reference/shapes.js';
import type { Suite } from '../../sandbox/reference/suite.js';
import { modesFor } from '../differential/check.js';
import { loadTransactionalStores } from '../support/writable.js';
import { type Step, wholeTable } from './episodes.js';
import { randomStatement } from './statements.js';
import { randomWorld } from './world.js';
import { randomWrite } from './write-statements.js';

const firstSeed = z.coerce.number().int().default(1).parse(process.env.PGSPAN_TEST_SEED);
const statements = z.coerce.number().int().positive().default(150).parse(process.env.PGSPAN_TEST_STATEMENTS);
const statementsPerSeed = Math.min(statements, 400);

const plain = new PlainPostgres();
afterAll(() => plain.close());

/** A store's conditions take a text with any of these characters as they take the misfit with a NUL. */
const standIns = ['\x01', '\x02'];

/** The seed's world, with this character in a few values. No first record has it, as those decide the columns' types. */
function worldWith(seed: number, character: string): Suite {
  const random = new Random(seed);
  const world = randomWorld(random);
  const text = `zz${character}`;
  const plant = (records: readonly StoredRecord[], key: object, tags: unknown): void => {
    const values = Object.entries({ k: text, s: text, tags, doc: { a: text, c: 1 } });
    for (const record of records.slice(2)) {
      for (const [name, value] of values) if (random.chance(5) && !(name in key)) record[name] = value;
    }
  };
  for (const { items, key } of Object.values(world.dynamodb)) plant(items, key, new Set([text]));
  for (const { documents } of Object.values(world.opensearch).flatMap(indexesOf)) plant(documents, {}, [text, text]);
  return world;
}

/** Steps that the generator does not write, over rows that are few enough to often have no misfit. */
const rarerShapes = [
  'SELECT k, s, count(*) FROM @ GROUP BY GROUPING SETS ((k), (s), ())',
  'SELECT b, count(s), count(k) FROM @ GROUP BY ROLLUP (b)',
  'SELECT b, max(s) FROM @ GROUP BY CUBE (b, n)',
  "SELECT count(*) FROM @ WHERE m = 77 HAVING count(s) = 0 AND coalesce(max(k), 'a') = 'a'",
  'SELECT lag(s) OVER (ORDER BY n, m, t, b) IS NULL FROM @ WHERE s IS NOT NULL',
  'SELECT count(s) OVER (PARTITION BY b), rank() OVER (ORDER BY k) FROM @',
  'SELECT s FROM (SELECT s, rank() OVER (ORDER BY n, m) r FROM @) w WHERE r <= 2',
  'SELECT s, count(*) OVER () FROM (SELECT * FROM @ ORDER BY n, m FETCH FIRST 2 ROWS WITH TIES) w',
  'SELECT mode() WITHIN GROUP (ORDER BY s), array_agg(k ORDER BY k) FROM @',
  'SELECT s, unnest(tags) FROM @',
  'SELECT generate_series(1, 2), s IS NULL FROM @',
  'SELECT j.key, w.s FROM @, jsonb_each(w.doc) j',
  "SELECT to_jsonb(w) -> 's', w IS NULL FROM @",
  'SELECT (s, k) IS NULL, num_nulls(s, doc), concat(k) FROM @',
  'WITH RECURSIVE r AS (SELECT s, 1 AS i FROM @ UNION ALL SELECT s, i + 1 FROM r WHERE i < 2) SELECT * FROM r',
  'WITH c AS MATERIALIZED (SELECT * FROM @) SELECT a.s, z.k IS NULL FROM c a JOIN c z ON a.n = z.m',
  'SELECT s IS NULL FROM ((SELECT s FROM @ EXCEPT ALL SELECT k FROM @) UNION ALL SELECT s FROM @) u ORDER BY 1',
  'SELECT ARRAY(SELECT s FROM @ ORDER BY 1)',
];

/** Runs in a transaction that is rolled back. The last step gives the answer. */
function randomSteps(random: Random, tables: readonly TableShape[]): Step[] {
  const table = random.pick(tables);
  if (random.chance(15)) {
    const rows = `(SELECT * FROM ${table.schema}.${table.name} WHERE n % 3 = ${random.integer(0, 2)}) w`;
    return [{ sql: random.pick(rarerShapes).replaceAll('@', rows) }];
  }
  if (random.chance(15)) {
    const { sql } = wholeTable(table);
    const shown = random.pick(['*', 'n, m, b, s IS NULL, k IS NULL, tags IS NULL, doc IS NULL']);
    return [randomWrite(random, tables, table), { sql: sql.replace('*', shown) }];
  }
  const select = randomStatement(random, tables);
  if (select.params || /LIMIT \d+$/.test(select.sql) || random.chance(70)) return [select];
  const unordered = `SELECT * FROM (${select.sql}) q`;
  return random
    .pick([
      [`COPY (${unordered}) TO STDOUT`],
      [`DECLARE c CURSOR FOR ${unordered}`, 'FETCH ALL FROM c'],
      [`DECLARE c SCROLL CURSOR FOR ${unordered}`, 'MOVE ALL FROM c', 'FETCH BACKWARD ALL FROM c'],
      [`CREATE TEMP TABLE copied AS ${unordered}`, 'SELECT * FROM copied'],
    ])
    .map((sql) => ({ sql }));
}

test.each(times(Math.ceil(statements / statementsPerSeed), (at) => firstSeed + at))(
  'a statement fails for a misfit, or has an answer that does not depend on it, seed %i',
  { timeout: statementsPerSeed * 2000 },
  (seed) =>
    withCleanup(async (cleanup) => {
      const world = worldWith(seed, '\0');
      const stores = await loadTransactionalStores(world, cleanup);
      const pgspan = cleanup.use(await startWritable(world, stores, world.config));
      const tables = await tableShapes(pgspan);
      const random = new Random(seed);
      const client = await pgspan.connect();
      cleanup.defer(() => client.end());

      const answered: { steps: Step[]; mode: string; answer: Result }[] = [];
      const failures: string[] = [];
      const report = (steps: readonly Step[], mode: string, { message }: Error): number =>
        failures.push(`[${mode}] ${JSON.stringify(steps)}\n${message}`);
      for (let at = 0; at < statementsPerSeed; at++) {
        const steps = randomSteps(random, tables);
        const { name, protocol, settings, earlierRuns = 0 } = random.pick(modesFor(world));
        const begin = ['BEGIN', "SET TimeZone = 'UTC'", 'SET pgspan.atomic_writes = off', ...settings].join('; ');
        for (let runs = steps.length === 1 ? earlierRuns : 0; runs >= 0; runs--) {
          await client.query(begin);
          try {
            let answer: Result;
            for (const { sql, params } of steps) answer = await runOnWire(client, protocol, sql, params);
            if (runs === 0) answered.push({ steps, mode: name, answer });
          } catch (error) {
            // A random write may also be one that Postgres refuses.
            const expected = 'returns' in steps[0] ? /^2[123]/ : /^22021$/;
            if (!expected.test((error as pg.DatabaseError).code)) report(steps, name, error);
          }
          await client.query('ROLLBACK');
        }
      }

      for (const character of standIns) {
        await plain.reset();
        await plain.load(worldWith(seed, character), stores.prefix, tables);
        for (const { steps, mode, answer } of answered) {
          await plain.reset();
          await plain.run('BEGIN');
          try {
            for (const { sql, params } of steps.slice(0, -1)) await plain.run(sql, params);
            const { sql, params } = steps.at(-1);
            assertAnswer(answer, await expectationFor(sql, (text) => plain.run(text, params)));
          } catch (error) {
            report(steps, mode, error);
          }
        }
      }
      assert.equal(
        failures.length,
        0,
        failures
          .sort((a, b) => a.length - b.length)
          .slice(0, 6)
          .join('\n\n'),
      );
      expect(answered.length).toBeGreaterThan(statementsPerSeed / 3);
      expect(answered.length).toBeLessThan(statementsPerSeed * 0.9);
    }),
);
