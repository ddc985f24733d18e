import pLimit from 'p-limit';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Identity, WaitEvent } from '../activity.js';
import type { Engine } from '../engine/engine.js';
import type { WorkerUse } from '../engine/pool.js';
import { Preempted, type Result } from '../engine/running-exchange.js';
import type { Effects, Holdings } from '../engine/session-state.js';
import { queries } from '../engine/wire.js';
import type { RandomState } from '../postgres/backend.js';
import type { Snapshot } from '../schema/snapshot.js';
import { uncancelled } from './cancellation.js';
import { FeedServer } from './feed-server.js';
import { OwnReports } from './own-reports.js';
import type { Shared } from './shared.js';
import { type ConnectionState, serialized } from './state.js';
import { expectedUse, forWorker, mayRecur, type Visit } from './visit.js';

/** The connection that a lease serves. */
export interface Tenant {
  readonly state: ConnectionState;
  readonly random: RandomState | undefined;
  /** The same for all attempts at one statement. */
  readonly statementNumber: number;
  /** Takes what a visit of the running statement did, in place of what earlier ones did. Throws if it is not allowed. */
  propose(effects: Effects): void;
}

type Tenure =
  /** Each visit takes any worker from the pool, and gives it back. */
  | { readonly kind: 'shared' }
  /** A worker has cursors or data of the connection, and serves no other. */
  | Dedicated
  /** That worker ended with the data in it, and so the connection must end too. */
  | { readonly kind: 'lost'; readonly error: SqlError };

interface Dedicated {
  readonly kind: 'dedicated';
  readonly engine: Engine;
  readonly holdings: Holdings;
  /** How many of the transaction's innermost savepoints the worker has. The others are older than all that it holds. */
  readonly savepoints: number;
  /** A cursor has lost its feed to a ROLLBACK TO. Only a rollback of the whole transaction disposes of it safely. */
  readonly hasBrokenCursor: boolean;
}

const waitEvents = { client: 'ClientWrite', store: 'PgspanStore', sleep: 'PgSleep', nothing: undefined } as const;

/**
 * Gives one connection a Postgres of its own, out of shared workers. Each visit brings the connection's state along.
 * A worker is kept past a visit for exactly as long as Postgres reports that it holds something that cannot move.
 */
export class Lease {
  snapshot: Snapshot;
  readonly feeds: FeedServer;
  /** The worker that is running a visit. */
  private visited: Engine | undefined;
  private tenure: Tenure = { kind: 'shared' };
  private retained = false;
  private newestSeen: Snapshot | undefined;
  private readonly turn = pLimit(1);

  constructor(
    private readonly shared: Shared,
    private readonly identity: Identity,
    private readonly tenant: Tenant,
  ) {
    this.snapshot = shared.catalog.current;
    this.feeds = new FeedServer(new OwnReports(identity, shared));
  }

  /** What a running statement waits for, unless Postgres is computing. Between its visits that is a store. */
  get waitEvent(): WaitEvent | undefined {
    if (this.visited) return waitEvents[this.visited.running?.waitsFor ?? 'nothing'];
    return this.turn.activeCount > 0 ? 'PgspanWorker' : 'PgspanStore';
  }

  get isDedicated(): boolean {
    return this.tenure.kind === 'dedicated';
  }

  /** Whether a dedicated worker is in the connection's transaction. */
  get inTransaction(): boolean {
    return this.dedicated?.holdings.inTransaction ?? false;
  }

  get hasBrokenCursor(): boolean {
    return this.dedicated?.hasBrokenCursor ?? false;
  }

  /** The error that ends the connection, whichever step was the one to notice. */
  get loss(): SqlError | undefined {
    return this.tenure.kind === 'lost' ? this.tenure.error : undefined;
  }

  /** Whether the dedicated worker has other tables than the newest catalog. */
  get isBehind(): boolean {
    return this.isDedicated && this.snapshot.image !== this.shared.catalog.current.image;
  }

