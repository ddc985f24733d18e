import { isDenial, type SqlError } from '../../catalog/errors.js';
import type { Page, ReadContext, Reader, ScanPlan, ScanRequest } from '../../catalog/read.js';
import type { Source } from '../../catalog/source.js';
import type { Row } from '../../catalog/table.js';
import type { ReadChoice } from '../plan/choices.js';
import type { ScheduledRead } from '../plan/fetch-plan.js';
import { isFunctionTable } from '../plan/table-functions.js';
import type { Feed } from './feed.js';
import { bytesInSet } from './first-sight.js';
import type { FetchScope } from './scope.js';
import { Tally } from './tally.js';

/** What EXPLAIN shows of a read. */
export interface ReadReport {
  readonly choice: ReadChoice;
  readonly keysFrom: readonly ReadChoice[];
  readonly tally: Tally;
  readonly rows: number;
  /** What happened that the plan did not foresee. */
  readonly remark?: string | undefined;
  /** Which rows are read, where the choice does not say. */
  readonly extent?: string;
}

/** The reads of one statement that have been set up, by what the planner chose. */
export type TableReads = ReadonlyMap<ReadChoice, TableRead>;

/** A misfit fails the statement only if Postgres uses the value, so the store is asked to mark it. */
export function markingMisfits<Plan extends { readonly request: ScanRequest }>(plan: Plan): Plan {
  return { ...plan, request: { ...plan.request, marksMisfits: true } };
}

function withMark({ rows, ids }: Page, mark: string): Page {
  return { rows: rows.map((row) => [...row, mark]), ...(ids && { ids: ids.map((id) => `\0${mark}\0${id}`) }) };
}

/** One planned read of a table into its feed. A subclass for each kind of choice decides how far to read. */
export abstract class TableRead<Kind extends ReadChoice['kind'] = ReadChoice['kind']> implements ReadReport {
  readonly choice: ReadChoice & { readonly kind: Kind };
  readonly feed: Feed;
  readonly tally = new Tally();
  /** Each listener is given the rows of every page. */
  readonly listeners: ((rows: readonly Row[]) => void)[] = [];
  rows = 0;
  remark: string | undefined;
  protected readonly source: Source;

  constructor(
    protected readonly scheduled: ScheduledRead,
    protected readonly scope: FetchScope,
    protected readonly reads: TableReads,
  ) {
    this.choice = scheduled.choice as typeof this.choice;
    const { table, columns } = this.choice.reference;
    this.source = table.source;
    this.feed = scope.plannedFeed(table, columns);
  }

  get keysFrom(): ReadChoice[] {
    return this.scheduled.suppliers.flatMap(({ reads }) => reads);
  }

  /**
   * Resolves when the feed has what the statement needs. The reads in `paused` are waiting for a trial of their LIMIT,
   * for which their rows so far count as all there are.
   */
  abstract complete(paused: readonly TableRead[]): Promise<void>;

  protected readonly deliver = (page: Page): void => {
    // A page that arrives after the statement's end must not open the feed's spool again.
    if (this.scope.signal.aborted) return;
    this.rows += page.rows.length;
    const { mark } = this.scheduled;
    // The feed keeps each id, to tell records apart.
    if (page.ids) this.scope.budget.memory.charge(page.ids.reduce((bytes, id) => bytes + bytesInSet(id), 0));
    this.feed.add(mark ? withMark(page, mark) : page);
    for (const listener of this.listeners) listener(page.rows);
  };

  /** If the store's permissions deny the read by key that the plan's conditions lead to, the reader scans instead. */
  protected openScan(plan: ScanPlan): Reader {
    const reader = this.open(plan);
    const rowsBefore = this.rows;
    const scanInstead = async (error: unknown): Promise<boolean> => {
      const { columns, identify, filter, slice } = plan.request;
      const hasWhole = filter.length > 0 && !isFunctionTable(this.choice.reference.table);
      if (!isDenial(error) || !hasWhole || this.rows > rowsBefore) throw error;
      const { source, scope } = this;
      const whole = source.planScan({ columns, identify, slice, filter: [], order: [] }, scope.settings.consistentRead);
      if (scope.budget.objection(source.table, whole)) throw error;
      await this.open(whole)
        .advance(Infinity)
        .catch((cause: unknown) => Promise.reject(isDenial(cause) ? error : cause));
      this.remark = 'read whole, because reading by key is not permitted';
      this.noticeDenial(error);
      return false;
    };
    return {
      advance: (rows) => reader.advance(rows).catch(scanInstead),
      ranOut: reader.ranOut?.bind(reader),
      close: () => reader.close(),
    };
  }

  protected noticeDenial(cause: SqlError): void {
    const { schema, name } = this.source.table;
    this.scope.host.notice(`reading all of ${schema}.${name}, not by key`, cause);
  }

  private open(plan: ScanPlan): Reader {
    const remark: ReadContext['remark'] = (text) => {
      this.remark = text;
    };
    const context = { remark, ...this.scope.context(plan, this.tally) };
    return this.scope.own(this.source.read(markingMisfits(plan), context, this.deliver));
  }
}
