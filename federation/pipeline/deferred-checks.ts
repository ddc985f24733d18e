import type { OutputSink, Visit } from '../connection/visit.js';
import type { Result } from '../engine/running-exchange.js';
import type { Execution } from './execution.js';

/**
 * Runs a statement in Postgres while its reads' deferred checks are under way. The client gets no row before the checks
 * so far have passed, so that the statement can still start again, and no result before those of later pages have.
 */
export async function visitWhileChecking(
  visit: (output: OutputSink) => Visit,
  { connection: { lease, send }, scope }: Execution,
): Promise<Result> {
  const checks = scope.deferredChecks;
  if (!checks) return lease.visit(visit(send));
  const checkAll = (): Promise<unknown> => Promise.all(Array.from(checks, (check) => check()));
  const checked = checkAll();
  const settled = checked.catch(scope.fail);
  const output = async (bytes: Uint8Array): Promise<void> => {
    await settled;
    if (!scope.signal.aborted) await send(bytes);
  };
  const result = await lease.visit(visit(output));
  // After `settled`, so that the result follows the output that waited for it.
  await settled;
  await checked;
  await checkAll();
  return result;
}
