import type { Row, Value } from '../../catalog/table.js';
import { isMarked } from '../../catalog/values/marked.js';

/**
 * A feed is COPY text with its table's columns and one more, the filler, which no client sees. It carries all that pgspan
 * must tell Postgres about a row, in this order:
 *
 * 1. One further value, or none. That is the record's version in the table that a write changes (`versionSql`), a group's
 *    measures under aggregate pushdown (`measuresOf`), or the row mark of a read that stops early (`markOf`). A feed never
 *    has two of these.
 * 2. A mark for each of the row's misfits (`misfitMark`).
 * 3. Spaces, on the last row so far of a feed that is still being read (`padLastRow`).
 */

export type RowEncoder = (rows: readonly Row[]) => Buffer;

const special = /[\\\n\r\t\0]/;
const specials = /[\\\n\r\t]/g;
const escapes: Readonly<Record<string, string>> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };
export const nullText = '\\N';

/**
 * Writes rows that hold `given` as COPY text for a feed that has `all` and then its filler column. The other columns
 * are NULL. So is a misfit, whose mark `markOf` makes, given its column's place in `all`.
 */
export function rowEncoder(
  all: readonly string[],
  given: readonly string[],
  markOf?: (misfit: Value, place: number) => string,
): RowEncoder {
  const places: number[] = [];
  const gaps = [''];
  for (const name of all) {
    const place = given.indexOf(name);
    if (place < 0) gaps[places.length] += `${nullText}\t`;
    else gaps[places.push(place)] = '\t';
  }
  let marks = '';
  const field = (row: Row, place: number): string => {
    const value = row[place];
    if (value === null || value === undefined) return nullText;
    if (!special.test(value)) return value;
    if (!markOf || !isMarked(value)) return value.replace(specials, (character) => escapes[character] as string);
    marks += markOf(value, all.indexOf(given[place] as string));
    return nullText;
  };
  return (rows) => {
    let text = '';
    for (const row of rows) {
      text += gaps[0];
      for (let index = 0; index < places.length; index++) text += field(row, places[index] as number) + gaps[index + 1];
      text += row.length > given.length ? `${field(row, given.length)}${marks}\n` : `${marks}\n`;
      marks = '';
    }
    return Buffer.from(text);
  };
}
