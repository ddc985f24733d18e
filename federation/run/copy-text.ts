import type { Row } from '../../catalog/table.js';

export type RowEncoder = (rows: readonly Row[]) => Buffer;

const special = /[\\\n\r\t]/;
const specials = /[\\\n\r\t]/g;
const escapes: Readonly<Record<string, string>> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const nullText = '\\N';

/**
 * Writes rows that hold `given` as COPY text for a feed that has `all` and then its filler column. The other columns
 * are NULL. The filler is empty, or the row's one further value.
 */
export function rowEncoder(all: readonly string[], given: readonly string[]): RowEncoder {
  const places: number[] = [];
  const gaps = [''];
  for (const name of all) {
    const place = given.indexOf(name);
    if (place < 0) gaps[places.length] += `${nullText}\t`;
    else gaps[places.push(place)] = '\t';
  }
  const field = (value: string | null | undefined): string => {
    if (value === null || value === undefined) return nullText;
    return special.test(value) ? value.replace(specials, (character) => escapes[character] as string) : value;
  };
  return (rows) => {
    let text = '';
    for (const row of rows) {
      text += gaps[0];
      for (let index = 0; index < places.length; index++) text += field(row[places[index] as number]) + gaps[index + 1];
      text += row.length > given.length ? `${field(row[given.length])}\n` : '\n';
    }
    return Buffer.from(text);
  };
}
