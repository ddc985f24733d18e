import { randomUUID } from 'node:crypto';
import { parseVersion } from '../dsl/response.js';
import { type Call, pathOf } from '../transport/cluster.js';
import type { IndexTable } from '../watch/index-table.js';
import type { Operation } from './destination.js';

/** Whether the primary of an operation's shard may have been replaced while the operation was under way. */
export type FailoverCheck = (operation: Operation, shard: string) => Promise<boolean>;

/**
 * The cluster sends a failed primary's writes to the next one, where a write that had been replicated conflicts with
 * itself. To run its statement again would apply it twice. A new primary raises its shard's primary term, so the check
 * is made before the writes are sent, and compares the term known then with the one after a conflict.
 */
export function failoverCheck(table: IndexTable, index: string): FailoverCheck {
  const { metadata } = table.watch;
  const before = metadata.primaryTermsOf(index);
  const after = new Map<string, number>();

  async function fetchTerm({ id, routing = id }: Operation, shard: string): Promise<number> {
    const shown = (await metadata.readRevision(table.requester())) && metadata.primaryTermsOf(index)?.[shard];
    if (shown) return shown;
    // Where the cluster state is withheld, the answer to a delete of a document that never existed names the term.
    const lines = [{ delete: { _id: randomUUID(), routing } }];
    const call: Call = { method: 'POST', path: pathOf(index, '_bulk'), lines };
    const { body } = await table.cluster.send<{ items: [{ delete: { _primary_term?: number } }] }>(call);
    return body.items[0].delete._primary_term ?? Infinity;
  }

  return async (operation, shard) => {
    const { version } = operation.change;
    const known = before?.[shard] ?? (version && parseVersion(version)._primary_term);
    if (!known) return false;
    // A term that cannot be found out leaves the write in doubt.
    const term = after.get(shard) ?? (await fetchTerm(operation, shard).catch(() => Infinity));
    after.set(shard, term);
    return term > known;
  };
}
