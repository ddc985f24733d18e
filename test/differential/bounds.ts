import assert from 'node:assert/strict';
import type { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import type { Reads } from '../../sandbox/reference/suite.js';
import { type Exchange, tally } from '../../sandbox/relay.js';

/** Fails if a statement asked more of the stores than its case allows. */
export async function assertReads(log: readonly Exchange[], reads: Reads, plain: PlainPostgres): Promise<void> {
  const { requests, records, operations } = tally(log);
  const atMost = (what: string, actual: number, limit: number): void =>
    assert(actual <= limit, `${actual} ${what}, but at most ${limit} are allowed: ${JSON.stringify(operations)}`);
  const evaluate = async (bound: number | string = Infinity): Promise<number> =>
    typeof bound === 'number' ? bound : Number((await plain.run(bound)).rows[0]?.[0]);

  atMost('records', records, 2 * (await evaluate(reads.expert)) + 100);
  atMost('records', records, await evaluate(reads.records));
  atMost('requests', requests, await evaluate(reads.requests));
  atMost('keys', log.flatMap(keysAskedFor).length, await evaluate(reads.keys));
  for (const store of ['dynamodb', 'opensearch'] as const) {
    const fromStore = tally(log.filter((exchange) => exchange.store === store)).records;
    atMost(`records from ${store}`, fromStore, await evaluate(reads[store]));
  }
  for (const [operation, limit] of Object.entries(reads.operations ?? {})) {
    atMost(`${operation} requests`, operations[operation]?.requests ?? 0, limit);
  }
  const { sends, without } = reads;
  if (sends)
    assert(
      log.some(({ body }) => body.includes(sends)),
      `No request holds ${sends}`,
    );
  if (without) atMost(`requests with "${without}"`, log.filter(({ body }) => body.includes(without)).length, 0);
}

function keysAskedFor({ operation, body }: Exchange): unknown[] {
  if (operation === 'GetItem') return [JSON.parse(body).Key];
  if (operation !== 'BatchGetItem') return [];
  return Object.values<{ Keys: unknown[] }>(JSON.parse(body).RequestItems).flatMap(({ Keys }) => Keys);
}
