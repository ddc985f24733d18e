import pRetry from 'p-retry';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { defaultRetrySeconds } from '../../catalog/retry.js';
import type { MessageSpool } from '../run/message-spool.js';
import type { Run } from '../run/run.js';
import { howToRaise } from '../settings.js';
import { type Committer, PartlyApplied, requireAtomic, writerOf } from '../write/committer.js';
import { feedConflicts } from '../write/conflicts.js';
import { unsupported } from '../write/target.js';
import type { Backend } from './backend.js';
import { type Rehearsed, rehearse, type Write } from './rehearsal.js';
import type { Transaction } from './transaction.js';

/** A transaction's writes are held in memory. */
const mostPendingWrites = 100_000;

/** Another writer came between a statement's read and its commit. Nothing was applied. */
class Overtaken extends SqlError {}

/** Runs a statement again for as long as others overtake it. */
export function untilUnopposed<T>(statement: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return pRetry(statement, {
    retries: Infinity,
    maxRetryTime: defaultRetrySeconds * 1000,
    minTimeout: 5,
    maxTimeout: 250,
    randomize: true,
    shouldRetry: ({ error }) => error instanceof Overtaken && !signal.aborted,
  });
}

/** Takes the changes of one statement to the stores, or to its transaction. */
export class Writing {
  constructor(
    private readonly backend: Backend,
    private readonly transaction: Transaction,
    private readonly committer: Committer,
  ) {}

  /** `isolation` is the transaction's. Those levels promise that nothing read has changed, which no store can check. */
  requireReadCommitted(isolation: string | undefined): void {
    if (this.transaction.status === 'I' || isolation?.startsWith('read ')) return;
    throw unsupported(`a store table cannot be changed at the isolation level ${isolation}`, 'Use READ COMMITTED.');
  }

  /** `isLast`: no statement follows before the implicit transaction ends. Resolves to what the client is to be sent. */
  async apply(write: Write, isLast: boolean, run: Run, signal: AbortSignal): Promise<MessageSpool> {
    const { backend, transaction } = this;
    const { target, feed } = write;
    writerOf(target.table.source);
    const commitsAlone = isLast && transaction.status === 'I' && transaction.writes.size === 0;
    // An INSERT that commits at once learns of a duplicate from the store, without a read.
    const needsConflicts = target.command === 'upsert' || (target.command === 'insert' && !commitsAlone);
    let rehearsed: Rehearsed;
    do {
      rehearsed = await rehearse(write, backend, run, signal);
      this.requireBudget(rehearsed.changes.length + transaction.writes.size);
    } while (needsConflicts && (await feedConflicts(rehearsed.changes, feed, run)));

    if (commitsAlone) await this.commit(rehearsed, write, signal);
    else this.hold(rehearsed, write);
    return rehearsed.answer;
  }

  private requireBudget(rows: number): void {
    const { writes } = this.transaction.settings.limits;
    if (rows <= writes) return;
    const hint = howToRaise('writes', this.backend.identity.user.role);
    throw new SqlError(SqlState.budgetExceeded, `${rows} rows would be changed, and the limit is ${writes}`, { hint });
  }

  private async commit({ changes }: Rehearsed, { target }: Write, signal: AbortSignal): Promise<void> {
    const conflicts: string[] = [
      SqlState.serializationFailure,
      ...(target.command === 'upsert' ? [SqlState.uniqueViolation] : []),
    ];
    try {
      await this.committer.commit(changes, this.transaction.settings.atomicWrites, signal);
      this.transaction.noteStoreCommit();
    } catch (error) {
      if (!(error instanceof SqlError) || error instanceof PartlyApplied || !conflicts.includes(error.code))
        throw error;
      throw new Overtaken(error.code, error.message, error.fields);
    }
  }

  /** If this throws, the transaction fails, and the rollback that must follow takes back what was added. */
  private hold({ changes, differences }: Rehearsed, { target }: Write): void {
    const { writes, settings } = this.transaction;
    if (writes.size + changes.length > mostPendingWrites) {
      const hint = 'Send the statement by itself, outside a transaction.';
      throw new SqlError(
        SqlState.programLimitExceeded,
        `a transaction can hold ${mostPendingWrites} changed rows at most`,
        { hint },
      );
    }
    for (const difference of differences()) {
      const change = writes.add(difference);
      if (change) writerOf(target.table.source).check(change);
    }
    if (settings.atomicWrites) requireAtomic(writes.changes());
  }
}
