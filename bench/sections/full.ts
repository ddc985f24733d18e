// A gigabyte of orders, joined to their customers.
import assert from 'node:assert/strict';
import { runOnWire } from '../../sandbox/reference/result.js';
import { Usage } from '../../sandbox/usage.js';
import { assertRows, joinedRow, joinSql, revenueIn, revenueOf, revenueSql } from '../generated/answers.js';
import { GeneratedJoin } from '../generated/join-by-hand.js';
import { customerIndex, type TableSpec } from '../generated/tables.js';
import { count, figure, table } from '../markdown.js';
import { type Metered, median, metered } from '../measure.js';
import { sdkClients, startServer } from '../parties.js';
import { progress, ratio, type Section } from '../section.js';
import { startGeneratedStores } from '../stores.js';

const items = 712_699;
const customers = 226_783;
/** Brings an item to 1.5 KB. */
const noteBytes = 1380;
/** The first rows come too quickly for a few runs to tell. */
const runsOfFirstRows = 15;

export const fullSection: Section = async (bench) => {
  const { options, cleanup } = bench;
  const orders: TableSpec = { name: 'orders', kind: 'orders', items, customers, noteBytes, seed: options.seed };
  progress(`indexing ${count(customers)} documents`);
  const opensearch = { customers: customerIndex(orders.seed, customers) };
  const stores = await startGeneratedStores([orders], opensearch, bench);
  const { connection, usage } = await startServer({ opensearch }, stores, bench);
  const byHand = new GeneratedJoin(sdkClients(stores, cleanup), customers);
  const ownUsage = new Usage(process.pid);
  const revenue = revenueOf(orders);
  const rows: string[][] = [];

  async function measure<T>(
    name: string,
    who: Usage,
    runs: number,
    work: () => Promise<T>,
    check: (result: T) => void,
  ): Promise<Metered<T>> {
    progress(name);
    const samples: Metered<T>[] = [];
    while (samples.length <= runs) samples.push(await metered(stores, who, work));
    for (const { result } of samples) check(result);
    const sample = median(samples.slice(1));
    const { milliseconds, requests, records, cpu } = sample;
    const cpuEach = records >= items ? `${figure((cpu * 1000) / records)} µs` : '';
    rows.push([name, `${count(milliseconds)} ms`, count(requests), count(records), cpuEach]);
    return sample;
  }

  const areFirstRows = (found: readonly (readonly unknown[])[]): void => assertRows(found, 5, joinedRow(orders));
  const isRevenue = (found: unknown): void => assert.deepEqual(found, revenue);
  const firstRowsSql = `${joinSql('orders', 'customers')} LIMIT 5`;
  const first = await measure(
    'first five rows, pgspan',
    usage,
    runsOfFirstRows,
    async () => (await runOnWire(connection, 'simple', firstRowsSql)).rows,
    areFirstRows,
  );
  await measure('first five rows, hand-written', ownUsage, runsOfFirstRows, () => byHand.firstRows(5), areFirstRows);
  const whole = await measure(
    'whole read',
    ownUsage,
    1,
    () => byHand.wholeRead(),
    (records) => assert.equal(records, items + customers),
  );
  const hand = await measure(
    'revenue by country, hand-written',
    ownUsage,
    options.runs,
    () => byHand.revenue(),
    isRevenue,
  );
  const ours = await measure(
    'revenue by country, pgspan',
    usage,
    options.runs,
    async () => revenueIn((await runOnWire(connection, 'simple', revenueSql('orders', 'customers'))).rows),
    isRevenue,
  );

  return {
    figures: table(['Work', 'Time', 'Requests', 'Records', 'CPU a record'], rows),
    verdicts: [
      ratio('records: whole read ÷ first five rows', whole.records, first.records, ['at least', 1000]),
      ratio('time: whole read ÷ first five rows', whole.milliseconds, first.milliseconds, ['at least', 100]),
      ratio('revenue by country: pgspan ÷ hand-written', ours.milliseconds, hand.milliseconds, ['at most', 1.5]),
      { measure: "pgspan's peak RSS", value: usage.peakMegabytes(), unit: ' MB', target: ['under', 700] },
    ],
  };
};
