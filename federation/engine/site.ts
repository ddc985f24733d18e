import { addToCounter } from '../../catalog/counters.js';
import { printedName } from '../../catalog/quoting.js';
import type { WorkerHealth } from '../observer.js';
import { DedicatedWorkers } from './dedicated-workers.js';
import { Engine, type EngineSite, workerBytes } from './engine.js';
import { collectGarbage, hasRoom, type MemoryLimit, megabyte, newMemoryLimit, usedBytes } from './memory.js';
import { delayedMs, type Pool, type PoolHost } from './pool.js';
import { removeAbandonedFolders, ScratchFolder } from './scratch-folder.js';

interface SiteLimits {
  readonly workers: number;
  readonly dedicatedWorkers: number;
  readonly memoryMegabytes: number;
  readonly maxConnections: number;
}

/** A collection stops the main thread for tens of milliseconds, so it waits until ended workers hold this much. */
const collectFromBytes = 192 * megabyte;
/** A busy server that is merely too small for another worker collects no more often than this. */
const patientCollectMs = 10_000;

/** What all workers share: a scratch folder, the limits on their number, and the process's memory. */
export class Site implements EngineSite, PoolHost {
  private readonly folder = new ScratchFolder();
  readonly scratch = this.folder.path;
  /** Resolves when what killed servers left has been removed. */
  readonly swept = removeAbandonedFolders();
  readonly searchPath: string;
  readonly maxConnections: number;
  readonly workers: number;
  readonly dedicated: DedicatedWorkers;
  readonly memory: MemoryLimit;
  readonly pools = new Set<Pool>();
  /** The first worker takes longest to start, so it does while all else is loaded. */
  readonly firstEngine: Promise<Engine>;
  private readonly stopping = new Set<Promise<void>>();
  /** What ended workers hold until the next collection. */
  private uncollectedBytes = 0;

  constructor(schemas: readonly string[], limits: SiteLimits) {
    this.searchPath = ['public', ...schemas.map(printedName)].join(', ');
    this.maxConnections = limits.maxConnections;
    this.workers = limits.workers;
    this.dedicated = new DedicatedWorkers(limits.dedicatedWorkers);
    this.memory = newMemoryLimit(limits.memoryMegabytes * megabyte);
    this.firstEngine = Engine.start(this, undefined);
    this.firstEngine.catch(() => {});
  }

  get newestPool(): Pool | undefined {
    return [...this.pools].at(-1);
  }

  get health(): WorkerHealth {
    const loads = Array.from(this.pools, ({ load }) => load);
    const busyWorkers = loads.reduce((sum, { leased }) => sum + leased, 0);
    const waitsMs = loads.flatMap((load) => load.waitsMs);
    return {
      obstacle: loads.at(-1)?.obstacle,
      workers: loads.reduce((sum, { idle }) => sum + idle, busyWorkers),
      busyWorkers,
      dedicatedWorkers: this.dedicated.count,
      maxDedicatedWorkers: this.dedicated.limit,
      waitingStatements: waitsMs.length,
      delayedStatements: waitsMs.filter((waitMs) => waitMs > delayedMs).length,
      memoryBytes: usedBytes(this.memory),
      maxMemoryBytes: this.memory.bytes,
    };
  }

  hasRoomForWorker(isUrgent: boolean): boolean {
    // The workers that are not urgent leave room for one that is, and for statements to run in.
    const fits = (): boolean => hasRoom(this.memory, 0, isUrgent ? workerBytes / 2 : 1.5 * workerBytes);
    if (!fits()) this.collect(isUrgent ? undefined : patientCollectMs);
    return fits() || (isUrgent && this.health.workers === 0 && this.stopping.size === 0);
  }

  onStop(stopped: Promise<number>): void {
    const counted: Promise<void> = stopped.then((bytes) => {
      this.stopping.delete(counted);
      this.uncollectedBytes += bytes;
      if (this.uncollectedBytes >= Math.min(collectFromBytes, this.memory.bytes / 16)) this.collect();
    });
    this.stopping.add(counted);
  }

  async reclaimMemory(): Promise<void> {
    for (const pool of this.pools) pool.retireIdle(0);
    await Promise.all(this.stopping);
    this.collect();
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.pools, (pool) => pool.close()));
    await (await this.firstEngine.catch(() => undefined))?.stop();
    await Promise.all(this.stopping);
    this.folder.remove();
  }

  private collect(recentMs?: number): void {
    collectGarbage(this.uncollectedBytes > 0 ? 0 : recentMs);
    addToCounter(this.memory.committed, -this.uncollectedBytes);
    this.uncollectedBytes = 0;
  }
}
