import type { Reader } from '../../catalog/read.js';
import type { Feed } from './feed.js';

const firstStep = 2000;
const largestStep = 50_000;
const readAheadBytes = 16 * 1024 * 1024;

/**
 * Fills a feed as Postgres asks for rows, in growing steps, and returns once the first are there. Without a
 * `fetchSize` the client takes rows as fast as it can, so the next step starts before it is asked for.
 */
export async function streamInto(feed: Feed, reader: Pick<Reader, 'advance'>, fetchSize?: number): Promise<void> {
  const firstRows = fetchSize ?? firstStep;
  const readAhead = fetchSize === undefined;
  let step: Promise<void> | undefined;
  let consumed = 0;
  const advance = (): Promise<void> => {
    step ??= reader
      .advance(Math.min(Math.max(firstRows, feed.rows * (readAhead ? 3 : 1)), largestStep))
      .then((more) => {
        step = undefined;
        if (!more) feed.demand = undefined;
        else if (consumed > 0) keepAhead();
      });
    return step;
  };
  const keepAhead = (): void => {
    // A failure stays in `step`, for the demand that reaches it.
    if (readAhead && feed.demand && feed.bytes - consumed < readAheadBytes) advance().catch(() => {});
  };
  feed.demand = advance;
  feed.onProgress = (position) => {
    consumed = Math.max(consumed, position);
    keepAhead();
  };
  await advance();
}
