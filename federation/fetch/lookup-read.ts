import { isDenial } from '../../catalog/errors.js';
import type { Lookup } from '../../catalog/read.js';
import type { KeyLookups } from '../../catalog/source.js';
import type { Value } from '../../catalog/table.js';
import { costOf, keyCost } from '../plan/choices.js';
import type { ScheduledRead } from '../plan/fetch-plan.js';
import { isFunctionTable } from '../plan/table-functions.js';
import { bytesInSet, isFirstSight } from './first-sight.js';
import { connectKeys, type KeyConsumer, mostKeys } from './join-keys.js';
import type { FetchScope } from './scope.js';
import { markingMisfits, TableRead, type TableReads } from './table-read.js';

const firstBatchSize = 100;
/** A switch to a scan wastes the lookups made so far, so lookups go on a little past the point where a scan would have been cheaper. */
const switchAtCost = 1.5;

/**
 * The inner side of a bind join. It looks up each distinct key once, in batches that grow and that run while more keys
 * arrive, and switches to a scan when the keys turn out to cost more.
 */
export class LookupRead extends TableRead<'lookup'> implements KeyConsumer {
  private readonly lookup: Lookup;
  /** Why the role or the budget rules out the scan, if so. */
  private readonly scanObjection: Error | undefined;
  private readonly mayScan: boolean;
  private readonly outerSides: ((paused: readonly TableRead[]) => Promise<void>)[];
  private readonly seen = new Set<string>();
  private waiting: (readonly Value[])[] = [];
  private readonly inFlight = new Set<Promise<void>>();
  private answeredKeys = 0;
  private nextSize = firstBatchSize;
  /** How many callers wait for all keys so far, in which case a batch leaves however small it is. */
  private draining = 0;
  private scan: Promise<unknown> | undefined;

  /** The reads that give the keys must be among `reads` by now. */
  constructor(scheduled: ScheduledRead, scope: FetchScope, reads: TableReads) {
    super(scheduled, scope, reads);
    const { access, instead, reference, join } = this.choice;
    const lookups = this.source.lookups as KeyLookups;
    this.lookup = scope.own(lookups.open(markingMisfits(access), scope.context(access, this.tally), this.deliver));
    this.scanObjection = scope.budget.objection(this.source.table, instead.access);
    this.mayScan = !this.scanObjection && !isFunctionTable(reference.table);
    this.outerSides = scheduled.suppliers.map((supplier) => connectKeys(supplier, join.types, this, reads, scope));
  }

  get isScanning(): boolean {
    return this.scan !== undefined;
  }

  async complete(paused: readonly TableRead[]): Promise<void> {
    await Promise.all(this.outerSides.map((complete) => complete(paused)));
    this.draining++;
    this.dispatch();
    while (this.inFlight.size > 0) await Promise.all(this.inFlight);
    this.draining--;
    await this.scan;
  }

  addKeys(keys: Iterable<readonly Value[]>): void {
    if (this.scan) return;
    for (const key of keys) {
      const identity = key.length === 1 ? (key[0] as Value) : key.join('\0');
      if (!isFirstSight(this.seen, identity)) continue;
      this.scope.budget.memory.charge(bytesInSet(identity));
      this.waiting.push(key);
    }
    this.dispatch();
  }

  switchToScan(reason: string): void {
    if (this.scan) return;
    this.waiting = [];
    this.scan = Promise.all(this.inFlight).then(() => {
      if (this.scanObjection) throw this.scanObjection;
      this.remark = `read without keys, because ${reason}`;
      // A shared feed tells records apart, so it can keep what it has.
      if (!this.choice.reference.shared) this.feed.clear();
      return this.openScan(this.choice.instead.access).advance(Infinity);
    });
    // The statement's other reads would otherwise run on until someone waits for this one.
    this.scan.catch(this.scope.fail);
  }

  private dispatch(): void {
    if (this.waiting.length === 0) return;
    if (this.seen.size > mostKeys || this.isScanCheaper()) this.switchToScan(`${this.seen.size} keys made it cheaper`);
    const { access, instead } = this.choice;
    // If the estimates say that a scan will be cheaper, nothing is spent on keys until all are known.
    if (this.draining === 0 && this.mayScan && costOf(access) > instead.cost * switchAtCost) return;
    const largest = Math.min(access.batchSize, this.scope.batchSize);
    const smallest = (): number => (this.draining > 0 ? 1 : Math.min(this.nextSize, largest));
    while (this.inFlight.size < access.concurrency && this.waiting.length >= smallest()) {
      this.send(this.waiting.splice(-largest));
      this.nextSize = Math.min(2 * this.nextSize, largest);
    }
  }

  private isScanCheaper(): boolean {
    if (!this.mayScan) return false;
    const scan = this.choice.instead.cost;
    const open = this.costOfKeys(this.seen.size - this.answeredKeys);
    if (costOf(this.tally) + open + this.seen.size * keyCost > scan * switchAtCost) return true;
    return open > scan && this.costOfKeys(this.waiting.length) > scan;
  }

  private costOfKeys(count: number): number {
    const plan = this.source.lookups?.plan(this.choice.access.request, count, this.scope.settings.consistentRead);
    return plan ? costOf(plan) : 0;
  }

  private send(batch: readonly (readonly Value[])[]): void {
    const fetch = this.lookup
      .fetch(batch)
      .catch((error: unknown) => {
        if (!isDenial(error) || !this.mayScan) throw error;
        if (!this.scan) this.noticeDenial(error);
        this.switchToScan('reading by key is not permitted');
      })
      .then(() => {
        this.inFlight.delete(fetch);
        this.answeredKeys += batch.length;
        this.dispatch();
      });
    fetch.catch(this.scope.fail);
    this.inFlight.add(fetch);
  }
}
