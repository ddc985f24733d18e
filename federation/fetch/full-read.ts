import { streamInto } from './stream.js';
import { TableRead } from './table-read.js';

/** Reads every row that passes the pushed conditions: before Postgres starts or, if streamed, as Postgres asks. */
export class FullRead extends TableRead<'all'> {
  private completion: Promise<void> | undefined;

  complete(): Promise<void> {
    this.completion ??= this.read();
    return this.completion;
  }

  private async read(): Promise<void> {
    const reader = this.openScan(this.choice.access);
    await (this.scheduled.streamed ? streamInto(this.feed, reader, this.scope.fetchSize) : reader.advance(Infinity));
  }
}
