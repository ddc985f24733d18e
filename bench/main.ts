import { availableParallelism, cpus } from 'node:os';
import { Client } from '@opensearch-project/opensearch';
import { Command, Option } from 'commander';
import { z } from 'zod';
import { shop } from '../test/datasets/shop.js';
import { wholesale } from '../test/datasets/wholesale.js';
import { type Expectation, expectationFor } from '../test/differential/compare.js';
import { PlainPostgres } from '../test/differential/plain-postgres.js';
import { tableShapes } from '../test/differential/shapes.js';
import { Cleanup } from '../test/support/cleanup.js';
import { dynamoClient } from '../test/support/dynalite.js';
import type { Fixture } from '../test/support/fixture.js';
import { launchOpenSearch } from '../test/support/launch-opensearch.js';
import { configFor, startPgspan } from '../test/support/pgspan.js';
import { runScript } from '../test/support/script.js';
import type { Query } from './baselines.js';
import { type ContenderName, contenders } from './contenders.js';
import { raceToCopy } from './copy.js';
import { measure } from './measure.js';
import { heading, row } from './report.js';
import { shopQueries } from './shop-queries.js';
import { startStores } from './stores.js';
import { wholesaleQueries } from './wholesale-queries.js';

const program = new Command('npm run bench --');
const atLeast =
  (min: number) =>
  (text: string): number =>
    z.coerce.number().int().min(min).safeParse(text).data ??
    program.error(`error: "${text}" is not a whole number of at least ${min}`);

const options = program
  .addOption(
    new Option('--only <part>', 'one data set, or the copy between the stores').choices(['shop', 'wholesale', 'copy']),
  )
  .option('--queries <text...>', 'only the queries whose names hold one of these')
  .addOption(
    new Option('--contenders <name...>', 'who runs them')
      .choices(Object.keys(contenders))
      .default(Object.keys(contenders)),
  )
  .option('--orders <count>', "the shop's orders", atLeast(1000), 50_000)
  .option('--customers <count>', "the shop's customers", atLeast(10), 20_000)
  .option('--wholesale-orders <count>', "the wholesaler's orders", atLeast(100), 5000)
  .option('--copy-rows <count>', 'the rows to copy', atLeast(1000), 100_000)
  .option('--delay <ms>', 'added to each request', atLeast(0), 20)
  .option('--runs <count>', 'timed runs, after one to warm up', atLeast(1), 3)
  .parse()
  .opts<{
    only?: string;
    queries?: string[];
    contenders: ContenderName[];
    orders: number;
    customers: number;
    wholesaleOrders: number;
    copyRows: number;
    delay: number;
    runs: number;
  }>();

const isChosen = ({ name }: Query): boolean => options.queries?.some((text) => name.includes(text)) ?? true;
const dataSets = [
  { name: 'shop', queries: shopQueries.filter(isChosen), generate: () => shop(options) },
  {
    name: 'wholesale',
    queries: wholesaleQueries.filter(isChosen),
    generate: () => wholesale({ orders: options.wholesaleOrders }),
  },
].filter(({ name, queries }) => queries.length > 0 && name === (options.only ?? name));
const copies = options.only ? options.only === 'copy' : !options.queries;
if (dataSets.length === 0 && !copies) program.error('error: no query has such a name');

async function race(fixture: Fixture, queries: readonly Query[], url: string, cleanup: Cleanup): Promise<void> {
  const stores = await startStores(fixture, url, options.delay, cleanup);
  const pgspan = cleanup.use(await startPgspan(configFor(fixture, stores)));
  const connection = await pgspan.connect();
  cleanup.defer(() => connection.end());
  const clients = {
    dynamodb: dynamoClient(stores.dynamodb),
    opensearch: cleanup.use(new Client({ node: stores.opensearch })),
    prefix: stores.prefix,
  };
  cleanup.defer(() => clients.dynamodb.destroy());

  const tables = await tableShapes(pgspan);
  const plain = cleanup.use(new PlainPostgres());
  await plain.load({ ...fixture, cases: [] }, stores.prefix, tables);
  const expectations = new Map<Query, Expectation>();
  for (const query of queries) expectations.set(query, await expectationFor(query.sql, (sql) => plain.run(sql)));

  const arena = { fixture, tables, clients, connection, configFile: pgspan.configFile, plain };
  const trial = { arena, stores, names: options.contenders, runs: options.runs };
  console.log(heading(trial.names));
  for (const [query, expected] of expectations) console.log(row(query.name, await measure(trial, query, expected)));
}

await runScript(async (cleanup) => {
  const { url, stop } = await launchOpenSearch();
  cleanup.defer(stop);
  console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}.`);
  console.log(`${options.delay} ms added to each request. Median time of ${options.runs} runs (requests; records).`);
  for (const { name, queries, generate } of dataSets) {
    console.log(`\n### ${name}\n`);
    const ofDataSet = new Cleanup();
    cleanup.defer(() => ofDataSet.run());
    await race(generate(), queries, url, ofDataSet);
    await ofDataSet.run();
  }
  if (!copies) return;
  console.log('\n### copy\n');
  await raceToCopy(options, url, cleanup);
});
