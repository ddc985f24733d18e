import type { Client } from '@opensearch-project/opensearch';
import type { Access, Condition, Item } from './access.js';

const resultWindow = 10_000;
const pageSize = 5000;
const rangeBounds = { '<': 'lt', '<=': 'lte', '>': 'gt', '>=': 'gte' };

interface Hit {
  readonly _id: string;
  readonly _source: Item;
  readonly sort?: unknown;
}

/** `size` is how many documents the index holds, which a program's author would know. */
export function searchAccess(client: Client, index: string, size: number, columns: string[]): Access {
  async function search(path: string, body: object): Promise<Hit[]> {
    const answer = await client.transport.request({
      method: 'POST',
      path,
      querystring: { filter_path: 'hits.hits._id,hits.hits._source,hits.hits.sort' },
      body: { _source: columns, track_total_hits: false, ...body },
    });
    return answer.body.hits?.hits ?? [];
  }

  return {
    batchSize: () => 2000,
    async fetch(column, keys, where) {
      const query = { bool: { filter: [{ terms: { [column]: keys } }, ...where.map(clause)] } };
      return decode(await search(`/${index}/_search`, { query, size: resultWindow }));
    },
    async read({ where = [], limit, sort, onPage }) {
      const query = { bool: { filter: where.map(clause) } };
      if (limit || size <= resultWindow) {
        return onPage(decode(await search(`/${index}/_search`, { query, sort, size: limit ?? size })));
      }
      const id = String((await client.createPit({ index: [index], keep_alive: '1m' })).body.pit_id);
      let hits: Hit[] = [];
      do {
        const search_after = hits.at(-1)?.sort;
        hits = await search('/_search', { query, pit: { id }, sort: ['_shard_doc'], size: pageSize, search_after });
        onPage(decode(hits));
      } while (hits.length === pageSize);
      await client.deletePit({ body: { pit_id: [id] } });
    },
  };
}

function clause([column, operator, value]: Condition): object {
  return operator === '=' ? { term: { [column]: value } } : { range: { [column]: { [rangeBounds[operator]]: value } } };
}

function decode(hits: readonly Hit[]): Item[] {
  return hits.map(({ _id, _source }) => Object.assign(_source, { _id }));
}
