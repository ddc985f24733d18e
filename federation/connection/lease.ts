import pLimit from 'p-limit';
import { SqlError } from '../../catalog/errors.js';
import type { Identity } from '../client.js';
import type { Engine } from '../engine/engine.js';
import { copyDevice, type ExchangeStep, type FeedChunk, type FeedRequest, revisionDevice } from '../engine/messages.js';
import type { Result } from '../engine/running-exchange.js';
import { queries } from '../engine/wire.js';
import type { Run } from '../fetch/run.js';
import type { Spool } from '../fetch/spool.js';
import { isVolatile } from '../functions/calls.js';
import { reportNames } from '../postgres/reports.js';
import type { Snapshot } from '../schema/snapshot.js';
import { watchedSettings } from '../settings.js';
import { reportFeed } from './own-reports.js';
import type { SessionState } from './session-state.js';
import type { Shared } from './shared.js';

export type OutputSink = (bytes: Uint8Array) => Promise<void>;

export interface Step extends ExchangeStep {
  /** Takes the output that comes before the result's. Without it, the result has all. */
  readonly output?: OutputSink;
}

/** One command to a worker. */
export interface Visit {
  readonly steps: readonly Step[];
  readonly signal: AbortSignal;
  readonly run?: Run;
  /** The data of a COPY FROM STDIN. */
  readonly data?: Spool | undefined;
  /** Edits the plan of a statement that `isRevised`. */
  revisePlan?(plan: string): Promise<string>;
  /** When the transaction must be left as it was before the visit. */
  readonly rollsBack?: 'on failure' | 'always';
  /** How many rolled-back rows it has left in the worker's tables. */
  deadRows?(): number;
  /** It may be stopped and sent again, as long as the client has had none of its output. */
  readonly repeatable?: boolean;
  /** It runs outside any transaction. */
  readonly bare?: boolean;
  /** Whether the worker now has something of this connection's that cannot be replayed. */
  readonly keeps?: (result: Result) => boolean;
  /** It may seed the worker's random numbers. */
  readonly seeds?: boolean | undefined;
  readonly readsSettings?: boolean;
}

const unknownState = '?';
const copyChunkBytes = 256 * 1024;
/** WebAssembly never gives memory back, so a worker that has grown this large is replaced. */
const mostMemoryBytes = 512 * 1024 * 1024;
/** Rolled-back rows stay in a worker's tables and slow every scan, so past this many the worker is replaced. */
const mostDeadRows = 2000;
const savepoint = '"pgspan attempt"';
const release = queries([`RELEASE ${savepoint}`]);
const undo = queries([`ROLLBACK TO ${savepoint}; RELEASE ${savepoint}`]);

/**
 * Gives one connection a Postgres of its own, out of shared workers. It takes a worker for one visit, and first replays
 * its settings and its transaction so far. Only what cannot be replayed makes it keep the worker.
 */
export class Lease {
  snapshot: Snapshot;
  /** The statements that rebuild the open transaction after a BEGIN. */
  journal: string[] = [];
  /** Whether losing the kept worker would lose something that outlasts a rollback. */
  irreplaceable = false;
  /** Whether the kept worker's random numbers follow from this connection's seed. No rollback undoes that. */
  seeded = false;
  /** Only a rollback of the whole transaction disposes of such a cursor safely. */
  hasBrokenCursor = false;
  /** Set once something irreplaceable is lost. It ends the connection, whichever step was the one to notice. */
  loss: SqlError | undefined;
  /** How many calls of pgspan's volatile functions it has made, whose effects no rollback undoes. */
  volatileCalls = 0;
  private engine: Engine | undefined;
  private begun = false;
  private startedAt: number | undefined;
  private retained = false;
  private newestSeen: Snapshot | undefined;
  private readonly turn = pLimit(1);
  /** The runs of statements that have ended but for a cursor. */
  private readonly cursors = new Map<number, Run>();
  private openScopes: readonly number[] = [];

  constructor(
    private readonly shared: Shared,
    readonly identity: Identity,
    public state: SessionState,
  ) {
    this.snapshot = shared.catalog.current;
  }

  get keptEngine(): Engine | undefined {
    return this.engine;
  }

  /** Whether the kept worker is in this connection's transaction. */
  get inTransaction(): boolean {
    return this.begun;
  }

  /** Whether the kept worker has other tables than the newest catalog. */
  get isBehind(): boolean {
    return this.engine !== undefined && this.snapshot.image !== this.shared.catalog.current.image;
  }

  /** Moves to the newest catalog, unless a kept worker still has an older one, and holds on to it until `leave`. */
  enter(): void {
    this.leave();
    const { current } = this.shared.catalog;
    if (!this.engine || current.image === this.snapshot.image) this.snapshot = current;
    else if (current !== this.newestSeen)
      this.snapshot = this.snapshot.withSources(current.tables.map(({ source }) => source));
    this.newestSeen = current;
    if (!this.retained) this.snapshot.image.retain();
    this.retained = true;
  }

  leave(): void {
    if (this.retained && !this.engine) this.snapshot.image.release();
    this.retained &&= this.engine !== undefined;
  }

  startClock(): void {
    this.startedAt ??= Date.now();
  }

