import { Random, times } from '../../sandbox/random.js';
import { lines } from '../server/rig.js';
import { openSearchUrl } from '../support/opensearch.js';

export const knnField = {
  type: 'knn_vector',
  dimension: 2,
  method: { name: 'hnsw', engine: 'lucene', space_type: 'l2' },
};

export const vocabulary = ['tea', 'cup', 'pot', 'leaf', 'mint', 'milk'];

/** Short texts of few words, so that most scores tie. */
export function teaDocuments(count, seed = 1) {
  const random = new Random(seed);
  return times(count, (at) => ({
    _id: `d${at}`,
    body: times(random.integer(1, 4), () => random.pick(vocabulary)).join(' '),
    n: at,
    shelf: random.pick(['top', 'middle', 'bottom']),
    v: [random.integer(1, 10_000) / 100, random.integer(1, 10_000) / 100],
  }));
}

/** Asks OpenSearch itself, past pgspan and the relay. */
export async function direct(method, path, body = undefined) {
  const response = await fetch(`${openSearchUrl()}/${path}`, {
    method,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** What a plain search gives, as `id|score`. */
export async function plainSearch(rig, table, query, size = 10_000) {
  const body = { query, size, sort: ['_score', '_seq_no'], _source: false };
  const { hits } = await direct('POST', `${rig.stores.prefix}${table}/_search`, body);
  return hits.hits.map(({ _id, _score }) => `${_id}|${_score}`);
}

export function json(value) {
  return `'${JSON.stringify(value).replaceAll("'", "''")}'::jsonb`;
}

/** The messages and hints of a statement's notices. */
export async function noticesOf(client, sql) {
  const notices = [];
  const note = ({ message, hint }) => notices.push(`${message} ${hint}`);
  client.on('notice', note);
  await client.query(sql).finally(() => client.off('notice', note));
  return notices;
}

/** The requests that search, without those that check the index alongside. */
export function searches(rig) {
  return rig.opensearch.log.filter(({ operation }) => operation !== 'get_index');
}

export function cost(rig) {
  return { operations: searches(rig).map(({ operation }) => operation), records: rig.opensearch.counts().records };
}

export async function fetchAll(client, size) {
  const rows = [];
  for (
    let page = await lines(client, `FETCH ${size} FROM c`);
    page.length > 0;
    page = await lines(client, `FETCH ${size} FROM c`)
  ) {
    rows.push(...page);
  }
  return rows;
}
