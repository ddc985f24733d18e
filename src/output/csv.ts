import { stringify } from 'csv-stringify/sync';
import type { Layout, ResultColumn } from './layout.js';

/** As in COPY: NULL is nothing, the empty string is "", and the end-of-data marker is quoted. */
const options = { quoted_match: /^$|^\\\.$|\r/ };

export function csvLayout(columns: readonly ResultColumn[]): Layout {
  let header = stringify([columns.map(({ name }) => name)], options);
  const withHeader = (text: string): string => {
    const whole = header + text;
    header = '';
    return whole;
  };
  return { rows: (rows) => withHeader(stringify([...rows], options)), end: () => withHeader('') };
}
