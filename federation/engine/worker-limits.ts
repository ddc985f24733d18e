import { addToCounter, readCounter } from '../../catalog/counters.js';
import type { FileKind } from '../postgres/file-growth.js';
import { hasRoom, megabyte } from './memory.js';
import { type BootOptions, type Client, type Outcome, Signal, type WorkerMessage } from './messages.js';

/** Growth that every worker is allowed, so that a lookup is never the one to fail. */
const freeGrowthBytes = 16 * megabyte;
/** Lets a connection that is at its limit still drop or empty its tables. */
const catalogSlackBytes = megabyte;
const longestReclaimMs = 3000;

/** A worker's side of the limits on memory and disk. */
export class WorkerLimits {
  /** What the running exchange was refused. */
  exceeded: Outcome['exceeded'];
  /** The part of the folder's growth that earlier connections left. */
  private inheritedBytes = 0;
  private mostDiskBytes = Infinity;

  constructor(
    private readonly options: BootOptions,
    private readonly send: (message: WorkerMessage) => void,
  ) {}

  begin(client: Client | undefined): void {
    this.exceeded = undefined;
    this.mostDiskBytes = (client?.diskMegabytes ?? Infinity) * megabyte;
    if (client?.resumes === 'nothing') this.inheritedBytes = readCounter(this.options.growth.disk);
  }

  readonly growMemory = (bytes: number): boolean => {
    const { memory, growth } = this.options;
    // Committing first makes two workers that grow at once see each other.
    const commit = (): boolean => {
      addToCounter(memory.committed, bytes);
      if (hasRoom(memory, readCounter(growth.memory), bytes, bytes)) return true;
      addToCounter(memory.committed, -bytes);
      return false;
    };
    if (readCounter(growth.memory) + bytes <= freeGrowthBytes) addToCounter(memory.committed, bytes);
    else if (!this.afterReclaiming(commit)) return false;
    addToCounter(growth.memory, bytes);
    return true;
  };

  /** Output is copied once more on its way to the socket. */
  readonly mayBuffer = (bytes: number): boolean => {
    const { memory, growth } = this.options;
    return this.afterReclaiming(() => hasRoom(memory, readCounter(growth.memory), 2 * bytes));
  };

  readonly resizeFile = (bytes: number, kind: FileKind): boolean => {
    const { disk } = this.options.growth;
    const allowed = this.mostDiskBytes + (kind === 'catalog' ? catalogSlackBytes : 0);
    if (bytes > 0 && kind !== 'other' && readCounter(disk) + bytes - this.inheritedBytes > allowed) {
      this.exceeded = 'disk';
      return false;
    }
    this.inheritedBytes = Math.min(this.inheritedBytes, addToCounter(disk, bytes));
    return true;
  };

  /** Memory that idle and ended workers hold must not fail a statement, so the main thread frees it first. */
  private afterReclaiming(fits: () => boolean): boolean {
    if (fits()) return true;
    const { signals } = this.options;
    Atomics.store(signals, Signal.memoryReclaimed, 0);
    this.send({ kind: 'reclaim' });
    Atomics.wait(signals, Signal.memoryReclaimed, 0, longestReclaimMs);
    if (fits()) return true;
    this.exceeded = 'memory';
    return false;
  }
}
