import { isDenial, type SqlError } from '../../catalog/errors.js';
import type { Page, Reader, ScanPlan, ScanRequest, Sink } from '../../catalog/read.js';
import type { KeyLookups } from '../../catalog/source.js';
import type { ReadChoice } from '../plan/choices.js';
import type { ScheduledRead } from '../plan/fetch-plan.js';
import { isFunctionTable } from '../plan/table-functions.js';
import { Beginning } from './beginning.js';
import type { Feed } from './feed.js';
import { KeyedRead } from './keyed-read.js';
import { firstStreamedRows, type Run } from './run.js';
import { streamInto } from './stream.js';
import { type RunningSupplier, startSupplier } from './suppliers.js';
import { Tally } from './tally.js';

/** What EXPLAIN shows of a read. */
export interface ReadReport {
  readonly choice: ReadChoice;
  readonly keysFrom: readonly ReadChoice[];
  readonly tally: Tally;
  readonly rows: number;
  /** What happened that the plan did not foresee. */
  readonly remark?: string | undefined;
  /** Which rows it reads, where its choice does not say. */
  readonly extent?: string;
}

function marked({ rows, ids }: Page, mark: string): Page {
  return { rows: rows.map((row) => [...row, mark]), ...(ids && { ids: ids.map((id) => `\0${mark}\0${id}`) }) };
}

/** A misfit fails the statement only if Postgres uses the value. */
function markingMisfits<Plan extends { readonly request: ScanRequest }>(plan: Plan): Plan {
  return { ...plan, request: { ...plan.request, marksMisfits: true } };
}

/** One planned read under way. */
export class Reading implements ReadReport {
  readonly choice: ReadChoice;
  readonly tally = new Tally();
  rows = 0;
  remark: string | undefined;
  private readonly feed: Feed;
  private readonly deliver: Sink;
  private readonly listeners: Pick<RunningSupplier, 'take'>[] = [];
  private readonly suppliers: { readonly from: readonly Reading[]; readonly running: RunningSupplier }[] = [];
  private keyed: KeyedRead | undefined;
  private finished: Promise<void> | undefined;

  /** `fetchSize` is how many rows the client takes at a time, if not all. The reads that supply keys must exist by now. */
  constructor(
    private readonly read: ScheduledRead,
    private readonly run: Run,
    private readonly readingOf: (choice: ReadChoice) => Reading,
    private readonly fetchSize: number | undefined,
  ) {
    this.choice = read.choice;
    this.deliver = run.sink((page) => this.take(page));
    const { table, columns } = this.choice.reference;
    this.feed = run.plannedFeed(table, columns);
    if (this.choice.kind === 'lookup') this.connectKeys(this.choice);
  }

  get keysFrom(): ReadChoice[] {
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

  private take(page: Page): void {
    this.rows += page.rows.length;
    const { mark } = this.read;
    this.feed.add(mark ? marked(page, mark) : page);
    for (const listener of this.listeners) listener.take?.(page.rows);
  }

  /** If the store does not permit the keyed read that the conditions lead to, it reads the whole table. */
  private openReader({ access }: { access: ScanPlan }): Reader {
    const { request } = access;
    const { run } = this;
    const { source } = this.choice.reference.table;
    const remark = (text: string): void => {
      this.remark = text;
    };
    const open = (plan: ScanPlan): Reader =>
      run.own(source.read(markingMisfits(plan), { remark, ...run.context(plan, this.tally) }, this.deliver));
    const reader = open(access);
    const rowsBefore = this.rows;
    const readWhole = async (error: unknown): Promise<boolean> => {
      const hasWhole = request.filter.length > 0 && !isFunctionTable(this.choice.reference.table);
      if (!isDenial(error) || !hasWhole || this.rows > rowsBefore) throw error;
      const whole = { columns: request.columns, identify: request.identify, filter: [], order: [] };
      const plan = source.planScan(whole, run.host.settings.consistentRead);
      if (run.budget.objection(source.table, plan)) throw error;
      await open(plan)
        .advance(Number.POSITIVE_INFINITY)
        .catch((cause: unknown) => Promise.reject(isDenial(cause) ? error : cause));
      this.remark = 'read whole, because reading by key is not permitted';
      this.noticeDenial(error);
      return false;
    };
    return {
      advance: (rows) => reader.advance(rows).catch(readWhole),
      ranOut: reader.ranOut?.bind(reader),
      close: () => reader.close(),
    };
  }

  private noticeDenial(cause: SqlError): void {
    const { schema, name } = this.choice.reference.table.source.table;
    this.run.host.notice(`reading all of ${schema}.${name}, not by key`, cause);
  }

  private async readDirectly(unfinished: readonly Reading[]): Promise<void> {
    const { choice, fetchSize } = this;
    if (choice.kind !== 'all' && choice.kind !== 'limit') throw new Error(`a ${choice.kind} is not read directly`);
    const reader = this.openReader(choice);
    if (this.read.streamed)
      return streamInto(this.feed, reader, fetchSize ?? firstStreamedRows, fetchSize === undefined);
    if (choice.kind === 'all') {
      await reader.advance(Number.POSITIVE_INFINITY);
      return;
    }
    const { trial } = this.read;
    const count = async (): Promise<number> => {
      await Promise.all(trial?.reads.map((other) => this.readingOf(other).complete([...unfinished, this])) ?? []);
      return trial ? (await this.run.host.select(trial.plan, 0, this.run.offers(true))).length : choice.limit.count;
    };
    const beginning = new Beginning(choice, reader, count);
    this.listeners.push(beginning);
    await beginning.read();
    // A cursor may keep the run open long after this.
    void reader.close();
  }

  private connectKeys(choice: ReadChoice & { readonly kind: 'lookup' }): void {
    const { run, tally } = this;
    const { source } = choice.reference.table;
    const objection = run.budget.objection(source.table, choice.instead.access);
    const target = new KeyedRead(choice, {
      lookup: run.own(
        (source.lookups as KeyLookups).open(
          markingMisfits(choice.access),
          run.context(choice.access, tally),
          this.deliver,
        ),
      ),
      tally,
      batchSize: run.batchSize,
      fail: run.fail,
      mayReadAll: objection === undefined && !isFunctionTable(choice.reference.table),
      consistentRead: run.host.settings.consistentRead,
      notice: (cause) => this.noticeDenial(cause),
      readAll: async (reason) => {
        if (objection) throw objection;
        this.remark = `read without keys, because ${reason}`;
        // A shared feed tells records apart, so it can keep what it has.
        if (!choice.reference.shared) this.feed.clear();
        await this.openReader(choice.instead).advance(Number.POSITIVE_INFINITY);
      },
    });
    this.keyed = target;
    for (const supplier of this.read.suppliers) {
      const from = supplier.reads.map(this.readingOf);
      const running = startSupplier(supplier, {
        target,
        types: choice.join.types,
        feeds: from.map(({ feed }) => feed),
        select: (plan, mostRows, feeds = run.offers(true)) => run.host.select(plan, mostRows, feeds),
        fail: run.fail,
      });
      for (const reading of from) reading.listeners.push(running);
      this.suppliers.push({ from, running });
    }
  }
}
