import pLimit, { type LimitFunction } from 'p-limit';
import type { Limits, Role } from '../../catalog/access.js';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { AccessPath, Usage } from '../../catalog/read.js';
import type { Table } from '../../catalog/table.js';
import { unlessAborted } from '../../catalog/unless-aborted.js';
import { howToRaise, type limitSettings } from '../settings.js';
import type { Amounts, HourlyUse } from './hourly-use.js';
import type { Tally } from './tally.js';

const meters = ['records', 'readUnits'] as const;
type Meter = (typeof meters)[number];

const nouns: Readonly<Record<Meter, string>> = { records: 'records', readUnits: 'read units' };
/** Requests in flight can each overshoot by a page, so a tight budget allows this many at once, of a share each. */
const tightConcurrency = 4;
/** With this much left, as many full pages as can be in flight are still a fraction of it. */
const roomy: Readonly<Record<Meter, number>> = { records: 1_000_000, readUnits: 50_000 };
/** More than the fullest page of either store. */
const fullPage: Amounts = { records: 20_000, readUnits: 1000 };
/** A table's size is an estimate, so it must be well past the limit to be known to exceed it. */
const estimateError = 1.5;
/** The least that reading one item by key costs. */
const unitsPerKey = 1;
const megabyte = 1024 * 1024;

function amount(count: number): string {
  return count.toLocaleString('en-US', { maximumFractionDigits: 1 });
}

function wayOf({ path }: AccessPath): string {
  return `Its way to read the table is: ${path}.`;
}

/** What one statement may still spend. */
export class Budget {
  /** The lower of the statement's limit and what is left of the role's hour, as the statement starts. */
  private readonly allowance: Readonly<Record<Meter, number>>;
  private readonly turns: LimitFunction | undefined;
  private diskBytes = 0;

  constructor(
    private readonly limits: Limits,
    private readonly role: Role,
    private readonly hour: HourlyUse,
    private readonly spent: Tally,
    private readonly signal: AbortSignal,
  ) {
    const left = (meter: Meter): number => Math.min(limits[meter], this.leftOfHour(meter));
    this.allowance = { records: left('records'), readUnits: left('readUnits') };
    this.turns = meters.some((meter) => this.allowance[meter] < roomy[meter]) ? pLimit(tightConcurrency) : undefined;
  }

  /** The most keys of one request, if the budget is tight. */
  get batchSize(): number | undefined {
    return this.pageSize({ records: 1, readUnits: unitsPerKey });
  }

  /** The most records of one request of this read, if the budget is tight. */
  pageSize({ records, readUnits }: Pick<AccessPath, Meter>): number | undefined {
    if (!this.turns) return undefined;
    const byUnits = readUnits > 0 ? (this.allowance.readUnits * Math.max(1, records)) / readUnits : Infinity;
    return Math.max(1, Math.floor(Math.min(this.allowance.records, byUnits) / (tightConcurrency + 1)));
  }

  /** Sends a request, unless the budget is already gone. */
  turn<T>(send: () => Promise<T>): Promise<T> {
    const isHourly = meters.some((meter) => this.role.hourly[meter] < Infinity);
    const checked = async (): Promise<T> => {
      this.check();
      return isHourly ? this.withinHour(send) : send();
    };
    return this.turns ? this.turns(checked) : checked();
  }

  /** To be called once the usage is in the statement's tally. */
  charge(usage: Usage): void {
    this.hour.add(usage);
    this.check();
  }

  chargeDisk(bytes: number): void {
    this.diskBytes += bytes;
    if (this.diskBytes <= this.limits.diskMegabytes * megabyte) return;
    throw this.exceeded('diskMegabytes', `needs more than ${amount(this.limits.diskMegabytes)} MB of temporary disk`);
  }

  /** Why reading to the end in this way must not start, if so. `exact` says that its size is no estimate. */
  objection(table: Table, access: AccessPath, exact = false): SqlError | undefined {
    const scan = access.scans ? this.scanObjection(table, access) : undefined;
    if (scan || !(exact || access.scans)) return scan;
    const margin = exact ? 1 : estimateError;
    const meter = meters.find((kind) => access[kind] > this.allowance[kind] * margin);
    if (!meter) return undefined;
    const need = `would read ${exact ? '' : 'about '}${amount(Math.round(access[meter]))} ${nouns[meter]} of ${table.schema}.${table.name}`;
    if (access[meter] <= this.limits[meter] * margin) return this.exceededHour(meter, `the statement ${need}`);
    return this.exceeded(meter, `${need}, and may read ${amount(this.limits[meter])}`, wayOf(access));
  }

  admit(table: Table, access: AccessPath): void {
    const objection = this.objection(table, access);
    if (objection) throw objection;
  }

  scanObjection({ schema, name }: Table, access?: AccessPath): SqlError | undefined {
    if (this.role.mayScan) return undefined;
    const hint = 'Give a condition on a key or an index, or a plain LIMIT. EXPLAIN shows how a table would be read.';
    return new SqlError(SqlState.budgetExceeded, `the role "${this.role.name}" may not scan ${schema}.${name}`, {
      detail: access && wayOf(access),
      hint,
    });
  }

  /** Whether a count is worth a request, to know beforehand if the read fits. */
  mayExceed({ records }: AccessPath): boolean {
    return records > this.allowance.records;
  }

  /** All statements of a role draw on its hour, so a request waits until its largest answer fits beside those in flight. */
  private async withinHour<T>(send: () => Promise<T>): Promise<T> {
    const share = (meter: Meter): number => Math.min(fullPage[meter], this.allowance[meter] / (tightConcurrency + 1));
    const most = {
      records: Math.max(1, Math.floor(share('records'))),
      readUnits: Math.max(unitsPerKey, share('readUnits')),
    };
    for (;;) {
      const spent = meters.find((meter) => most[meter] > this.leftOfHour(meter));
      if (spent) throw this.exceededHour(spent, 'the statement was stopped');
      if (meters.every((meter) => most[meter] + this.hour.reserved(meter) <= this.leftOfHour(meter)))
        return this.hour.reserve(most, send());
      await unlessAborted(this.hour.nextRelease(), this.signal);
    }
  }

  private leftOfHour(meter: Meter): number {
    return this.role.hourly[meter] === Infinity ? Infinity : this.role.hourly[meter] - this.hour.total(meter);
  }

  private check(): void {
    for (const meter of meters) {
      if (this.spent[meter] > this.limits[meter]) {
        throw this.exceeded(meter, `read more than its limit of ${amount(this.limits[meter])} ${nouns[meter]}`);
      }
      if (this.leftOfHour(meter) < 0) throw this.exceededHour(meter, 'the statement was stopped');
    }
  }

  private get detail(): string {
    const { records, readUnits, requests } = this.spent;
    return `It had read ${amount(records)} records and ${amount(readUnits)} read units, in ${amount(requests)} requests.`;
  }

  private exceeded(limit: keyof typeof limitSettings, what: string, detail = this.detail): SqlError {
    return new SqlError(SqlState.budgetExceeded, `the statement ${what}`, {
      detail,
      hint: howToRaise(limit, this.role),
    });
  }

  private exceededHour(meter: Meter, what: string): SqlError {
    const { name, hourly } = this.role;
    const message = `${what}: the role "${name}" has read ${amount(this.hour.total(meter))} of its ${amount(hourly[meter])} ${nouns[meter]} an hour`;
    const hint = `Wait, read less, or raise roles.${name}.per_hour in the configuration.`;
    return new SqlError(SqlState.budgetExceeded, message, { detail: this.detail, hint });
  }
}
