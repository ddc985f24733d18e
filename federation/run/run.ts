import { setMaxListeners } from 'node:events';
import type { SqlError } from '../../catalog/errors.js';
import type { Page, ReadContext, Reader, ReadRequest } from '../../catalog/source.js';
import type { Row } from '../../catalog/table.js';
import type { FeedChunk, FeedOffer, FeedRequest } from '../engine/messages.js';
import type { StoreTable } from '../plan/plan-tree.js';
import type { Settings } from '../settings.js';
import { Feed } from './feed.js';
import { streamInto } from './stream.js';
import { Tally } from './tally.js';

/** What the reads of a statement need from the connection that runs it. */
export interface RunHost {
  readonly settings: Settings;
  readonly scratch: string;
  table(device: number): StoreTable;
  /** Runs a plan that pgspan put together. */
  select(plan: string, mostRows: number, feeds: readonly FeedOffer[]): Promise<Row[]>;
  count(plan: string, feeds: readonly FeedOffer[]): Promise<number>;
  notice(message: string, cause: SqlError): void;
}

export const firstStreamedRows = 2000;

let lastId = 0;

/** The feeds of one statement, and all that is open on their account. It lasts as long as the statement's cursor. */
export class Run {
  readonly id = ++lastId;
  readonly total = new Tally();
  private readonly planned = new Map<number, Feed>();
  private readonly whole = new Map<number, Promise<Feed>>();
  private readonly feeds: Feed[] = [];
  private readonly open: Pick<Reader, 'close'>[] = [];
  private readonly stopping = new AbortController();

  constructor(readonly host: RunHost) {
    // Each request in flight listens.
    setMaxListeners(0, this.signal);
  }

  get signal(): AbortSignal {
    return this.stopping.signal;
  }

  /** Ends all requests in flight. The first reason given is the statement's error. */
  readonly fail = (reason: unknown): void => this.stopping.abort(reason);

  async close(): Promise<void> {
    if (this.open.length > 0 && !this.signal.aborted) this.fail('closed');
    for (const feed of this.feeds.splice(0)) feed.clear();
    await Promise.all(this.open.splice(0).map((reader) => reader.close()));
  }

  context(tally?: Tally): ReadContext {
    const { consistentRead, pageSize } = this.host.settings;
    return {
      signal: this.signal,
      consistentRead,
      pageSize,
      meter: (usage) => {
        tally?.add(usage);
        this.total.add(usage);
      },
    };
  }

  /** Has it closed with the run. */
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

  usePlanned(feed: Feed): Feed {
    this.planned.set(feed.table.device, feed);
    return feed;
  }

  newFeed(table: StoreTable, columns: readonly string[]): Feed {
    const feed = new Feed(table, columns, this.host.scratch);
    this.feeds.push(feed);
    return feed;
  }

  offers(): FeedOffer[] {
    return Array.from(this.planned.values(), (feed) => feed.offer());
  }

  async serve({ device, planned, position }: FeedRequest): Promise<FeedChunk> {
    const feed = (planned && this.planned.get(device)) || (await this.wholeFeed(device));
    const chunk = await feed.chunkAt(position);
    this.signal.throwIfAborted();
    return chunk;
  }

  /** What a scan gets that no plan foresaw. It is right for any use, which makes all else an optimisation. */
  private wholeFeed(device: number): Promise<Feed> {
    const start = async (): Promise<Feed> => {
      const table = this.host.table(device);
      const columns = table.source.table.columns.map(({ name }) => name);
      const request: ReadRequest = { columns, filter: [], identify: false, order: [] };
      const feed = this.newFeed(table, columns);
      const reader = this.own(
        table.source.read(
          request,
          this.context(),
          this.sink((page) => feed.add(page)),
        ),
      );
      await streamInto(feed, reader, firstStreamedRows, true);
      return feed;
    };
    const feed = this.whole.get(device) ?? start();
    this.whole.set(device, feed);
    return feed;
  }
}
