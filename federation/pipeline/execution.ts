import { type ErrorFields, SqlState } from '../../catalog/errors.js';
import { callMessages, plainCall } from '../connection/call.js';
import type { Connection } from '../connection/connection.js';
import type { Step } from '../connection/lease.js';
import type { FeedOffer } from '../engine/messages.js';
import { partSql } from '../engine/statement-hooks.js';
import { parseRows } from '../engine/wire.js';
import type { HourlyUse } from '../fetch/hourly-use.js';
import { Substitutions } from '../fetch/on-error.js';
import { Run } from '../fetch/run.js';
import { PinnedViews } from '../materialized/pinned.js';
import { readNode, writeNode } from '../plan/nodes.js';
import { reportsWrites } from '../write/committer.js';
import { checkJsonUse } from './json-use.js';
import type { Request } from './request.js';
import { StatementTables } from './statement-tables.js';

/** One attempt at a statement: what its stages share. */
export interface Execution extends Omit<Request, 'classify'> {
  readonly connection: Connection;
  readonly run: Run;
  readonly tables: StatementTables;
}

/** Runs a plan that pgspan put together, in place of a statement. */
export function partialPlanStep(plan: string, feeds: readonly FeedOffer[], maxRows = 0): Step {
  return {
    body: callMessages(partSql, { ...plainCall, maxRows }),
    statement: { kind: 'feed', sql: partSql, feeds, plan },
  };
}

/** Whatever `work` opens is closed when it ends, or else when its cursor does. */
export async function withExecution<T>(
  connection: Connection,
  { call, isLast, signal }: Omit<Request, 'classify'>,
  work: (execution: Execution) => Promise<T>,
): Promise<T> {
  const { shared, lease, transaction, role } = connection;
  const notice = (message: string, fields: ErrorFields): void =>
    connection.output.notice({ code: SqlState.success, message, fields: { severity: 'NOTICE', ...fields } });
  const substitutions = new Substitutions(transaction.settings.onError);
  const reportSubstitutions = (): void => {
    const made = substitutions.notice();
    if (made) notice(made.message, { hint: made.hint });
  };
  const tables = new StatementTables(lease.snapshot, transaction.writes, shared, substitutions, {
    role,
    admit: ({ table }, access) => run.budget.admit(table, access),
    notice: (message, hint) => notice(message, { hint }),
  });
  const run: Run = new Run({
    settings: transaction.settings,
    role,
    hour: shared.hours.get(role.name) as HourlyUse,
    scratch: shared.scratch,
    views: new PinnedViews(shared.views, lease.snapshot, role),
    report: (usage) => connection.progress.add(usage),
    table: (device) => tables.byDevice(device),
    select: async (plan, maxRows, feeds) => {
      const steps = [partialPlanStep(plan, feeds, maxRows)];
      const { output, error } = await lease.visit({ steps, signal, run, rollsBack: 'on failure' });
      if (error) throw error;
      return parseRows(output);
    },
    answer: (...question) => tables.calls.answer(...question),
    vetPlan: async (plan) => {
      const guarded = (await checkJsonUse(readNode(plan), connection, undefined))?.guarded;
      return guarded ? writeNode(guarded) : '';
    },
    notice: (message, { message: detail }) => notice(message, { detail }),
    // A cursor reads on after its statement.
    onClose: reportSubstitutions,
  });
  const stop = (): void => run.fail(signal.reason);
  signal.addEventListener('abort', stop);
  try {
    const result = await work({ connection, call, isLast, signal, run, tables });
    transaction.settle(true);
    return result;
  } catch (error) {
    transaction.settle(false);
    run.fail(error);
    throw reportsWrites(error) ? error : run.signal.reason;
  } finally {
    signal.removeEventListener('abort', stop);
    if (!run.signal.aborted) reportSubstitutions();
    await lease.finish(run);
  }
}
