import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { SqlError, TableChanged } from '../../catalog/errors.js';
import { unlessAborted } from '../../catalog/unless-aborted.js';
import type { Connection } from '../connection/connection.js';
import { missingRelation } from '../schema/snapshot.js';

/** Starts a statement again when what stopped it has been put right, as long as the client has had none of its answer. */

const mostCatalogAttempts = 3;
const conflictRetryMs = 20_000;
/** A store that is still down is tried for much longer, and a mistyped name should not have to wait for that. */
const absentTableWaitMs = 5000;

/** Another writer came between a statement's read and its commit. Nothing was applied. */
export class WriteConflict extends SqlError {}

/** The reads rely on a plan that would take far longer than reading the tables whole. Nothing has run yet. */
export class PlanTooSlow extends Error {}

export function withRestarts<T>(
  connection: Connection,
  signal: AbortSignal,
  run: (isPlannedAnew: boolean) => Promise<T>,
): Promise<T> {
  const { sends } = connection;
  const attempt = (): Promise<T> =>
    run(false).catch((error: unknown) => (error instanceof PlanTooSlow ? run(true) : Promise.reject(error)));
  const mayRetry = (error: unknown): boolean =>
    error instanceof WriteConflict && connection.sends === sends && !signal.aborted;
  const onNewestCatalog = (): Promise<T> => retryOnCatalogChange(connection, signal, attempt);
  return onNewestCatalog().catch((conflict: unknown) => {
    if (!mayRetry(conflict)) throw conflict;
    return pRetry(onNewestCatalog, {
      retries: Infinity,
      maxRetryTime: conflictRetryMs,
      minTimeout: 5,
      maxTimeout: 250,
      randomize: true,
      shouldRetry: ({ error }) => mayRetry(error),
    });
  });
}

async function retryOnCatalogChange<T>(
  connection: Connection,
  signal: AbortSignal,
  attempt: () => Promise<T>,
): Promise<T> {
  const { lease, transaction } = connection;
  const effects = (): number => connection.sends + lease.feeds.volatileCalls;
  const effectsBefore = effects();
  const holdsNothing = (): boolean => !lease.isDedicated && transaction.writes.size === 0;
  const heldNothing = holdsNothing();
  let change: TableChanged | undefined;
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt();
    } catch (error) {
      // The client was told of the columns as they were before the change.
      if (change && error instanceof SqlError && error.fields.routine === 'RevalidateCachedQuery') throw change;
      if (error instanceof TableChanged) change = error;
      const mayDiffer = await refreshCatalogFor(error, connection, signal);
      const leftNoTrace = heldNothing && holdsNothing() && effects() === effectsBefore;
      if (mayDiffer && leftNoTrace && attempts < mostCatalogAttempts) continue;
      throw error instanceof TableChanged && lease.isBehind ? withReleaseHint(error) : error;
    }
  }
}

/** Resolves to whether another attempt could end differently. */
async function refreshCatalogFor(error: unknown, { lease, shared }: Connection, signal: AbortSignal): Promise<boolean> {
  const { image } = lease.snapshot;
  const missing = error instanceof SqlError ? missingRelation(error) : undefined;
  if (error instanceof TableChanged) await unlessAborted(shared.catalog.refreshTable(error), signal);
  else if (missing !== undefined) {
    const patience = sleep(absentTableWaitMs, undefined, { ref: false });
    await unlessAborted(Promise.race([shared.catalog.seekAbsent(missing), patience]), signal);
  } else return false;
  lease.enter();
  return error instanceof TableChanged || lease.snapshot.image !== image;
}

function withReleaseHint({ code, message, fields }: TableChanged): SqlError {
  const hint =
    'A connection sees the table as it is now once it has closed its cursors and dropped its temporary objects. Do that, then run the statement again.';
  return new SqlError(code, message, { ...fields, hint });
}
