import { SqlError, SqlState } from '../../../catalog/errors.js';
import { patienceSeconds, withRetries } from '../../retry.js';
import type { Cause } from '../dsl/response.js';
import { type Call, type Cluster, pathOf } from '../transport/cluster.js';
import { isPassing, isRefusedForRules, isUnsent, Refusal } from '../transport/failure.js';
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

/**
 * The size of a request in UTF-16 units, so up to three times as many bytes: below the 10 MiB that Amazon's smallest
 * nodes take.
 */
const maxRequestLength = 3_000_000;
/** A write waits this many times as long as a read, since giving up leaves it in doubt. */
const patienceFactor = 6;
const notSent = new SqlError(SqlState.queryCanceled, 'The write was cancelled before it was sent');

/** An address whose condition no document meets. */
const nowhere = {
  _id: 'pgspan',
  routing: 'pgspan',
  if_seq_no: Number.MAX_SAFE_INTEGER,
  if_primary_term: Number.MAX_SAFE_INTEGER,
};
/** A write to a dropped index would create it anew, unless an action of the same request requires it to be an alias. */
const guardAgainstCreating = `${JSON.stringify({ index: { ...nowhere, require_alias: true } })}\n{}\n`;

/** Deals parts out to as few requests as the size of their texts allows. */
export function inRequests<Part>(parts: readonly Part[], textOf: (part: Part) => string): Part[][] {
  const groups: Part[][] = [];
  let length = Infinity;
  for (const part of parts) {
    const own = textOf(part).length;
    length += own;
    if (length > maxRequestLength) {
      groups.push([]);
      length = own;
    }
    groups.at(-1)?.push(part);
  }
  return groups;
}

/** Sends the operations, and gives those that failed. Each is conditional, so sending it again is safe. */
export async function sendBulk(
  cluster: Cluster,
  index: string,
  operations: readonly Operation[],
  refresh: boolean,
  signal: AbortSignal,
): Promise<Failure[]> {
  const failures: Failure[] = [];
  for (const group of inRequests(operations, ({ lines }) => lines)) {
    const open = group.map((operation) => ({ operation, fault: notSent, inDoubt: false }));
    failures.push(...(await settle(cluster, index, open, refresh, signal)));
  }
  return failures;
}

/**
 * Sends an action that changes nothing, and throws if it is denied. False if the security plugin refuses it because the
 * user may not see all of the index, as it does with every `update`.
 */
export async function tryAction(
  cluster: Cluster,
  index: string,
  action: 'index' | 'update' | 'delete',
  signal: AbortSignal,
): Promise<boolean> {
  const body = { index: '{}\n', update: '{"doc":{}}\n', delete: '' }[action];
  const call = bulkCall(index, `${JSON.stringify({ [action]: nowhere })}\n${body}${guardAgainstCreating}`, false);
  const inspect = ({ items }: { items: [Record<typeof action, Item>] }): void => {
    const { status, error } = items[0][action];
    // With these statuses the action has come as far as its document.
    if (![400, 404, 409].includes(status)) throw new Refusal(status, cluster.name, error);
  };
  try {
    await cluster.send({ ...call, inspect }, signal);
    return true;
  } catch (error) {
    if (error instanceof Refusal && isRefusedForRules(error)) return false;
    throw error;
  }
}

/**
 * The path names the index, since a cluster may forbid that in the body. The index had no default pipeline when it was
 * inspected, and `_none` keeps out one that has been set since.
 */
function bulkCall(index: string, encodedLines: string, refresh: boolean): Call {
  const parameters = { refresh: String(refresh), pipeline: '_none', filter_path: 'items.*.status,items.*.error' };
  return { method: 'POST', path: pathOf(index, '_bulk'), parameters, encodedLines };
}

async function settle(
  cluster: Cluster,
  index: string,
  group: Failure[],
  refresh: boolean,
  signal: AbortSignal,
): Promise<Failure[]> {
  const { retrySeconds } = cluster;
  const silence = patienceSeconds(retrySeconds) * patienceFactor;
  const failed: Failure[] = [];
  let open = group;

  const attempt = async (attemptSignal: AbortSignal): Promise<void> => {
    if (signal.aborted) return;
    const sent = open;
    const call = bulkCall(index, sent.map(linesFor).join('') + guardAgainstCreating, refresh);
    const actions = sent.reduce((sum, { operation }) => sum + (operation.actions ?? 1), 1);
    let items: readonly Record<string, Item>[];
    try {
      ({ items } = (await cluster.sendOnce<{ items: typeof items }>(call, silence, attemptSignal)).body);
      if (items?.length !== actions) throw new SyntaxError('The answer lacks items');
    } catch (error) {
      for (const each of sent) note(each, error as Error);
      throw error;
    }
    open = [];
    let at = -1;
    for (const each of sent) {
      at += each.operation.actions ?? 1;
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

/**
 * An insert that may have been applied must not bring back a row that another client has deleted since. Unlike
 * `create`, the lowest external version also conflicts with a delete, which the index remembers for `gc_deletes`.
 */
function linesFor({ operation: { change, id: _id, routing, lines }, inDoubt }: Failure): string {
  if (!inDoubt || change.kind !== 'insert') return lines;
  const action = JSON.stringify({ index: { _id, routing, version: 0, version_type: 'external' } });
  return action + lines.slice(lines.indexOf('\n'));
}

function note(failure: Failure, fault: NodeJS.ErrnoException): void {
  failure.fault = fault;
  if (fault instanceof Refusal) failure.inDoubt ||= fault.status >= 500 && !isRefusedForRules(fault);
  else failure.inDoubt ||= !(fault instanceof SqlError || isUnsent(fault));
}