  /** To be called once Postgres's transaction is over, or abandoned in a worker that was let go. */
  forgetTransaction(): void {
    this.journal = [];
    this.begun = this.hasBrokenCursor = false;
    this.startedAt = undefined;
  }

  /** Gives the kept worker back, or with `spoiled` ends it. */
  letGo(spoiled: boolean): void {
    const { engine } = this;
    if (!engine) return;
    this.engine = undefined;
    if (spoiled || this.seeded || this.hasBrokenCursor) this.snapshot.image.pool.retire(engine);
    else this.snapshot.image.pool.release(engine);
    this.begun = this.irreplaceable = this.seeded = false;
    this.closeCursors([]);
  }

  /** Closes the run, now or when its last cursor is gone. */
  async finish(run: Run): Promise<void> {
    if (this.engine && this.openScopes.includes(run.id)) this.cursors.set(run.id, run);
    else await run.close();
  }

  /** Resolves once the visits asked for so far are over. */
  idle(): Promise<void> {
    return this.turn(() => {});
  }

  visit(visit: Visit): Promise<Result> {
    return this.turn(async () => {
      if (this.loss) throw this.loss;
      visit.signal.throwIfAborted();
      visit.run?.signal.throwIfAborted();
      const wasKept = this.engine !== undefined;
      const engine = this.engine ?? (await this.snapshot.image.pool.acquire(visit.signal));
      this.engine = engine;
      this.seeded ||= visit.seeds ?? false;
      const result = await this.exchange(engine, visit, wasKept).catch((error: unknown) => this.loseWorker(error));
      this.hasBrokenCursor ||= result.brokeCursor;
      // A PREPARE outlasts the failure of the block that it was in.
      if (result.error && (result.inPrelude || visit.keeps)) engine.sessionState = unknownState;
      engine.deadRows += visit.deadRows?.() ?? 0;
      const succeeded = !result.error && result.plan === undefined;
      if (wasKept || (succeeded && visit.keeps?.(result))) this.closeCursors(result.openScopes);
      else this.letGo(result.memoryBytes > mostMemoryBytes || engine.deadRows > mostDeadRows);
      return result;
    });
  }

  private loseWorker(cause: unknown): never {
    if (this.irreplaceable && cause instanceof SqlError) {
      const detail = "The worker that held this connection's temporary tables or cursors had to be stopped.";
      this.loss = new SqlError(cause.code, cause.message, { detail, severity: 'FATAL' });
    }
    this.letGo(true);
    throw this.loss ?? cause;
  }

  private async exchange(engine: Engine, visit: Visit, kept: boolean): Promise<Result> {
    const prelude = kept ? [] : this.takeOver(engine);
    if (!this.begun && !visit.bare) prelude.push('BEGIN', ...this.journal);
    this.begun = !visit.bare;
    // A worker that is not kept is simply let go, and its next user rolls back.
    const guarded = kept && visit.rollsBack !== undefined;
    if (guarded) prelude.push(`SAVEPOINT ${savepoint}`);
    const { user, processId } = this.identity;
    const early: Uint8Array[] = [];
    const result = await engine.exchange(
      {
        client: {
          user: user.name,
          processId,
          diskMegabytes: (visit.run?.host.settings.limits ?? user.role.limits).diskMegabytes,
        },
        prelude: prelude.length > 0 ? queries(prelude) : undefined,
        clock: this.startedAt,
        steps: visit.steps.map(({ output: _, ...step }) => step),
        afterSuccess: guarded ? (visit.rollsBack === 'always' ? undo : release) : undefined,
        afterFailure: guarded ? undo : undefined,
        scope: visit.run?.id ?? 0,
        settings: visit.readsSettings ? watchedSettings : undefined,
      },
      {
        signal: visit.signal,
        output: async (bytes, step) => visit.steps[step]?.output?.(bytes) ?? void early.push(bytes),
        feed: (request) => this.serve(request, visit),
      },
    );
    return early.length === 0 ? result : { ...result, output: Buffer.concat([...early, result.output]) };
  }

  /** Workers are given back in mid-transaction, which saves a visit for each statement. */
  private takeOver(engine: Engine): string[] {
    if (engine.sessionState === this.state.key) return ['ROLLBACK'];
    engine.sessionState = this.state.key;
    return ['ROLLBACK', 'RESET ALL; DEALLOCATE ALL', ...this.state.statements];
  }

  private async serve(request: FeedRequest, { run: current, data, repeatable, revisePlan }: Visit): Promise<FeedChunk> {
    if (request.device === revisionDevice && revisePlan)
      return { bytes: Buffer.from(await revisePlan(request.question as string)), next: 'end' };
    if (request.device === copyDevice && data)
      return { bytes: data.read(request.position, copyChunkBytes), next: 'ready' };
    const report = reportNames[request.device];
    if (report) return reportFeed(report, this.identity.user, this.shared);
    const run = request.scope === current?.id ? current : this.cursors.get(request.scope);
    if (!run) throw new Error('a feed was read after its statement had ended');
    if (request.question && isVolatile(request.question)) this.volatileCalls++;
    return run.serve(request, repeatable === true && !request.afterOutput);
  }

  private closeCursors(stillOpen: readonly number[]): void {
    this.openScopes = stillOpen;
    for (const [id, run] of this.cursors) {
      if (stillOpen.includes(id)) continue;
      this.cursors.delete(id);
      void run.close();
    }
  }
}
