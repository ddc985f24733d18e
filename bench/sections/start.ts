// From starting `pgspan serve` to the answer of a join.
import assert from 'node:assert/strict';
import { withCleanup } from '../../sandbox/cleanup.js';
import { region } from '../../sandbox/environment.js';
import { times } from '../../sandbox/random.js';
import { tableShapes } from '../../sandbox/reference/shapes.js';
import { joinedRow, joinSql } from '../generated/answers.js';
import { customerIndex, keyOf, type TableSpec } from '../generated/tables.js';
import { assertFound, bySql } from '../lookups.js';
import { count, figure, table } from '../markdown.js';
import { median, type Sample, timed } from '../measure.js';
import { isChosen } from '../options.js';
import { serve } from '../parties.js';
import { type Bench, progress, type Section, type Verdict } from '../section.js';
import { startGeneratedStores } from '../stores.js';

interface Start extends Sample {
  readonly cpu: number;
  readonly megabytes: number;
}

const sizes = [
  { name: '10 tables', tables: 10, seconds: 2 },
  { name: '500 tables', tables: 500, seconds: 10 },
];

/** More than discovery samples. */
const customers = 250;

export const startSection: Section = async (bench) => {
  const rows: string[][] = [];
  const verdicts: Verdict[] = [];
  for (const { name, tables, seconds } of sizes.filter((size) => isChosen(bench.options, size))) {
    progress(name);
    await withCleanup(async (cleanup) => {
      const { milliseconds, cpu, requests, records, megabytes } = median(await starts(tables, { ...bench, cleanup }));
      const durations = [milliseconds, cpu].map((value) => `${figure(value / 1000)} s`);
      rows.push([name, ...durations, count(requests), count(records), `${count(megabytes)} MB`]);
      const value = milliseconds / 1000;
      verdicts.push({ measure: `${name}: first answer`, value, unit: ' s', target: ['under', seconds] });
    });
  }
  return { figures: table(['Stores', 'First answer', 'CPU', 'Requests', 'Records', 'Peak RSS'], rows), verdicts };
};

/** Each store has half of the tables, none is declared, and the statement names the last of each. */
async function starts(tables: number, bench: Bench): Promise<Start[]> {
  const { seed, orders: items, runs } = bench.options;
  const names = times(tables / 2, (at) => `t${String(at).padStart(3, '0')}`);
  const specs = names.map((name): TableSpec => ({ name, kind: 'orders', items, customers, seed }));
  const index = { ...customerIndex(seed, customers), settings: {} };
  const stores = await startGeneratedStores(specs, Object.fromEntries(names.map((name) => [name, index])), bench);
  const schemas = {
    dynamodb: { store: 'dynamodb', region, endpoint: stores.dynamodb },
    opensearch: { store: 'opensearch', url: stores.opensearch, include: [`${stores.prefix}*`] },
  };
  const last = specs.at(-1) as TableSpec;
  const sql = joinSql(last.name, `"${stores.prefix}${last.name}"`);

  const samples: Start[] = [];
  for (let run = 0; run <= runs; run++) {
    await withCleanup(async (cleanup) => {
      const { result: server, ...sample } = await timed(stores, async () => {
        const server = await serve({ version: 1, schemas }, { ...bench, cleanup });
        assertFound(await bySql(server.connection, 'simple', sql)(keyOf(run)), keyOf(run), joinedRow(last));
        return server;
      });
      samples.push({ ...sample, cpu: server.usage.cpuMilliseconds(), megabytes: server.usage.peakMegabytes() });
      assert.equal((await tableShapes(server.pgspan)).length, tables);
    });
  }
  // The first start warms up the stores.
  return samples.slice(1);
}
