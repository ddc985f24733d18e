import { availableParallelism } from 'node:os';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Engine } from './engine.js';

interface Waiter {
  readonly since: number;
  resolve(engine: Engine): void;
  reject(error: Error): void;
}

/** Most leases end within a millisecond, and a worker takes a few hundred to start. */
const patienceMs = 25;
/** A lease this old is taken to be waiting on a client or a store, not computing. */
const parkedAfterMs = 200;
const longestWaitMs = 30_000;
const longestIdleMs = 60_000;

/** Workers that hold the same catalog. It grows only when callers wait, and shrinks when they are gone. */
export class Pool {
  private readonly idle: { readonly engine: Engine; readonly since: number }[] = [];
  private readonly leased = new Map<Engine, number>();
  private readonly starting = new Set<Promise<void>>();
  private readonly stopping = new Set<Promise<void>>();
  private readonly waiters = new Set<Waiter>();
  private review: NodeJS.Timeout | undefined;
  private closing: SqlError | undefined;
  private readonly sweep = setInterval(() => this.stopIdle(), longestIdleMs).unref();

  constructor(
    first: Engine,
    private readonly startEngine: () => Promise<Engine>,
    private readonly limit: number,
  ) {
    this.offer(first);
  }

  get load(): { workers: number; busyWorkers: number; waitingStatements: number } {
    return {
      workers: this.idle.length + this.leased.size,
      busyWorkers: this.leased.size,
      waitingStatements: this.waiters.size,
    };
  }

  async acquire(signal: AbortSignal): Promise<Engine> {
    signal.throwIfAborted();
    if (this.closing) throw this.closing;
    for (let entry = this.idle.pop(); entry; entry = this.idle.pop()) {
      if (entry.engine.alive) return this.lease(entry.engine);
    }
    let leave = (): void => {};
    return new Promise<Engine>((resolve, reject) => {
      const waiter = { since: Date.now(), resolve, reject };
      leave = () => this.dismiss(waiter, signal.reason);
      signal.addEventListener('abort', leave);
      this.waiters.add(waiter);
      this.review ??= setTimeout(() => this.reviewWaiters(), patienceMs);
    }).finally(() => signal.removeEventListener('abort', leave));
  }

  release(engine: Engine): void {
    if (!this.leased.delete(engine)) return;
    if (engine.alive) this.offer(engine);
    else this.retire(engine);
  }

  /** Ends a worker that must not serve anyone else. */
  retire(engine: Engine): void {
    this.leased.delete(engine);
    this.track(this.stopping, engine.stop());
  }

  async close(): Promise<void> {
    clearInterval(this.sweep);
    clearTimeout(this.review);
    this.closing = new SqlError(SqlState.adminShutdown, 'pgspan is shutting down');
    for (const waiter of this.waiters) this.dismiss(waiter, this.closing);
    await Promise.all(this.starting);
    for (const engine of [...this.leased.keys(), ...this.idle.splice(0).map((entry) => entry.engine)])
      this.retire(engine);
    await Promise.all(this.stopping);
  }

  private lease(engine: Engine): Engine {
    this.leased.set(engine, Date.now());
    return engine;
  }

  private offer(engine: Engine): void {
    const [waiter] = this.waiters;
    if (waiter === undefined) this.idle.push({ engine, since: Date.now() });
    else {
      this.waiters.delete(waiter);
      waiter.resolve(this.lease(engine));
    }
  }

  private dismiss(waiter: Waiter, error: Error): void {
    if (this.waiters.delete(waiter)) waiter.reject(error);
  }

  private reviewWaiters(): void {
    const now = Date.now();
    const [oldest] = this.waiters;
    this.review = oldest && setTimeout(() => this.reviewWaiters(), patienceMs);
    if (oldest === undefined || now - oldest.since < patienceMs) return;
    const computing = [...this.leased.values()].filter((since) => now - since < parkedAfterMs).length;
    const hasRoom = this.leased.size + this.starting.size < this.limit;
    const hasUse = this.starting.size < this.waiters.size && computing + this.starting.size < availableParallelism();
    if (hasRoom && hasUse) {
      const started = this.startEngine().then(
        (engine) => this.offer(engine),
        (error: Error) => this.dismiss(oldest, error),
      );
      this.track(this.starting, started);
    } else if (now - oldest.since > longestWaitMs) {
      const message = `all ${this.limit} workers have been busy for ${longestWaitMs / 1000} seconds`;
      const hint =
        'A connection keeps a worker while it has a cursor or a temporary table. Close those, or raise server.workers.';
      this.dismiss(oldest, new SqlError(SqlState.insufficientResources, message, { hint }));
    }
  }

  private stopIdle(): void {
    while (this.idle.length > 1 && Date.now() - (this.idle[0]?.since ?? 0) > longestIdleMs) {
      for (const { engine } of this.idle.splice(0, 1)) this.retire(engine);
    }
  }

  private track(tasks: Set<Promise<void>>, task: Promise<void>): void {
    const tracked = task.finally(() => tasks.delete(tracked));
    tasks.add(tracked);
  }
}
