import { once } from 'node:events';
import type { Writable } from 'node:stream';
import type { CopyDataMessage, DataRowMessage, RowDescriptionMessage } from 'pg-protocol/dist/messages.js';
import { Parser } from 'pg-protocol/dist/parser.js';
import type { Row } from '../../catalog/table.js';
import { csvLayout } from './csv.js';
import { excelLayout } from './excel.js';
import { jsonLayout } from './json.js';
import type { ResultLayout } from './layout.js';
import { tableLayout } from './table.js';

const layouts = { table: tableLayout, csv: csvLayout, excel: excelLayout, json: jsonLayout };

export type Format = keyof typeof layouts;

/** Prints the backend messages that a session writes, no faster than the stream takes them. */
export class ResultPrinter {
  private readonly parser = new Parser();
  private readonly abandoned = new AbortController();
  private layout: ResultLayout | undefined;
  private results = 0;

  constructor(
    private readonly format: Format,
    private readonly stream: Writable,
    private readonly beforePrinting: () => void,
  ) {}

  async write(messages: Uint8Array): Promise<void> {
    const { signal } = this.abandoned;
    if (signal.aborted) return;
    const bytes = this.render(Buffer.from(messages.buffer, messages.byteOffset, messages.length));
    if (bytes.length === 0) return;
    this.beforePrinting();
    // A stream that fails has no more use for the rest; whoever owns it reports why.
    if (!this.stream.write(bytes)) await once(this.stream, 'drain', { signal }).catch(() => this.abandon());
  }

  /** Prints nothing more, and releases a write that waits. */
  abandon(): void {
    this.abandoned.abort();
  }

  private render(messages: Buffer): Buffer {
    const pieces: Buffer[] = [];
    const rows: Row[] = [];
    const renderRows = (): string => (rows.length > 0 && this.layout?.rows(rows.splice(0))) || '';
    this.parser.parse(messages, (message) => {
      if (message.name === 'dataRow') {
        rows.push((message as DataRowMessage).fields);
      } else if (message.name === 'rowDescription') {
        this.layout = layouts[this.format]((message as RowDescriptionMessage).fields, this.results++ === 0);
      } else if (message.name === 'commandComplete' && this.layout) {
        pieces.push(Buffer.from(renderRows() + this.layout.end()));
        this.layout = undefined;
      } else if (message.name === 'copyData') {
        pieces.push((message as CopyDataMessage).chunk);
      }
    });
    return Buffer.concat([...pieces, Buffer.from(renderRows())]);
  }
}
