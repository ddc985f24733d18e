import { SqlError, SqlState } from '../../../catalog/errors.js';
import { patienceSeconds, withRetries } from '../../../catalog/retry.js';
import type { Call, Cluster } from '../transport/cluster.js';
import { type Cause, isPassing, Refusal } from '../transport/failure.js';
import type { Operation } from './destination.js';

interface Item {
  readonly status: number;
  readonly error?: Cause;
}

/** An operation that was not acknowledged. */
export interface Failure {
  readonly operation: Operation;
  /** The last answer about it, or the fault that came in place of one. */
  fault: Error;
  /** Whether a request that held it may have been carried out unheard. */
  inDoubt: boolean;
}

/** In UTF-16 units, so up to three times as many bytes: below the 10 MiB that Amazon's smallest nodes take. */
const maxRequestLength = 3_000_000;
/** Giving up on a write leaves it in doubt, so it gets more time than a read. */
const patienceFactor = 6;
const unsentFault = /^E(?:CONNREFUSED|NOTFOUND|AI_AGAIN)|CERT|VERIFY/;
const notSent = new SqlError(SqlState.queryCanceled, 'The write was cancelled before it was sent');

/** Sends operations in as few requests as their size allows. Each is conditional, so sending it again is safe. */
export async function sendBulk(
  cluster: Cluster,
  operations: readonly Operation[],
  refresh: boolean,
  signal: AbortSignal,
): Promise<Failure[]> {
  const groups: Failure[][] = [];
  let length = Infinity;
  for (const operation of operations) {
    length += operation.lines.length;
    if (length > maxRequestLength) {
      groups.push([]);
      length = operation.lines.length;
    }
    groups.at(-1)?.push({ operation, fault: notSent, inDoubt: false });
  }
  const failures: Failure[] = [];
  for (const group of groups) failures.push(...(await settle(cluster, group, refresh, signal)));
  return failures;
}

async function settle(cluster: Cluster, group: Failure[], refresh: boolean, signal: AbortSignal): Promise<Failure[]> {
  const { retrySeconds } = cluster;
  const silence = patienceSeconds(retrySeconds) * patienceFactor;
  const failed: Failure[] = [];
  let open = group;

  const attempt = async (attemptSignal: AbortSignal): Promise<void> => {
    if (signal.aborted) return;
    const sent = open;
    const indexing = sent.filter(({ operation }) => operation.change.kind !== 'delete');
    const guards = [...new Set(indexing.map(({ operation }) => operation.index))].map(guardAgainstCreating);
    const call: Call = {
      method: 'POST',
      path: '/_bulk',
      parameters: { refresh: String(refresh), filter_path: 'items.*.status,items.*.error' },
      encodedLines: sent.map(({ operation }) => operation.lines).join('') + guards.join(''),
    };
    let items: readonly Record<string, Item>[];
    try {
      ({ items } = (await cluster.sendOnce<{ items: typeof items }>(call, silence, attemptSignal)).body);
      if (items?.length !== sent.length + guards.length) throw new SyntaxError('The answer lacks items');
    } catch (error) {
      for (const each of sent) note(each, error as Error);
      throw error;
    }
    open = [];
    for (const [at, each] of sent.entries()) {
      const [{ status, error }] = Object.values(items[at] ?? {}) as [Item];
      if (status < 300) continue;
      const refusal = new Refusal(status, cluster.name, error);
      note(each, refusal);
      (refusal.mayPass ? open : failed).push(each);
    }
    if (open[0]) throw open[0].fault;
  };

  // The signal stays out of the policy, which would abort the request in flight.
  const policy = { retrySeconds, attemptSeconds: silence * 2, isPassing };
  await withRetries(attempt, policy).catch((error: Error) => {
    if (!(error instanceof Refusal)) for (const each of open) note(each, error);
  });
  return [...failed, ...open];
}

function note(failure: Failure, fault: NodeJS.ErrnoException): void {
  failure.fault = fault;
  if (fault instanceof Refusal) failure.inDoubt ||= fault.status >= 500;
  else failure.inDoubt ||= !(fault instanceof SqlError || unsentFault.test(fault.code ?? ''));
}

/**
 * A write to a dropped index would create it anew, unless an action of the same request requires its name to be an
 * alias. This is such an action, under a condition that no document meets.
 */
function guardAgainstCreating(_index: string): string {
  const never = { if_seq_no: Number.MAX_SAFE_INTEGER, if_primary_term: Number.MAX_SAFE_INTEGER };
  return `${JSON.stringify({ index: { _index, _id: 'pgspan', require_alias: true, ...never } })}\n{}\n`;
}
