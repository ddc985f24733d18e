import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectLookups, orders } from '../expected.js';
import { cacheFolder, installTimeoutMs, run, useShop } from '../harness.js';
import { testDriver } from './contract.js';
import { driverOf, method, type Program } from './program.js';

const binary = join(cacheFolder, 'pgx-probe');
const shop = useShop();

beforeAll(async () => {
  mkdirSync(cacheFolder, { recursive: true });
  const cwd = fileURLToPath(new URL('pgx', import.meta.url));
  await run('go', ['build', '-buildvcs=false', '-o', binary, '.'], { cwd, timeoutMs: installTimeoutMs });
});

describe.each(['cache_statement', 'exec', 'simple_protocol'])('in %s mode', (mode) => {
  const probe: Program = (...args) =>
    run(binary, args, { env: { ...shop.env, PROBE_OPTIONS: `default_query_exec_mode=${mode}` } });

  testDriver(shop, driverOf(probe));

  test('sends a batch of lookups at once', async () => {
    const wanted = orders.slice(0, 20);
    const sql = 'SELECT status FROM dynamodb.orders WHERE "orderId" = $1';
    const { result, reads } = await shop.measure(() =>
      method(probe, 'batch')(sql, ...wanted.map(({ orderId }) => orderId)),
    );
    expect(result.flat()).toEqual(wanted.map(({ status }) => status));
    expectLookups(reads, wanted.length);
  });
});
