import type { Page, Reader, ReadRequest } from '../../catalog/source.js';
import type { Option } from '../plan/options.js';
import type { Read } from '../plan/read-plan.js';
import type { Feed } from './feed.js';
import { KeyedRead } from './keyed-read.js';
import { firstStreamedRows, type Run } from './run.js';
import { streamInto } from './stream.js';
import { type RunningSupplier, startSupplier } from './suppliers.js';
import { Tally } from './tally.js';

/** What EXPLAIN shows of a read. */
export interface ReadReport {
  readonly option: Option;
  readonly keysFrom: readonly Option[];
  readonly tally: Tally;
  readonly rows: number;
  /** What happened that the plan did not foresee. */
  readonly remark?: string | undefined;
}

/** One planned read under way. */
export class Reading implements ReadReport {
  readonly option: Option;
  readonly tally = new Tally();
  rows = 0;
  remark: string | undefined;
  private readonly feed: Feed;
  private readonly listeners: RunningSupplier[] = [];
  private readonly suppliers: { readonly from: readonly Reading[]; readonly running: RunningSupplier }[] = [];
  private keyed: KeyedRead | undefined;
  private finished: Promise<void> | undefined;

  /** `fetchSize` is how many rows the client takes at a time, if not all. The reads that supply keys must exist by now. */
  constructor(
    private readonly read: Read,
    private readonly run: Run,
    private readonly readingOf: (option: Option) => Reading,
    private readonly fetchSize: number | undefined,
  ) {
    this.option = read.option;
    const { table, columns } = this.option.reference;
    this.feed = run.plannedFeed(table, columns);
    if (this.option.kind === 'lookup') this.connectKeys(this.option);
  }

  get keysFrom(): Option[] {
    return this.read.suppliers.flatMap(({ reads }) => reads);
  }

  /**
   * Resolves when the feed has what the statement needs. For the trials of a read that stops early, it takes the rows
   * so far of that read, `unfinished`, as all there are.
   */
  async complete(unfinished: readonly Reading[] = []): Promise<void> {
    if (unfinished.includes(this)) return;
    if (!this.keyed) {
      this.finished ??= this.readDirectly(unfinished);
      return this.finished;
    }
    const supplied = this.suppliers.map(async ({ from, running }) => {
      await Promise.all(from.map((reading) => reading.complete(unfinished)));
      await running.drain();
    });
    await Promise.all(supplied);
    await this.keyed.drain();
  }

  private readonly deliver = (page: Page): void => {
    if (this.run.signal.aborted) return;
    this.rows += page.rows.length;
    this.feed.add(page);
    for (const listener of this.listeners) listener.take?.(page.rows);
  };

  private openReader(request: ReadRequest): Reader {
    return this.run.own(this.option.reference.table.source.read(request, this.run.context(this.tally), this.deliver));
  }

  private async readDirectly(unfinished: readonly Reading[]): Promise<void> {
    const { option, fetchSize } = this;
    if (option.kind !== 'all' && option.kind !== 'beginning') throw new Error(`a ${option.kind} is not read directly`);
    const reader = this.openReader(option.request);
    if (this.read.streamed)
      return streamInto(this.feed, reader, fetchSize ?? firstStreamedRows, fetchSize === undefined);
    if (option.kind === 'all') await reader.advance(Number.POSITIVE_INFINITY);
    else if (!this.read.trial) await reader.advance(option.stop.rows);
    else await this.readInRounds(reader, option.stop, this.read.trial, [...unfinished, this]);
  }

  /** Reads a beginning that grows geometrically, so that all the trials together cost about as much as the last. */
  private async readInRounds(
    reader: Reader,
    { count, rows }: { readonly count: number; readonly rows: number },
    trial: NonNullable<Read['trial']>,
    unfinished: readonly Reading[],
  ): Promise<void> {
    const others = async (): Promise<unknown> =>
      Promise.all(trial.reads.map((other) => this.readingOf(other).complete(unfinished)));
    for (let step = Math.ceil(rows * 1.1) + 4; await reader.advance(step); ) {
      await others();
      const found = await this.run.host.count(trial.plan, this.run.offers());
      if (found >= count) return;
      const growth = found === 0 ? 1 : Math.min(Math.max((1.2 * rows) / (found + rows - count) - 1, 0.3), 2);
      step = Math.ceil(this.rows * growth) + 25;
    }
  }

  private connectKeys(option: Option & { readonly kind: 'lookup' }): void {
    const { run, tally } = this;
    const { source } = option.reference.table;
    const target = new KeyedRead(option, {
      lookup: run.own(source.lookUp(option.request, run.context(tally), this.deliver)),
      tally,
      batchSize: run.host.settings.batchSize,
      fail: run.fail,
      notice: (cause) =>
        run.host.notice(`reading all of ${source.table.schema}.${source.table.name}, not by key`, cause),
      readAll: async (reason) => {
        this.remark = `read without keys, because ${reason}`;
        // A shared feed tells records apart, so it can keep what it has.
        if (!option.reference.shared) this.feed.clear();
        await this.openReader(option.instead.request).advance(Number.POSITIVE_INFINITY);
      },
    });
    this.keyed = target;
    for (const supplier of this.read.suppliers) {
      const from = supplier.reads.map(this.readingOf);
      const running = startSupplier(supplier, {
        target,
        types: option.route.types,
        feeds: from.map(({ feed }) => feed),
        select: (plan, mostRows, feeds = run.offers()) => run.host.select(plan, mostRows, feeds),
        fail: run.fail,
      });
      for (const reading of from) reading.listeners.push(running);
      this.suppliers.push({ from, running });
    }
  }
}
