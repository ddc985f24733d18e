// A page of a hybrid search at growing depths, against a program that sends the multi-search and fuses it.
import assert from 'node:assert/strict';
import type { Client } from '@opensearch-project/opensearch';
import type { SearchIndex } from '../../sandbox/fixture.js';
import { Random, times } from '../../sandbox/random.js';
import { count, figure, table } from '../markdown.js';
import { median, type Sample, timed } from '../measure.js';
import { isChosen } from '../options.js';
import { sdkClients, startServer } from '../parties.js';
import { progress, ratio, type Section, type Verdict } from '../section.js';
import { startStores } from '../stores.js';

interface Hit {
  readonly _id: string;
  readonly _score: number;
  readonly _source: { readonly name: string };
}

const depths = [50, 100, 500, 1000, 5000, 10_000];
const documents = 30_000;
const dimensions = 16;
const weights = [0.7, 0.3];
const page = { offset: 20, size: 10 };
const warmUps = 5;

const sql = `
  SELECT p.name FROM pgspan.hybrid_search('opensearch.products', $1, weights => '{${weights}}', pagination_depth => $2) h
  JOIN opensearch.products p ON p._id = h.id ORDER BY h.rank LIMIT ${page.size} OFFSET ${page.offset}`;

const vectorOf = (random: Random): number[] => times(dimensions, () => random.integer(-1000, 1000) / 1000);

/** Each of the forty words is in about a fifth of the names. */
function products(random: Random): SearchIndex {
  const embedding = {
    type: 'knn_vector',
    dimension: dimensions,
    method: { name: 'hnsw', engine: 'lucene', space_type: 'l2' },
  };
  return {
    fields: { name: 'text', embedding },
    settings: { knn: true, number_of_shards: 2 },
    documents: times(documents, () => ({
      name: times(random.integer(4, 14), () => `word${random.integer(1, 40)}`).join(' '),
      embedding: vectorOf(random),
    })),
  };
}

async function byHand(client: Client, index: string, queries: readonly object[], depth: number): Promise<string[]> {
  const common = { size: depth, sort: ['_score', '_seq_no'], _source: false, track_total_hits: false };
  const { body } = await client.msearch({ index, body: queries.flatMap((query) => [{}, { query, ...common }]) });
  const scores = new Map<string, number>();
  for (const [at, { hits }] of (body.responses as unknown as { hits: { hits: Hit[] } }[]).entries()) {
    const [max = 0, min = 0] = [hits.hits[0]?._score, hits.hits.at(-1)?._score];
    for (const { _id, _score } of hits.hits) {
      scores.set(_id, (scores.get(_id) ?? 0) + (weights[at] ?? 0) * ((_score - min) / (max - min) || 0.001));
    }
  }
  const ranked = [...scores].sort(([left, a], [right, b]) => b - a || (left < right ? -1 : 1));
  const ids = ranked.slice(page.offset, page.offset + page.size).map(([id]) => id);
  const found = await client.mget({ index, _source: ['name'], body: { ids } });
  return (found.body.docs as unknown as Hit[]).map(({ _source }) => _source.name);
}

export const searchSection: Section = async (bench) => {
  const { options, cleanup } = bench;
  const random = new Random(options.seed);
  const fixture = { opensearch: { products: products(random) } };
  const stores = await startStores(fixture, await bench.openSearch(), options.delay, cleanup);
  const { connection, usage } = await startServer(fixture, stores, bench);
  const { opensearch } = sdkClients(stores, cleanup);
  const vector = vectorOf(random);

  const rows: string[][] = [];
  const verdicts: Verdict[] = [];
  for (const depth of depths) {
    const name = `depth ${count(depth)}`;
    if (!isChosen(options, { name })) continue;
    progress(name);
    const queries = [{ match: { name: 'word1 word2 word3' } }, { knn: { embedding: { vector, k: depth } } }];
    const samples = { pgspan: [] as Sample[], hand: [] as Sample[] };
    let cpuBefore = 0;
    for (let run = -warmUps; run < options.runs * 3; run++) {
      if (run === 0) cpuBefore = usage.cpuMilliseconds();
      const ours = await timed(stores, () => connection.query(sql, [JSON.stringify(queries), depth]));
      const theirs = await timed(stores, () => byHand(opensearch, `${stores.prefix}products`, queries, depth));
      assert.deepEqual(
        ours.result.rows.map((row) => row.name),
        theirs.result,
      );
      if (run < 0) continue;
      samples.pgspan.push(ours);
      samples.hand.push(theirs);
    }
    const cpu = (usage.cpuMilliseconds() - cpuBefore) / samples.pgspan.length;
    const [ours, theirs] = [median(samples.pgspan), median(samples.hand)];
    const cells = [ours, theirs].map(
      (each) => `${figure(each.milliseconds)} ms (${each.requests}; ${count(each.records)})`,
    );
    rows.push([count(depth), ...cells, `${figure(cpu)} ms`]);
    verdicts.push(ratio(`${name}: pgspan ÷ hand-written`, ours.milliseconds, theirs.milliseconds, ['at most', 1.5]));
  }
  return { figures: table(['Depth', 'pgspan', 'Hand-written', "pgspan's CPU"], rows), verdicts };
};