  /** Moves to the newest catalog, unless a dedicated worker still has an older one, and holds on to it until `leave`. */
  enter(): void {
    this.leave();
    const { current } = this.shared.catalog;
    if (!this.isBehind) this.snapshot = current;
    else if (current !== this.newestSeen)
      this.snapshot = this.snapshot.withSources(current.tables.map(({ source }) => source));
    this.newestSeen = current;
    if (!this.retained) this.snapshot.image.retain();
    this.retained = true;
  }

  leave(): void {
    if (this.retained && !this.isDedicated) this.snapshot.image.release();
    this.retained &&= this.isDedicated;
  }

  /** Resolves to the outcome, whose error is Postgres's or says why its effects were refused. */
  visit(visit: Visit): Promise<Result> {
    return this.turn(async () => {
      const result = await this.send(visit, expectedUse(visit)).catch((error: unknown) => {
        if (error instanceof Preempted) return undefined;
        throw error;
      });
      return result && !(result.error instanceof Preempted) ? result : this.send(visit, 'long');
    });
  }

  /** Resolves once the visits asked for so far are over. */
  async idle(): Promise<void> {
    if (this.turn.activeCount > 0) await this.turn(() => {});
  }

  requireIntactCursors(): void {
    if (!this.hasBrokenCursor) return;
    const message = 'cannot roll back past a fetch in which a cursor scanned a store table anew';
    const hint = 'Roll back the whole transaction. Put the table in a MATERIALIZED WITH query to have it scanned once.';
    throw new SqlError(SqlState.featureNotSupported, message, { hint });
  }

  async savepoint(signal: AbortSignal): Promise<void> {
    const depth = (this.dedicated?.savepoints ?? 0) + 1;
    await this.control(`SAVEPOINT s${depth}`, depth, signal);
  }

  /** Releases the innermost `count` savepoints of the transaction. */
  async release(count: number, signal: AbortSignal): Promise<void> {
    const depth = this.dedicated?.savepoints ?? 0;
    const left = Math.max(0, depth - count);
    if (depth > 0) await this.control(`RELEASE s${left + 1}`, left, signal);
  }

  /** Rolls back to the outermost of the innermost `count` savepoints. */
  async rollBackTo(count: number, signal: AbortSignal): Promise<void> {
    const depth = (this.dedicated?.savepoints ?? 0) - count + 1;
    await (depth > 0 ? this.control(`ROLLBACK TO s${depth}`, depth, signal) : this.rollBack());
    this.requireIntactCursors();
  }

  /** A worker that fails to roll back is ended, lest a later commit keep what it has. */
  async rollBack(): Promise<void> {
    await this.control('ROLLBACK', 0, uncancelled).catch((error: unknown) => {
      if (this.dedicated) this.loseWorker(this.dedicated.engine, error);
      throw error;
    });
  }

  /** A commit can run the client's code: deferred triggers, and the rest of cursors WITH HOLD. */
  async commit(signal: AbortSignal): Promise<Effects | undefined> {
    if (!this.inTransaction) return undefined;
    const { error, effects } = await this.visit({ steps: [{ body: queries(['COMMIT']) }], signal });
    if (error) throw error;
    return effects;
  }

  /** Gives up all that a dedicated worker holds. */
  abandon(): void {
    const { dedicated } = this;
    if (dedicated) this.giveBack(dedicated.engine, dedicated.holdings.isAltered || dedicated.hasBrokenCursor);
  }

  private get dedicated(): Dedicated | undefined {
    return this.tenure.kind === 'dedicated' ? this.tenure : undefined;
  }

  private async send(visit: Visit, use: WorkerUse): Promise<Result> {
    const { signal, scope } = visit;
    if (this.loss) throw this.loss;
    signal.throwIfAborted();
    scope?.signal.throwIfAborted();
    const { role } = this.identity.user;
    const statement = visit.steps.at(-1)?.statement;
    const sql = statement?.kind === 'capture' ? statement.sql : undefined;
    const engine = this.dedicated?.engine ?? (await this.snapshot.image.pool.acquire({ role, use, sql, signal }));
    const result = await this.exchange(engine, visit).catch((error: unknown) => this.loseWorker(engine, error));
    if (result.isUnfit) {
      this.giveBack(engine, true);
      return this.send(visit, use);
    }
    try {
      this.keepOrGiveBack(engine, visit, result);
      if (scope && result.effects && result.plan === undefined) this.tenant.propose(result.effects);
      return result;
    } catch (error) {
      return { ...result, output: new Uint8Array(), error: result.error ?? (error as Error) };
    }
  }

