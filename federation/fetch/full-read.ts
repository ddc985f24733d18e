import type { ScheduledRead } from '../plan/fetch-plan.js';
import type { FetchScope } from './scope.js';
import { streamInto } from './stream.js';
import { TableRead } from './table-read.js';

/** Reads every row that passes the pushed conditions: before Postgres starts or, if streamed, as Postgres asks. */
export class FullRead extends TableRead<'all'> {
  private completion: Promise<void> | undefined;

  /** `fetchSize` is how many rows the client takes at a time, if not all. */
  constructor(
    scheduled: ScheduledRead,
    scope: FetchScope,
    private readonly fetchSize: number | undefined,
  ) {
    super(scheduled, scope);
  }

  complete(): Promise<void> {
    this.completion ??= this.read();
    return this.completion;
  }

  private async read(): Promise<void> {
    const reader = this.openScan(this.choice.access);
    await (this.scheduled.streamed ? streamInto(this.feed, reader, this.fetchSize) : reader.advance(Infinity));
  }
}
