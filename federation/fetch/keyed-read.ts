import { isDenial, type SqlError } from '../../catalog/errors.js';
import type { Lookup } from '../../catalog/read.js';
import type { Value } from '../../catalog/table.js';
import { costOf, keyCost, type ReadChoice } from '../plan/choices.js';
import { isFirstSight } from './first-sight.js';
import type { Tally } from './tally.js';

type LookupChoice = ReadChoice & { readonly kind: 'lookup' };

export interface KeyedReadHost {
  readonly lookup: Lookup;
  readonly tally: Tally;
  readonly consistentRead: boolean;
  readonly batchSize: number | undefined;
  readonly mayReadAll: boolean;
  /** Reads all that the keys could have reached, in place of what they did. */
  readAll(reason: string): Promise<void>;
  /** Stops the statement's other reads, which would otherwise run on until someone waits for this one. */
  fail(error: unknown): void;
  notice(error: SqlError): void;
}

const firstBatchSize = 100;
/** The keys seen are the only memory that grows with a table, so past this many the read stops being keyed. */
export const mostKeys = 1_000_000;
/** What is spent is lost by a switch, so lookups go on a little past the point where a scan would have been cheaper. */
const switchAtCost = 1.5;

/** Looks up each distinct key once, in batches that grow and that run while more keys arrive. */
export class KeyedRead {
  private readonly seen = new Set<string>();
  private waiting: (readonly Value[])[] = [];
  private readonly inFlight = new Set<Promise<void>>();
  private answeredKeys = 0;
  private nextSize = firstBatchSize;
  private draining = 0;
  private wholeRead: Promise<void> | undefined;

  constructor(
    private readonly choice: LookupChoice,
    private readonly host: KeyedReadHost,
  ) {}

  get gaveUp(): boolean {
    return this.wholeRead !== undefined;
  }

  add(keys: Iterable<readonly Value[]>): void {
    if (this.wholeRead) return;
    for (const key of keys) {
      const identity = key.length === 1 ? (key[0] as Value) : key.join('\0');
      if (isFirstSight(this.seen, identity)) this.waiting.push(key);
    }
    this.dispatch();
  }

  /** Resolves when the rows of all keys so far are delivered. */
  async drain(): Promise<void> {
    this.draining++;
    this.dispatch();
    while (this.inFlight.size > 0) await Promise.all(this.inFlight);
    this.draining--;
    await this.wholeRead;
  }

  giveUp(reason: string): void {
    if (this.wholeRead) return;
    this.waiting = [];
    this.wholeRead = Promise.all(this.inFlight).then(() => this.host.readAll(reason));
    this.wholeRead.catch(this.host.fail);
  }

  private dispatch(): void {
    if (this.waiting.length === 0) return;
    if (this.seen.size > mostKeys || this.isScanCheaper()) this.giveUp(`${this.seen.size} keys made it cheaper`);
    const { batchSize, concurrency } = this.choice.access;
    const largest = Math.min(batchSize, this.host.batchSize ?? batchSize);
    const smallest = (): number => (this.draining > 0 ? 1 : Math.min(this.nextSize, largest));
    if (this.draining === 0 && this.expectsSwitch()) return;
    while (this.inFlight.size < concurrency && this.waiting.length >= smallest()) {
      this.send(this.waiting.splice(-largest));
      this.nextSize = Math.min(2 * this.nextSize, largest);
    }
  }

  /** Then nothing is spent on keys until all are known. */
  private expectsSwitch(): boolean {
    const { access, instead } = this.choice;
    return this.host.mayReadAll && costOf(access) > instead.cost * switchAtCost;
  }

  private isScanCheaper(): boolean {
    if (!this.host.mayReadAll) return false;
    const scan = this.choice.instead.cost;
    const open = this.costOfKeys(this.seen.size - this.answeredKeys);
    if (costOf(this.host.tally) + open + this.seen.size * keyCost > scan * switchAtCost) return true;
    return open > scan && this.costOfKeys(this.waiting.length) > scan;
  }

  private costOfKeys(count: number): number {
    const { reference, request } = this.choice;
    const plan = reference.table.source.lookups?.plan(request, count, this.host.consistentRead);
    return plan ? costOf(plan) : 0;
  }

  private send(batch: readonly (readonly Value[])[]): void {
    const fetch = this.host.lookup
      .fetch(batch)
      .catch((error: unknown) => {
        if (!isDenial(error) || !this.host.mayReadAll) throw error;
        if (!this.wholeRead) this.host.notice(error);
        this.giveUp('reading by key is not permitted');
      })
      .then(() => {
        this.inFlight.delete(fetch);
        this.answeredKeys += batch.length;
        this.dispatch();
      });
    fetch.catch(this.host.fail);
    this.inFlight.add(fetch);
  }
}
