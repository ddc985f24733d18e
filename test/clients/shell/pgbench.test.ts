import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { expectLookups } from '../expected.js';
import { run, useShop } from '../harness.js';
import { pgbenchProgram } from '../postgres-programs.js';

const shop = useShop();

/** Joins a random order to its customer, and fails unless it gets that one customer. */
const script = fileURLToPath(new URL('lookup.pgbench', import.meta.url));

test.each(['simple', 'extended', 'prepared'])('joins by key from eight connections in %s mode', async (mode) => {
  const options = ['--no-vacuum', '--client=8', '--transactions=10', '--random-seed=1', `--file=${script}`];
  const { result, reads } = await shop.measure(() =>
    run(pgbenchProgram, [...options, `--protocol=${mode}`], { env: shop.env }),
  );
  expect(result).toContain('actually processed: 80/80');
  expectLookups(reads, 2 * 80);
});
