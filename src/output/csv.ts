import { stringify } from 'csv-stringify/sync';
import type { Row } from '../../catalog/table.js';
import { type ResultColumn, type ResultLayout, withHeader } from './layout.js';

/** As in COPY: NULL is nothing, the empty string is "", and the end-of-data marker is quoted. */
const options = { quoted_match: /^$|^\\\.$|\r/ };

export function csvLayout(columns: readonly ResultColumn[]): ResultLayout {
  const lines = (rows: readonly Row[]): string => stringify([...rows], options);
  return withHeader(lines([columns.map(({ name }) => name)]), lines);
}
