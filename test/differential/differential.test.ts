import { readdirSync } from 'node:fs';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { Cleanup } from '../support/cleanup.js';
import { checkCase } from './check.js';
import { PlainPostgres } from './plain-postgres.js';
import { type Rig, startRig } from './rig.js';
import { readSuite } from './suite.js';

const folder = new URL('cases/', import.meta.url);
const plain = new PlainPostgres();
afterAll(() => plain.close());

describe.each(readdirSync(folder))('%s', (file) => {
  const suite = readSuite(new URL(file, folder));
  const cleanup = new Cleanup();
  let rig: Rig;

  beforeAll(async () => {
    rig = await startRig(suite, plain, cleanup);
  });
  afterAll(() => cleanup.run());

  for (const given of suite.cases) test(given.name, () => checkCase(rig, given));
});
