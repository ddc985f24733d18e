import { nullText } from '../fetch/copy-text.js';
import type { Feed } from '../fetch/feed.js';

/** Tells keys that few rows share from keys that many do, from a sample of a feed's rows. */

/** A sample of twice the root of the rows has about two agreeing pairs for each row that shares a key. */
function sampleOf(feed: Feed): string[][] {
  const window = Math.ceil((4 * feed.bytes) / feed.rows) + 64;
  const rows = new Map<number, string[]>();
  // Even steps would miss rows that share a key and lie side by side, as those of a DynamoDB partition do.
  for (let left = 2 * Math.sqrt(feed.rows), random = 1; left > 0; left--) {
    random = (random * 48271) % 0x7fffffff;
    const position = Math.floor((random / 0x7fffffff) * feed.bytes);
    const text = feed.textAt(position, window);
    const start = text.indexOf('\n') + 1;
    const end = text.indexOf('\n', start);
    if (end > 0) rows.set(position + start, text.slice(start, end).split('\t'));
  }
  return [...rows.values()];
}

/** The chance that two of the feed's rows agree in some columns, which count from one. NULL agrees with nothing. */
export function agreementIn(feed: Feed): (columns: readonly number[]) => number {
  const { columns: all, primaryKey } = feed.table.source.table;
  let sample: string[][] | undefined;
  return (columns) => {
    const names = columns.map((column) => all[column - 1]?.name);
    if (feed.rows === 0 || (primaryKey.length > 0 && primaryKey.every((name) => names.includes(name)))) return 0;
    sample ??= sampleOf(feed);
    const counts = new Map<string, number>();
    let pairs = 0;
    for (const row of sample) {
      const values = columns.map((column) => row[column - 1]);
      if (values.includes(nullText)) continue;
      const key = values.join('\t');
      const earlier = counts.get(key) ?? 0;
      pairs += earlier;
      counts.set(key, earlier + 1);
    }
    return sample.length < 2 ? 1 : (2 * pairs) / (sample.length * (sample.length - 1));
  };
}
