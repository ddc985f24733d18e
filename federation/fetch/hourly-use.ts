import type { Usage } from '../../catalog/read.js';

export type Amounts = Pick<Usage, 'records' | 'readUnits'>;

const minuteMs = 60_000;
const minutesKept = 60;

/** What one role has read in the last hour, counted by the minute, and what its requests in flight may add. */
export class HourlyUse {
  private readonly minutes: { readonly minute: number; records: number; readUnits: number }[] = [];
  private readonly reservations = new Map<Promise<unknown>, Amounts>();

  constructor(private readonly now: () => number = Date.now) {}

  add({ records, readUnits }: Amounts): void {
    const minute = Math.floor(this.now() / minuteMs);
    const last = this.minutes.at(-1);
    if (last?.minute !== minute) this.minutes.push({ minute, records, readUnits });
    else Object.assign(last, { records: last.records + records, readUnits: last.readUnits + readUnits });
  }

  /** Sets `most` aside until the request has been answered and counted. */
  reserve<T>(most: Amounts, request: Promise<T>): Promise<T> {
    const release = (): boolean => this.reservations.delete(released);
    const released: Promise<unknown> = request.then(release, release);
    this.reservations.set(released, most);
    return request;
  }

  reserved(kind: keyof Amounts): number {
    return Array.from(this.reservations.values()).reduce((sum, most) => sum + most[kind], 0);
  }

  nextRelease(): Promise<unknown> {
    return Promise.race(this.reservations.keys());
  }

  total(kind: keyof Amounts): number {
    const oldest = Math.floor(this.now() / minuteMs) - minutesKept;
    while ((this.minutes[0]?.minute ?? oldest) < oldest) this.minutes.shift();
    return this.minutes.reduce((sum, minute) => sum + minute[kind], 0);
  }
}
