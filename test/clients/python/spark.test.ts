import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cleanup } from '../../../sandbox/cleanup.js';
import { revenueRows } from '../expected.js';
import { jdbcDriver, run, shopSize, useShop } from '../harness.js';
import { connect, scratchFolder } from '../servers/server.js';
import { virtualEnvironment } from './pytest.js';

const example = fileURLToPath(new URL('../../../examples/spark/', import.meta.url));
const slices = 4;
const timeoutMs = 400_000;
const shop = useShop();
const cleanup = new Cleanup();
let bin: string;
let jar: string;

beforeAll(async () => {
  bin = await virtualEnvironment('spark', join(example, 'requirements.txt'));
  jar = await jdbcDriver();
});
afterAll(() => cleanup.run());

test('Spark joins slices of both stores, and reads each record once', { timeout: timeoutMs }, async () => {
  const options = ['--master', 'local[2]', '--jars', jar, '--conf', 'spark.ui.enabled=false'];
  const env = { ...shop.env, PYSPARK_PYTHON: join(bin, 'python'), SPARK_LOCAL_IP: '127.0.0.1' };
  const { result, reads } = await shop.measure(() =>
    run(join(bin, 'spark-submit'), [...options, join(example, 'revenue.py'), '--slices', String(slices)], {
      cwd: scratchFolder(cleanup),
      env: { ...env, PATH: `${bin}:${process.env.PATH}` },
      timeoutMs,
    }),
  );
  const printed = Array.from(result.matchAll(/^([A-Z]{2}) +(\d+) +([\d.]+)$/gm), ([, country, orders, revenue]) => [
    country,
    Number(orders),
    Number(revenue),
  ]);
  expect(printed).toEqual(revenueRows());
  expect(result).toContain("pgspan's own answer is the same.");

  const client = await connect(shop.url, cleanup);
  const { rows } = await client.query(`
    SELECT substring(statement FROM 'FROM (\\S+) WHERE .*pgspan.slice') AS sliced, sum(calls)::integer AS calls,
      sum(records)::integer AS records
    FROM pgspan.statements WHERE records > 0 GROUP BY 1 ORDER BY 1`);
  expect(rows).toEqual([
    { sliced: 'dynamodb.orders', calls: slices, records: shopSize.orders },
    { sliced: 'opensearch.customers', calls: slices, records: shopSize.customers },
    // The script's check is all else that the relays saw.
    { sliced: null, calls: 1, records: reads.records - shopSize.orders - shopSize.customers },
  ]);
});
