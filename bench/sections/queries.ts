// Statements on dynalite and OpenSearch, each run by every contender.
import { shop } from '../../sandbox/datasets/shop.js';
import { wholesale } from '../../sandbox/datasets/wholesale.js';
import type { Fixture } from '../../sandbox/fixture.js';
import { type Expectation, expectationFor } from '../../sandbox/reference/compare.js';
import { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { tableShapes } from '../../sandbox/reference/shapes.js';
import { startAgent } from '../agent.js';
import type { Query } from '../baselines.js';
import { chartOf } from '../chart.js';
import { measure } from '../measure.js';
import { isChosen, program } from '../options.js';
import { sdkClients, startServer } from '../parties.js';
import { connectPeer } from '../peer.js';
import { Results, type Samples } from '../results.js';
import { type Bench, progress, type Section } from '../section.js';
import { shopQueries } from '../shop-queries.js';
import { startStores } from '../stores.js';
import { wholesaleQueries } from '../wholesale-queries.js';

export const shopSection: Section = async (bench) => {
  const results = await race(shop(bench.options), shopQueries, bench);
  const revenue = results.only('revenue by country');
  const verdicts = [
    ...results.compare('simple', 'hand', ['at most', 1.5]),
    ...results.compare('peer', 'simple', ['at least', 2]),
    ...revenue.compare('peer', 'simple', ['at least', 4]),
    ...revenue.compare('published', 'simple', ['at least', 10]),
  ];
  return { figures: results.table(), verdicts, chart: chartOf(results) };
};

export const wholesaleSection: Section = async (bench) => {
  const options = { ...bench.options, peer: undefined };
  const results = await race(wholesale({ orders: options.wholesaleOrders }), wholesaleQueries, { ...bench, options });
  return { figures: results.table(), verdicts: results.compare('simple', 'hand', ['at most', 1.5]) };
};

async function race(fixture: Fixture, all: readonly Query[], bench: Bench): Promise<Results> {
  const { options, cleanup } = bench;
  const queries = all.filter((query) => isChosen(options, query));
  if (queries.length === 0) program.error('error: no query of this section has such a name');
  const stores = await startStores(fixture, await bench.openSearch(), options.delay, cleanup);
  const { pgspan, connection } = await startServer(fixture, stores, bench);
  const clients = sdkClients(stores, cleanup);
  const peer = await connectPeer(stores, bench);
  const { configFile } = pgspan;
  const agent = options.contenders.includes('mcp') ? await startAgent(configFile, cleanup) : undefined;

  const tables = await tableShapes(pgspan);
  const plain = cleanup.use(new PlainPostgres());
  await plain.load({ ...fixture, cases: [] }, stores.prefix, tables);
  const expectations = new Map<Query, Expectation>();
  for (const query of queries) expectations.set(query, await expectationFor(query.sql, (sql) => plain.run(sql)));

  const arena = { fixture, tables, clients, connection, peer, agent, configFile, plain };
  const names = peer ? [...options.contenders, 'peer' as const] : options.contenders;
  const trial = { arena, stores, names, runs: options.runs };
  const samples = new Map<string, Samples>();
  for (const [query, expected] of expectations) {
    progress(query.name);
    samples.set(query.name, await measure(trial, query, expected));
  }
  return new Results(samples, names, options.peerName);
}
