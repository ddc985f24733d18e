import { SqlState } from '../../catalog/errors.js';
import type { FeedDevices } from './feed-devices.js';
import type { PlannedStatement } from './messages.js';
import type { Hooks, Postgres, RelationAccess } from './postgres.js';

/**
 * Tells the client's statement from the queries that functions run inside it. Only the statement itself is planned
 * for; every other executor is fed whole tables.
 */
export class StatementHooks implements Hooks {
  capturedPlan: string | undefined;
  brokeCursor = false;
  private statement: PlannedStatement | undefined;
  private planText: (() => string) | undefined;

  constructor(
    private readonly postgres: Postgres,
    private readonly feeds: FeedDevices,
    private readonly storeTables: ReadonlySet<number>,
  ) {}

  expect(statement: PlannedStatement | undefined): void {
    this.statement = statement;
    this.planText = this.capturedPlan = undefined;
  }

  beforePlanning(sql: string): string | undefined {
    return this.statement?.kind === 'feed' && this.statement.sql === sql ? this.statement.plan : undefined;
  }

  afterPlanning(sql: string, plan: () => string): void {
    if (this.statement?.sql === sql) this.planText = plan;
  }

  beforeExecution(accesses: readonly RelationAccess[]): void {
    const reads = accesses.filter((access) => this.storeTables.has(access.oid));
    for (const read of reads) this.refuseBypass(read);
    const { statement, planText } = this;
    this.feeds.beginExecutor(planText !== undefined);
    if (planText === undefined) return;
    this.expect(undefined);
    if (statement?.kind !== 'capture' || reads.length === 0) return;
    this.capturedPlan = planText();
    this.postgres.raise(SqlState.internalError, 'stopped to plan its reads', '');
  }

  beforeAbort(subtransaction: number): void {
    this.brokeCursor ||= this.feeds.wouldLoseScan(subtransaction);
  }

  /** These forms would read the empty parent table, or describe the feed rather than the record. */
  private refuseBypass(read: RelationAccess): void {
    if (!read.withChildren) {
      this.postgres.raise(
        SqlState.featureNotSupported,
        'a store table cannot be read with ONLY here',
        'Leave out ONLY, and write COPY (SELECT ...) TO for COPY table TO.',
      );
    }
    if (read.readsSystemColumn) {
      this.postgres.raise(
        SqlState.featureNotSupported,
        'store tables have no system columns such as ctid, xmin or tableoid',
        'Identify a row by its primary key.',
      );
    }
  }
}
