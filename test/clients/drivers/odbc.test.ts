import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll } from 'vitest';
import { fromCondaForge, run, useShop } from '../harness.js';
import { testAbandonedStream, testDriver } from './contract.js';
import { catalogOf, driverOf, type Program, withQuestionMarks } from './program.js';

const script = fileURLToPath(new URL('odbc/probe.py', import.meta.url));
const shop = useShop();
let prefix: string;

beforeAll(async () => {
  prefix = await fromCondaForge('odbc', ['psqlodbc=17_00_0002', 'pyodbc=5.3.0', 'python=3.12']);
});

const probe: Program = (...args) =>
  run(join(prefix, 'bin/python'), [script, ...withQuestionMarks(args)], {
    env: { ...shop.env, ODBC_DRIVER: join(prefix, 'lib/psqlodbcw.so'), PGTZ: 'UTC', TZ: 'UTC' },
  });
const driver = { ...driverOf(probe), catalog: catalogOf(probe) };

testDriver(shop, driver);
testAbandonedStream(shop, driver);
