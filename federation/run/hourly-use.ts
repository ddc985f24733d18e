import type { Usage } from '../../catalog/source.js';

type Amounts = Pick<Usage, 'records' | 'readUnits'>;

const minuteMs = 60_000;
const minutesKept = 60;

/** What one role has read in the last hour, counted by the minute. */
export class HourlyUse {
  private readonly minutes: { readonly minute: number; records: number; readUnits: number }[] = [];

  constructor(private readonly now: () => number = Date.now) {}

  add({ records, readUnits }: Amounts): void {
    const minute = Math.floor(this.now() / minuteMs);
    const last = this.minutes.at(-1);
    if (last?.minute !== minute) this.minutes.push({ minute, records, readUnits });
    else Object.assign(last, { records: last.records + records, readUnits: last.readUnits + readUnits });
  }

  total(kind: keyof Amounts): number {
    const oldest = Math.floor(this.now() / minuteMs) - minutesKept;
    while ((this.minutes[0]?.minute ?? oldest) < oldest) this.minutes.shift();
    return this.minutes.reduce((sum, minute) => sum + minute[kind], 0);
  }
}
