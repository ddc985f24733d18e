import { readdirSync } from 'node:fs';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { Cleanup } from '../../../sandbox/cleanup.js';
import { PlainPostgres } from '../../../sandbox/reference/plain-postgres.js';
import { readSuite } from '../../../sandbox/reference/suite.js';
import { checkCase } from '../../differential/check.js';
import { type Rig, startRig } from '../../differential/rig.js';

// These tools are not run. Each file holds the shapes of SQL that one of them generates.
const folder = new URL('cases/', import.meta.url);
const cleanup = new Cleanup();
let rig: Rig;

beforeAll(async () => {
  const data = { shop: { customers: 1200, orders: 1500 }, tiny: { page: 170, batch: 50 }, cases: [] };
  rig = await startRig(data, cleanup.use(new PlainPostgres()), cleanup);
});
afterAll(() => cleanup.run());

describe.each(readdirSync(folder))('%s', (file) => {
  for (const given of readSuite(new URL(file, folder)).cases) test(given.name, () => checkCase(rig, given));
});
