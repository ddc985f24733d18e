import { afterAll, test } from 'vitest';
import { z } from 'zod';
import { withCleanup } from '../../sandbox/cleanup.js';
import { Random, times } from '../../sandbox/random.js';
import { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { printSuite } from '../../sandbox/reference/suite.js';
import { checkOn, connectIn, modesFor, referenceAnswer } from '../differential/check.js';
import { startRig } from '../differential/rig.js';
import { randomStatement } from './statements.js';
import { randomWorld } from './world.js';

const firstSeed = z.coerce.number().int().default(1).parse(process.env.PGSPAN_TEST_SEED);
const statements = z.coerce.number().int().positive().default(300).parse(process.env.PGSPAN_TEST_STATEMENTS);
// Starting a server costs as much as a hundred statements.
const statementsPerSeed = statements >= 1000 ? 1000 : 100;

const plain = new PlainPostgres();
afterAll(() => plain.close());

const seeds = times(Math.ceil(statements / statementsPerSeed), (at) => firstSeed + at);

test.each(seeds)(
  'random statements on random data give the answers of plain Postgres, seed %i',
  { timeout: statementsPerSeed * 2000 },
  (seed) =>
    withCleanup(async (cleanup) => {
      const random = new Random(seed);
      const world = randomWorld(random);
      const rig = await startRig(world, plain, cleanup);
      const connections = [];
      for (const mode of modesFor(world)) {
        const client = await connectIn(rig, mode);
        cleanup.defer(() => client.end());
        connections.push({ mode, client });
      }

      const failures = [];
      for (let at = 1; at <= statementsPerSeed; at++) {
        const given = { name: `seed ${seed}, statement ${at}`, ...randomStatement(random, rig.tables) };
        try {
          const expected = await referenceAnswer(plain, given);
          // Pushdown off, and the ways of having it on in turn.
          const [off, ...on] = connections;
          for (const { mode, client } of [off, on[at % on.length]]) await checkOn(client, rig, mode, given, expected);
        } catch (error) {
          failures.push({ given, message: error.message });
        }
      }

      if (failures.length === 0) return;
      const [{ given, message }] = failures.sort((a, b) => a.given.sql.length - b.given.sql.length);
      throw new Error(
        `${failures.length} statements failed. The shortest:\n${given.sql}\n${message}\n\n` +
          `To keep it, save this in test/differential/cases/:\n\n${printSuite({ ...world, cases: [given] })}`,
      );
    }),
);
