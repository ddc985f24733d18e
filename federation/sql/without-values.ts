import { normalizeSync } from 'libpg-query';
import { type Token, tokensOf } from './text.js';

const longestText = 2000;
/** Past this, finding the constants would delay the statement by more than a line in the log is worth. */
const longestReadText = 100_000;
const plainQuery = /^(select|with|values|table|insert|update|delete|\()$/i;
const string = /^([a-z&]*'|\$\D)/i;
const number = /^\.?\d/;

/** The statement with `$n` for each constant, and without comments, which can hold values too. */
export function withoutValues(sql: string): string {
  if (sql.length > longestReadText) return '(a very long statement)';
  try {
    return spelledOut(tokensOf(normalizeSync(sql)));
  } catch {
    return '(a statement that could not be parsed)';
  }
}

/**
 * Postgres's normalizer leaves the constants of commands such as EXECUTE and CREATE TABLE. The numbers that it leaves
 * in a plain query are no values, but the likes of `ORDER BY 1`.
 */
function spelledOut(tokens: readonly Token[]): string {
  const keepsNumbers = plainQuery.test(tokens[0]?.text ?? '');
  let parameters = tokens.reduce((most, { text }) => Math.max(most, Number(/^\$(\d+)$/.exec(text)?.[1] ?? 0)), 0);
  const spaced = tokens.map(({ text, start }, index) => {
    const shown = string.test(text) || (!keepsNumbers && number.test(text)) ? `$${++parameters}` : text;
    return start > (tokens[index - 1]?.end ?? start) ? ` ${shown}` : shown;
  });
  return spaced.join('').slice(0, longestText).toWellFormed();
}
