import { stringify } from 'csv-stringify/sync';
import type { Row } from '../../catalog/table.js';
import { type ResultColumn, type ResultLayout, typeOf, withHeader } from './layout.js';

/** CSV for a spreadsheet, which guesses each cell's type whether it is quoted or not. */

/** Excel reads a file without it in the system's code page. */
const byteOrderMark = '\uFEFF';
/** Excel's limits: the digits that a number keeps, and the length of a string in a formula. */
const mostDigits = 15;
const longestLiteral = 255;

const plainWords = /^(?!(true|false)\s*$)\p{L}\P{Nd}*$/iu;
const formulaStart = /^\s*[=+\-@＝＋－＠]/;

/** A formula that is one string shows that string, where `007`, `1-2`, `MARCH1` or `=1+1` would become something else. */
function textCell(text: string): string {
  if (text === '' || plainWords.test(text)) return text;
  const literal = text.replaceAll('"', '""');
  if (literal.length <= longestLiteral && !/[\r\n]/.test(text)) return `="${literal}"`;
  return formulaStart.test(text) || !/\p{L}.*\p{L}|[[{]/su.test(text) ? `'${text}` : text;
}

function numberCell(text: string): string {
  const digits = /^-?([\d.]+)(e[+-]\d\d)?$/.exec(text)?.[1]?.replace('.', '');
  return digits !== undefined && digits.replace(/^0+|0+$/g, '').length <= mostDigits ? text : textCell(text);
}

function lines(rows: readonly Row[]): string {
  return stringify([...rows], { record_delimiter: 'windows', quoted_match: /^$|[\r\n;\t]/ });
}

export function excelLayout(columns: readonly ResultColumn[], isFirstResult = true): ResultLayout {
  const cells = columns.map(typeOf).map(({ kind, array }) => (kind === 'number' && !array ? numberCell : textCell));
  const header = (isFirstResult ? byteOrderMark : '') + lines([columns.map(({ name }) => textCell(name))]);
  return withHeader(header, (rows) =>
    lines(rows.map((row) => row.map((value, place) => value && (cells[place] ?? textCell)(value)))),
  );
}
