import type { Reader, Sink } from '../../../catalog/read.js';
import type { Cursor } from './cursors.js';
import { inParallel } from './in-parallel.js';

/**
 * Reads in order a partition that is asked for under several spellings. Nearly always one of them has all the items.
 * Otherwise their orders cannot be merged, and all are read to the end.
 */
export function spellingsReader(
  cursors: readonly Cursor[],
  readerOf: (over: readonly Cursor[], sink: Sink) => Reader,
  sink: Sink,
): Reader {
  const withRows = new Set<number>();
  const readers = cursors.map((cursor, at) =>
    readerOf([cursor], (page) => {
      withRows.add(at);
      sink(page);
    }),
  );
  const advanceAll = async (rows: number): Promise<boolean> =>
    (await inParallel(readers, (reader) => reader.advance(rows))).includes(true);
  return {
    async advance(rows) {
      const more = await advanceAll(rows);
      return more && withRows.size > 1 ? advanceAll(Infinity) : more;
    },
    async close() {},
  };
}
