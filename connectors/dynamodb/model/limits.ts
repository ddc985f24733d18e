// DynamoDB's own limits and billing units, and how hard pgspan drives it.
import { dollarsPerReadUnit } from '../../../catalog/read.js';

export const keysPerBatch = 100;
export const maxItemBytes = 400 * 1024;
export const maxTopK = 100;
export const bytesPerUnit = 4096;
/** A vector search is billed by the byte. So many cost as much as a read unit, at $0.002 a GB. */
export const vectorBytesPerUnit = 2 ** 30 * (dollarsPerReadUnit / 0.002);

/** The most requests that one read, or one batch of writes, has in flight. */
export const maxParallelRequests = 16;
/** How many tables are described and sampled at once. Each has up to four requests in flight: half of the sockets. */
export const tablesAtOnce = 32;

/** Cuts a list into batches, by default into those of BatchGetItem. */
export function inBatches<Value>(values: readonly Value[], size = keysPerBatch): Value[][] {
  const batches: Value[][] = [];
  for (let at = 0; at < values.length; at += size) batches.push(values.slice(at, at + size));
  return batches;
}
