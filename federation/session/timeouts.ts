import { SqlError, SqlState } from '../../catalog/errors.js';
import { longestTimerMs } from '../connection/cancellation.js';
import type { Connection } from '../connection/connection.js';
import { howToRaise } from '../settings.js';

export function cancellation(cause: string): SqlError {
  return new SqlError(SqlState.queryCanceled, `canceling statement due to ${cause}`);
}

export function termination(code: string, cause: string): SqlError {
  return new SqlError(code, `terminating connection due to ${cause}`, { severity: 'FATAL' });
}

/** The timers of one connection. They are on the main thread, because a connection is in no worker for most of its time. */
export class Timeouts {
  private statement: NodeJS.Timeout | undefined;
  private transaction: NodeJS.Timeout | undefined;
  private idle: NodeJS.Timeout | undefined;

  /** `stop` ends the running statement, and for a FATAL error the connection. */
  constructor(
    private readonly connection: Connection,
    private readonly stop: (error: SqlError) => void,
  ) {}

  /** Times a statement, unless an earlier message of it has begun that: Parse, Bind and Execute count together. */
  startStatement(): void {
    clearTimeout(this.idle);
    if (this.statement) return;
    const { transaction, role } = this.connection;
    const { timeouts, limits } = transaction.settings;
    const budgetMs = limits.seconds * 1000;
    const timeoutIsFirst = timeouts.statement > 0 && timeouts.statement <= budgetMs;
    this.statement = this.after(timeoutIsFirst ? timeouts.statement : budgetMs, () => {
      this.endStatement();
      if (timeoutIsFirst) return cancellation('statement timeout');
      const message = `the statement ran longer than its limit of ${limits.seconds} seconds`;
      return new SqlError(SqlState.budgetExceeded, message, { hint: howToRaise('seconds', role) });
    });
  }

  endStatement(): void {
    clearTimeout(this.statement);
    this.statement = undefined;
  }

  /** As in Postgres, a timeout that is set within the transaction counts from then, and a running one can only be turned off. */
  watchTransaction(): void {
    const milliseconds = this.connection.transaction.settings.timeouts.transaction;
    if (milliseconds === 0) this.endTransaction();
    this.transaction ??= this.after(milliseconds, () =>
      termination(SqlState.transactionTimeout, 'transaction timeout'),
    );
  }

  endTransaction(): void {
    clearTimeout(this.transaction);
    this.transaction = undefined;
  }

  /** Times the wait for the client's next message, after ReadyForQuery. */
  startIdling(): void {
    const { status, settings } = this.connection.transaction;
    const { idleSession, idleInTransaction } = settings.timeouts;
    this.idle =
      status === 'I'
        ? this.after(idleSession, () => termination(SqlState.idleSessionTimeout, 'idle-session timeout'))
        : this.after(idleInTransaction, () =>
            termination(SqlState.idleInTransactionTimeout, 'idle-in-transaction timeout'),
          );
  }

  close(): void {
    for (const timer of [this.statement, this.transaction, this.idle]) clearTimeout(timer);
  }

  private after(milliseconds: number, error: () => SqlError): NodeJS.Timeout | undefined {
    const isOff = milliseconds === 0 || milliseconds > longestTimerMs;
    return isOff ? undefined : setTimeout(() => this.stop(error()), milliseconds);
  }
}
