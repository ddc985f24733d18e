import type { Reader } from '../../catalog/read.js';
import type { Row } from '../../catalog/table.js';
import type { ReadChoice } from '../plan/choices.js';

/** Reads as much of a table as a LIMIT needs. Its steps grow geometrically, so all trials cost about as much as the last. */
export class Beginning {
  private rows = 0;
  private readonly sortKeys = new Set<string>();
  private readonly sortColumns: readonly number[];

  /** `trial` says how many rows the LIMIT gives from what has been read so far. */
  constructor(
    private readonly choice: ReadChoice & { readonly kind: 'limit' },
    private readonly reader: Pick<Reader, 'advance' | 'ranOut'>,
    private readonly trial: () => Promise<number>,
  ) {
    const { columns, order } = choice.request;
    this.sortColumns = order.map(({ column }) => columns.indexOf(column));
  }

  take(rows: readonly Row[]): void {
    this.rows += rows.length;
    if (!this.choice.limit.withTies) return;
    // The two zeros of a float tie. Taking any "-0" for "0" only reads a little further.
    for (const row of rows)
      this.sortKeys.add(JSON.stringify(this.sortColumns.map((at) => (row[at] === '-0' ? '0' : row[at]))));
  }

  async read(): Promise<void> {
    if (!(await this.readEnough()) || !this.choice.limit.withTies) return;
    // Rows come in order, so one with a new sort key proves that the ties are over.
    const known = this.sortKeys.size;
    for (let step = 2; this.sortKeys.size === known && (await this.reader.advance(step)); ) step *= 2;
  }

  /** Resolves to whether the table has more. */
  private async readEnough(): Promise<boolean> {
    const { certain, limit } = this.choice;
    const offset = limit.rows - limit.count;
    for (let step = certain ? limit.rows : Math.ceil(limit.rows * 1.1) + 4; await this.reader.advance(step); ) {
      const found = await this.trial();
      if (found >= limit.count) return true;
      const growth = found === 0 ? 1 : Math.min(Math.max((1.2 * limit.rows) / (found + offset) - 1, 0.3), 2);
      step = Math.ceil(this.rows * growth) + 25;
    }
    if (this.reader.ranOut && (certain ? this.rows - offset : await this.trial()) < limit.count) this.reader.ranOut();
    return false;
  }
}
