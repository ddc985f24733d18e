import { setMaxListeners } from 'node:events';
import type { Role } from '../../catalog/access.js';
import type { SqlError } from '../../catalog/errors.js';
import { grantedColumns, readableColumns } from '../../catalog/grants.js';
import type { Page, ReadContext, Reader, ScanRequest, Usage } from '../../catalog/read.js';
import type { Row } from '../../catalog/table.js';
import { type FeedChunk, type FeedOffer, type FeedRequest, planDevice } from '../engine/messages.js';
import type { PinnedViews } from '../materialized/pinned.js';
import type { StoreTable } from '../plan/plan-tree.js';
import { isFunctionTable } from '../plan/table-functions.js';
import type { Settings } from '../settings.js';
import { Budget, openAccount } from './budget.js';
import { Feed } from './feed.js';
import type { Amounts, HourlyUse } from './hourly-use.js';
import { Spool } from './spool.js';
import { streamInto } from './stream.js';
import type { Tally } from './tally.js';

/** What the reads of a statement need from the connection that runs it. */
export interface RunHost {
  readonly settings: Settings;
  readonly role: Role;
  readonly hour: HourlyUse;
  readonly scratch: string;
  readonly views: PinnedViews;
  /** Told of every request that is answered. */
  report(usage: Usage): void;
  table(device: number): StoreTable;
  /** Answers one of pgspan's own functions. */
  answer(question: string, context: ReadContext, mayPostpone: boolean): Promise<string>;
  /** Checks the plan of a query within a function. Resolves to one to run instead, or to an empty text. */
  vetPlan(plan: string): Promise<string>;
  /** Runs a plan that pgspan put together. */
  select(plan: string, mostRows: number, feeds: readonly FeedOffer[]): Promise<Row[]>;
  notice(message: string, cause: SqlError): void;
  /** Told when the run ends without having failed. */
  onClose?(): void;
}

let lastId = 0;

function least(one: number | undefined, other: number | undefined): number | undefined {
  return one === undefined ? other : Math.min(one, other ?? one);
}

/** The feeds of one statement, and all that is open on their account. It lasts as long as the statement's cursor. */
export class Run {
  readonly id = ++lastId;
  readonly budget: Budget;
  /** Set for a statement that can wait until its end to learn whether its reads were right. */
  deferredChecks: ReadContext['deferredChecks'];
  readonly statement = { startedAt: performance.now() };
  private readonly planned = new Map<number, Feed>();
  private readonly whole = new Map<number, Promise<Feed>>();
  private readonly spools: Spool[] = [];
  private readonly open: Pick<Reader, 'close'>[] = [];
  private readonly stopping = new AbortController();

  constructor(readonly host: RunHost) {
    this.budget = new Budget(openAccount(host.settings.limits, host.role, host.hour), this.signal);
    // Each request in flight listens.
    setMaxListeners(0, this.signal);
  }

  get signal(): AbortSignal {
    return this.stopping.signal;
  }

  /** Ends all requests in flight. The first reason given is the statement's error. */
  readonly fail = (reason: unknown): void => this.stopping.abort(reason);

  async close(): Promise<void> {
    if (!this.signal.aborted) this.host.onClose?.();
    if (this.open.length > 0 && !this.signal.aborted) this.fail('closed');
    for (const spool of this.spools.splice(0)) spool.clear();
    this.host.views.close();
    await Promise.all(this.open.splice(0).map((reader) => reader.close()));
  }

  /** For a read with these estimates, or without them for requests that return no records. They count in `tally` too. */
  context(estimates: Amounts = { records: 0, readUnits: 0 }, tally?: Tally): ReadContext {
    const { budget } = this;
    const { consistentRead, pageSize } = this.host.settings;
    return {
      signal: this.signal,
      statement: this.statement,
      deferredChecks: this.deferredChecks,
      consistentRead,
      pageSize: least(pageSize, budget.pageSize(estimates)),
      turn: (send) => budget.turn(send),
      meter: (usage) => {
        tally?.add(usage);
        this.host.report(usage);
        budget.charge(usage);
      },
    };
  }

  /** The most keys of one request that the settings and the budget allow. */
  get batchSize(): number {
    return least(this.host.settings.batchSize, this.budget.batchSize) ?? Infinity;
  }

  /** Registers a reader or a lookup, to be closed when the statement ends. */
  own<T extends Pick<Reader, 'close'>>(reader: T): T {
    this.open.push(reader);
    return reader;
  }

  /** A page that arrives after the run's end must not open a spool again. */
  sink(take: (page: Page) => void): (page: Page) => void {
    return (page) => {
      if (!this.signal.aborted) take(page);
    };
  }

  plannedFeed(table: StoreTable, columns: readonly string[]): Feed {
    return this.planned.get(table.device) ?? this.usePlanned(this.newFeed(table, columns));
  }

  /** Undefined while more rows may come. */
  completeFeed({ device }: StoreTable): Feed | undefined {
    const feed = this.planned.get(device);
    return feed?.demand ? undefined : feed;
  }

  usePlanned(feed: Feed): Feed {
    this.planned.set(feed.table.device, feed);
    return feed;
  }

  newFeed(table: StoreTable, columns: readonly string[]): Feed {
    return new Feed(table, columns, this.newSpool(), grantedColumns(this.host.role, table.source.table) === 'all');
  }

  newSpool(): Spool {
    const spool = new Spool(this.host.scratch, (bytes) => this.budget.chargeDisk(bytes));
    this.spools.push(spool);
    return spool;
  }

  /** `mayGrow` is for a part of the plan, which runs while reads are under way. */
  offers(mayGrow = false): FeedOffer[] {
    return Array.from(this.planned.values(), (feed) => feed.offer(mayGrow)).concat(this.host.views.offers());
  }

  async serve({ device, planned, position, question }: FeedRequest, mayPostpone: boolean): Promise<FeedChunk> {
    if (question !== undefined) {
      const answer = await (device === planDevice
        ? this.host.vetPlan(question)
        : this.host.answer(question, this.context(), mayPostpone));
      return { bytes: Buffer.from(answer), next: 'end' };
    }
    const kept = this.host.views.serve(device, position);
    if (kept) return kept;
    const feed = (planned && this.planned.get(device)) || (await this.wholeFeed(device));
    const chunk = await feed.chunkAt(position);
    this.signal.throwIfAborted();
    return chunk;
  }

  /** What a scan gets that no plan foresaw. It is right for any use, which makes all else an optimisation. */
  private wholeFeed(device: number): Promise<Feed> {
    const feed = this.whole.get(device) ?? this.streamWhole(this.host.table(device));
    this.whole.set(device, feed);
    return feed;
  }

  private async streamWhole(table: StoreTable): Promise<Feed> {
    const { source } = table;
    const objection = isFunctionTable(table) ? undefined : this.budget.scanObjection(source.table);
    if (objection) throw objection;
    const columns = readableColumns(this.host.role, source.table);
    const request: ScanRequest = { columns, filter: [], identify: false, order: [] };
    const plan = source.planScan(request, this.host.settings.consistentRead);
    const feed = this.newFeed(table, columns);
    const sink = this.sink((page) => feed.add(page));
    await streamInto(feed, this.own(source.read(plan, this.context(plan), sink)));
    return feed;
  }
}
