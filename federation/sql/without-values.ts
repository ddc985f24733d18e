import { normalizeSync } from 'libpg-query';
import { tokensOf } from './text.js';

const longestText = 2000;
/** Past this, finding the constants would hold up other connections. */
const longestReadText = 100_000;

/** The statement with `$n` for each constant, and without comments, which can hold values too. */
export function withoutValues(sql: string): string {
  if (sql.length > longestReadText) return '(a very long statement)';
  try {
    const spaced = tokensOf(normalizeSync(sql)).map(({ text, start }, index, all) =>
      start > (all[index - 1]?.end ?? start) ? ` ${text}` : text,
    );
    return spaced.join('').slice(0, longestText).toWellFormed();
  } catch {
    return '(a statement that could not be parsed)';
  }
}
