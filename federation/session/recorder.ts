import { StringDecoder } from 'node:string_decoder';
import { LRUCache } from 'lru-cache';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { BackendStatus, RunningStatement } from '../activity.js';
import type { Connection } from '../connection/connection.js';
import { Tally } from '../fetch/tally.js';
import { constantsApart } from '../sql/constants-apart.js';
import type { Statement } from '../sql/statements.js';
import { withoutValues } from '../sql/without-values.js';
import type { Timeouts } from './timeouts.js';

const idleStates = { I: 'idle', T: 'idle in transaction', E: 'idle in transaction (aborted)' } as const;
/** What Postgres shows of a text under its default `track_activity_query_size`. */
const shownQueryBytes = 1023;
const texts = new WeakMap<object, string>();
const shapes = new LRUCache<string, string, string>({
  max: 1000,
  memoMethod: (_, __, { context }) => withoutValues(context),
});

function textOfShape(sql: string): string {
  const shape = constantsApart(sql)?.shape;
  return shape === undefined ? withoutValues(sql) : shapes.memo(shape, { context: sql });
}

function textOf(statement: Statement): string {
  switch (statement.kind) {
    case 'explain':
      return textOf(statement.whole);
    case 'deallocate':
      return textOf(statement.query);
    case 'refused':
      return '(a refused statement)';
    case 'reset role':
    case 'discard all':
      return statement.kind.toUpperCase();
  }
  const text = texts.get(statement.text) ?? textOfShape(statement.text.sql);
  texts.set(statement.text, text);
  return text;
}

/** Cuts between characters. The result is a copy, which does not keep a long text in memory. */
function clipped(sql: string): string {
  return new StringDecoder().write(Buffer.from(sql.slice(0, shownQueryBytes + 1)).subarray(0, shownQueryBytes));
}

/** Follows a connection through its statements and transactions, for its timeouts, the activity views and the log. */
export class Recorder {
  private readonly connectedAt = Date.now();
  private isActive = false;
  private stateChangedAt = this.connectedAt;
  private transactionStartedAt: number | undefined;
  private query = '';
  private queryStartedAt: number | undefined;
  private running: Pick<RunningStatement, 'text' | 'startedAt'> | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly timeouts: Timeouts,
  ) {}

  status(): BackendStatus {
    const { transaction, lease, output, progress } = this.connection;
    const { requests, records, readUnits } = progress;
    return {
      application: transaction.application,
      state: this.isActive ? 'active' : idleStates[transaction.status],
      waitEvent: output.waitEvent?.() ?? (this.isActive ? lease.waitEvent : undefined),
      connectedAt: this.connectedAt,
      transactionStartedAt: this.transactionStartedAt,
      stateChangedAt: this.stateChangedAt,
      query: clipped(this.query),
      queryStartedAt: this.queryStartedAt,
      statement: this.running && { ...this.running, requests, records, readUnits },
    };
  }

  /** To be called as a message or a statement begins. The connection is active from here to `becomeIdle`. */
  becomeActive(): void {
    if (!this.isActive) this.stateChangedAt = Date.now();
    this.isActive = true;
    this.enterTransaction();
    this.timeouts.startStatement();
  }

  /** To be called before ReadyForQuery. */
  becomeIdle(): void {
    this.isActive = false;
    this.stateChangedAt = Date.now();
    this.timeouts.endStatement();
    if (this.connection.transaction.status === 'I') this.leaveTransaction();
    else this.enterTransaction();
    this.timeouts.startIdling();
  }

  /** Takes the text that the client's message is about. */
  showQuery(sql: string): void {
    this.query = sql.length > shownQueryBytes ? clipped(sql) : sql;
    this.queryStartedAt = this.stateChangedAt = Date.now();
  }

  record<T>(statement: Statement, run: () => Promise<T>): Promise<T> {
    this.becomeActive();
    if (statement.kind !== 'commit' && statement.kind !== 'rollback') return this.recordAs(textOf(statement), run);
    // As in Postgres, transaction_timeout does not interrupt the commit.
    this.timeouts.endTransaction();
    return this.recordAs(textOf(statement), run).finally(() => this.leaveTransaction());
  }

  recordFetch<T>(run: () => Promise<T>): Promise<T> {
    return this.recordAs('(more rows of a portal)', run);
  }

  private enterTransaction(): void {
    this.transactionStartedAt ??= Date.now();
    this.timeouts.watchTransaction();
  }

  private leaveTransaction(): void {
    this.transactionStartedAt = undefined;
    this.timeouts.endTransaction();
    this.connection.lease.reports.endTransaction();
  }

  private async recordAs<T>(text: string, run: () => Promise<T>): Promise<T> {
    const { connection } = this;
    const started = performance.now();
    connection.progress = new Tally();
    this.running = { text, startedAt: Date.now() };
    let code: string | undefined;
    try {
      return await run();
    } catch (error) {
      code = error instanceof SqlError ? error.code : SqlState.internalError;
      throw error;
    } finally {
      this.running = undefined;
      this.timeouts.endStatement();
      connection.lease.reports.endStatement();
      const { user, processId } = connection.identity;
      const { requests, records, bytes, readUnits } = connection.progress;
      connection.shared.activity.record({
        user: user.name,
        processId,
        statement: text,
        code,
        milliseconds: performance.now() - started,
        requests,
        records,
        bytes,
        readUnits,
      });
    }
  }
}
