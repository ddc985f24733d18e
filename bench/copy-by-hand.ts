import type { Client } from '@opensearch-project/opensearch';
import pLimit from 'p-limit';
import { chunks } from '../sandbox/fixture.js';
import type { Access, Item } from './access.js';

/** Indexes each page while the scan goes on, never overwrites, and leaves the documents visible to searches. */
export async function copyByHand(orders: Access, client: Client, index: string): Promise<void> {
  async function create(items: readonly Item[]): Promise<void> {
    const body = items.flatMap((item) => [{ create: { _id: String(item.orderId) } }, item]);
    const answer = await client.bulk({ index, body, filter_path: 'errors' });
    if (answer.body.errors) throw new Error(`OpenSearch refused documents for ${index}`);
  }

  // A rejection during the scan would end the process before it has cleaned up.
  const failures: unknown[] = [];
  const keep = (error: unknown): void => void failures.push(error);
  const limit = pLimit(4);
  const requests: Promise<void>[] = [];
  await orders.read({
    segments: 4,
    onPage: (items) => requests.push(...chunks(items, 2000).map((batch) => limit(create, batch).catch(keep))),
  });
  await Promise.all(requests);
  if (failures.length > 0) throw failures[0];
  await client.indices.refresh({ index });
}
