import type { Usage } from '../../catalog/read.js';
import { dollarsPerReadUnit } from '../../catalog/read.js';

const keptRequests = 20;

export function dollarsFor(readUnits: number): number {
  return Number((readUnits * dollarsPerReadUnit).toPrecision(6));
}

/** What some reading has cost so far. */
export class Tally {
  requests = 0;
  records = 0;
  bytes = 0;
  readUnits = 0;
  /** From the start of the statement's reads to the last answer. */
  milliseconds = 0;
  /** The first few requests, for EXPLAIN VERBOSE. */
  readonly sent: Pick<Usage, 'operation' | 'request'>[] = [];
  private readonly start = performance.now();

  add({ operation, request, records, bytes, readUnits }: Usage): void {
    this.requests++;
    this.records += records;
    this.bytes += bytes;
    this.readUnits += readUnits;
    this.milliseconds = performance.now() - this.start;
    if (this.sent.length < keptRequests) this.sent.push({ operation, request });
  }
}
