import { addToCounter, type Counter, newCounters, readCounter, setCounter } from '../../catalog/counters.js';
import { dollarsPerReadUnit, type Usage } from '../../catalog/read.js';

export type TallyCounters = Readonly<Record<'requests' | 'records' | 'bytes' | 'readUnits' | 'answeredAt', Counter>>;

const keptRequests = 20;

export function dollarsFor(readUnits: number): number {
  return Number((readUnits * dollarsPerReadUnit).toPrecision(6));
}

export function newTallyCounters(): TallyCounters {
  return newCounters({ requests: 0, records: 0, bytes: 0, readUnits: 0, answeredAt: 0 });
}

/** What a read or a statement has cost so far. Another thread adds to it through a Tally on the same counters. */
export class Tally {
  /** The first few requests that this thread sent, for EXPLAIN VERBOSE. */
  readonly sent: Pick<Usage, 'operation' | 'request'>[] = [];
  private readonly startedAt = performance.now();

  constructor(readonly counters: TallyCounters = newTallyCounters()) {}

  get requests(): number {
    return readCounter(this.counters.requests);
  }

  get records(): number {
    return readCounter(this.counters.records);
  }

  get bytes(): number {
    return readCounter(this.counters.bytes);
  }

  get readUnits(): number {
    return readCounter(this.counters.readUnits);
  }

  /** From the tally's creation to the last answer. */
  get milliseconds(): number {
    return Math.max(0, readCounter(this.counters.answeredAt) - this.startedAt);
  }

  add({ operation, request, records, bytes, readUnits }: Usage): void {
    const { counters } = this;
    addToCounter(counters.requests, 1);
    addToCounter(counters.records, records);
    addToCounter(counters.bytes, bytes);
    addToCounter(counters.readUnits, readUnits);
    setCounter(counters.answeredAt, performance.now());
    if (this.sent.length < keptRequests) this.sent.push({ operation, request });
  }
}
