import type { Reader } from '../../catalog/read.js';
import type { ScheduledRead } from '../plan/fetch-plan.js';
import type { FetchScope } from './scope.js';
import { TableRead, type TableReads } from './table-read.js';

/**
 * Limit pushdown: reads as much of a table as a LIMIT needs. Where joins or conditions may drop rows, Postgres runs the
 * LIMIT on the rows so far as a trial. The steps grow geometrically, so all trials cost about as much as the last.
 */
export class LimitRead extends TableRead<'limit'> {
  /** For WITH TIES: the distinct values of the ORDER BY among the rows so far. */
  private readonly sortKeys = new Set<string>();
  private completion: Promise<void> | undefined;

  constructor(scheduled: ScheduledRead, scope: FetchScope, reads: TableReads) {
    super(scheduled, scope, reads);
    if (!this.choice.limit.withTies) return;
    const { columns, order } = this.choice.access.request;
    const places = order.map(({ column }) => columns.indexOf(column));
    this.listeners.push((rows) => {
      // The two zeros of a float tie. Taking any "-0" for "0" only reads a little further.
      for (const row of rows) this.sortKeys.add(JSON.stringify(places.map((at) => (row[at] === '-0' ? '0' : row[at]))));
    });
  }

  async complete(paused: readonly TableRead[]): Promise<void> {
    if (paused.includes(this)) return;
    this.completion ??= this.read(paused);
    return this.completion;
  }

  private async read(paused: readonly TableRead[]): Promise<void> {
    const reader = this.openScan(this.choice.access);
    if ((await this.readEnough(reader, paused)) && this.choice.limit.withTies) {
      // Rows come in order, so one with a new sort key proves that the ties are over.
      const known = this.sortKeys.size;
      for (let step = 2; this.sortKeys.size === known && (await reader.advance(step)); ) step *= 2;
    }
    // A cursor may keep the statement open long after this.
    void reader.close();
  }

  /** Resolves to whether the table has more. */
  private async readEnough(reader: Reader, paused: readonly TableRead[]): Promise<boolean> {
    const { certain, limit } = this.choice;
    const offset = limit.rows - limit.count;
    for (let step = certain ? limit.rows : Math.ceil(limit.rows * 1.1) + 4; await reader.advance(step); ) {
      const found = await this.trial(paused);
      if (found >= limit.count) return true;
      const growth = found === 0 ? 1 : Math.min(Math.max((1.2 * limit.rows) / (found + offset) - 1, 0.3), 2);
      step = Math.ceil(this.rows * growth) + 25;
    }
    if (reader.ranOut && (certain ? this.rows - offset : await this.trial(paused)) < limit.count) reader.ranOut();
    return false;
  }

  /** How many rows the LIMIT gives from what has been read so far. */
  private async trial(paused: readonly TableRead[]): Promise<number> {
    const { trial } = this.scheduled;
    if (!trial) return this.choice.limit.count;
    await Promise.all(trial.reads.map((other) => this.reads.get(other)?.complete([...paused, this])));
    return (await this.scope.host.select(trial.plan, 0, this.scope.offers(true))).length;
  }
}
