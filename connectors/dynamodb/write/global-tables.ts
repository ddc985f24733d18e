// What a global table cannot promise to a writer.

import { SqlError, SqlState } from '../../../catalog/errors.js';
import { matchesPattern } from '../../../catalog/naming.js';
import { unlessAborted } from '../../../catalog/unless-aborted.js';
import type { DynamoClient } from '../client/client.js';
import { StaleLayout } from '../client/errors.js';
import { isEmulated, type TableLayout } from '../model/layout.js';

/** A table lists a new replica from the start, and AWS takes minutes to make that writable. */
const replicaLeaseMs = 60_000;

/**
 * With eventual consistency a condition holds in one region. Of two writes in different regions both succeed, the later
 * one wins, and nobody is told. Only the operator can know that no other region writes.
 */
export function requireSingleWriter({ connection }: DynamoClient, { name, replication }: TableLayout): void {
  if (replication !== 'eventual' || connection.singleWriterTables?.some((each) => matchesPattern(each, name))) return;
  throw new SqlError(SqlState.featureNotSupported, `a write to the global table "${name}" could be lost`, {
    detail:
      'It is eventually consistent: DynamoDB checks a write in this region only, and silently keeps the last of two ' +
      'that meet across regions. Nothing was written.',
    hint: `If its items are written in this region only, add "${name}" to the schema's single_writer_tables.`,
  });
}

/** Checks again that a table has not become global since discovery. An emulator has no other regions. */
export async function confirmSingleWriter(
  client: DynamoClient,
  layout: TableLayout,
  signal: AbortSignal,
): Promise<void> {
  if (isEmulated(layout.arn)) return;
  const now = await unlessAborted(client.describedSince(layout.name, performance.now() - replicaLeaseMs), signal);
  if (now && !(now instanceof StaleLayout)) requireSingleWriter(client, now);
}
