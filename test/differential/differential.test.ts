import { readdirSync } from 'node:fs';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { Cleanup } from '../../sandbox/cleanup.js';
import { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { readSuite } from '../../sandbox/reference/suite.js';
import { checkCase } from './check.js';
import { type Rig, startRig } from './rig.js';

const folder = new URL('cases/', import.meta.url);
const benchmarked = '../../../sandbox/datasets/wholesale.yaml';
const plain = new PlainPostgres();
afterAll(() => plain.close());

describe.each([...readdirSync(folder), benchmarked])('%s', (file) => {
  const suite = readSuite(new URL(file, folder));
  const cleanup = new Cleanup();
  let rig: Rig;

  beforeAll(async () => {
    rig = await startRig(suite, plain, cleanup);
  });
  afterAll(() => cleanup.run());

  for (const given of suite.cases) test(given.name, () => checkCase(rig, given));
});