  /** Runs a transaction command in the worker that is in the transaction, if there is one. */
  private async control(sql: string, savepoints: number, signal: AbortSignal): Promise<void> {
    if (!this.inTransaction) return;
    const { error } = await this.visit({ steps: [{ body: queries([sql]), unheard: true }], signal });
    if (error) throw error;
    if (this.dedicated) this.tenure = { ...this.dedicated, savepoints };
  }

  /** Throws if the worker would have to be dedicated, and the pool allows no more of those. */
  private keepOrGiveBack(engine: Engine, visit: Visit, result: Result): void {
    const { dedicated } = this;
    const holdings = result.holdings as Holdings;
    const hasBrokenCursor = holdings.inTransaction && (result.brokeCursor || this.hasBrokenCursor);
    // What a shared worker did is undone by its next user.
    const isUndone = !dedicated && (result.error || result.plan !== undefined || visit.rollsBack === 'always');
    if (isUndone || !(holdings.portals || holdings.data)) {
      this.giveBack(engine, holdings.isAltered || hasBrokenCursor);
      return;
    }
    try {
      this.snapshot.image.pool.dedicate(engine);
    } catch (refusal) {
      this.giveBack(engine, holdings.isAltered || hasBrokenCursor);
      throw refusal;
    }
    const savepoints = dedicated && holdings.inTransaction ? dedicated.savepoints : 0;
    this.tenure = { kind: 'dedicated', engine, holdings, savepoints, hasBrokenCursor };
    this.feeds.closeCursors(result.openScopes);
  }

  private giveBack(engine: Engine, isSpoiled: boolean): void {
    this.tenure = { kind: 'shared' };
    if (isSpoiled) this.snapshot.image.pool.retire(engine);
    else this.snapshot.image.pool.release(engine);
    this.feeds.closeCursors([]);
  }

  private loseWorker(engine: Engine, cause: unknown): never {
    const hadData = this.dedicated?.holdings.data;
    this.giveBack(engine, true);
    if (!hadData || !(cause instanceof SqlError)) throw cause;
    const detail = "The worker that held this connection's temporary objects had to be stopped.";
    this.tenure = { kind: 'lost', error: new SqlError(cause.code, cause.message, { detail, severity: 'FATAL' }) };
    throw this.tenure.error;
  }

  private async exchange(engine: Engine, visit: Visit): Promise<Result> {
    const { user, processId } = this.identity;
    const { state, random, statementNumber } = this.tenant;
    const { rollsBack, settings } = visit;
    const early: Uint8Array[] = [];
    this.visited = engine;
    const exchanged = engine.exchange(
      {
        client: {
          processId,
          diskMegabytes: (visit.scope?.settings.limits ?? user.role.limits).diskMegabytes,
          state: serialized(state.session),
          random,
          transactionStart: state.phase === 'idle' ? Date.now() : state.startedAt,
          resumes: this.inTransaction ? 'transaction' : this.isDedicated ? 'session' : 'nothing',
          ...(this.dedicated?.holdings.data && mayRecur(visit, state.session) && { recurring: statementNumber }),
        },
        steps: visit.steps.map(forWorker),
        scope: visit.scope?.id ?? 0,
        rollsBack,
        settings,
      },
      {
        signal: visit.signal,
        output: async (bytes, step) => visit.steps[step]?.output?.(bytes) ?? void early.push(bytes),
        mayStream: () => this.snapshot.image.pool.mayStream(engine),
        feed: (request) => this.feeds.serve(request, visit),
      },
    );
    const result = await exchanged.finally(() => {
      this.visited = undefined;
    });
    return early.length === 0 ? result : { ...result, output: Buffer.concat([...early, result.output]) };
  }
}
