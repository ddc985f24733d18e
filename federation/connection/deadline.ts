import type { Role } from '../../catalog/access.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { howToRaise, type Settings } from '../settings.js';

/** Timers overflow past this. */
const longestDelayMs = 2 ** 31 - 1;

/** For the steps that tidy up, which must run to their end. */
export const uncancelled = new AbortController().signal;

export function cancelled(reason: string): SqlError {
  return new SqlError(SqlState.queryCanceled, `canceling statement due to ${reason}`);
}

/** Calls `stop` when `statement_timeout` or the budget of time is over, whichever is first. */
export function startDeadline(
  { statementTimeoutMs, limits }: Settings,
  role: Role,
  stop: (error: SqlError) => void,
): NodeJS.Timeout | undefined {
  const budgetMs = limits.seconds * 1000;
  if (statementTimeoutMs > 0 && statementTimeoutMs <= budgetMs)
    return setTimeout(() => stop(cancelled('statement timeout')), statementTimeoutMs);
  const message = `the statement ran longer than its limit of ${limits.seconds} seconds`;
  const overrun = (): void =>
    stop(new SqlError(SqlState.budgetExceeded, message, { hint: howToRaise('seconds', role) }));
  return budgetMs <= longestDelayMs ? setTimeout(overrun, budgetMs) : undefined;
}
