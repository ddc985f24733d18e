import type { CopyStmt, RangeVar } from 'libpg-query';
import { type Edit, isWord, outermost, type Token } from './text.js';

/** Edits for the forms that would read a table's empty parent and not its feed. The engine refuses any that remain. */

/** A store table has no descendants, so ONLY means nothing. */
export function withoutOnly(relations: readonly RangeVar[], tokens: readonly Token[], offset: number): Edit[] {
  const starts = new Set(relations.map(({ location = 0 }) => location - offset));
  const longestName = 'catalog . schema . table )'.split(' ').length;
  const needless = tokens.flatMap(({ start }, first) => {
    if (!starts.has(start)) return [];
    if (isWord(tokens[first - 1], 'only')) return tokens.slice(first - 1, first);
    if (tokens[first - 1]?.text !== '(' || !isWord(tokens[first - 2], 'only')) return [];
    const closing = tokens.slice(first, first + longestName).find(({ text }) => text === ')');
    return closing ? [...tokens.slice(first - 2, first), closing] : [];
  });
  return needless.map(({ start, end }) => ({ start, end, text: ' ' }));
}

/** `COPY t (a, b) TO` as `COPY (SELECT a, b FROM t) TO`. */
export function copyAsSelect(copy: CopyStmt, tokens: readonly Token[], offset: number): Edit[] {
  const top = outermost(tokens);
  const table = top.findIndex(({ start }) => start === (copy.relation?.location ?? 0) - offset);
  const to = top.find((token, index) => index > table && isWord(token, 'to'));
  const start = top[table]?.start;
  if (start === undefined || !to) return [];
  const listStart = top.find((token) => token.text === '(' && token.start < to.start)?.start ?? to.start;
  const list = tokens.filter((token) => token.start > listStart && token.start < to.start).slice(0, -1);
  return [
    { start, end: start, text: `(SELECT ${list.map(({ text }) => text).join(' ') || '*'} FROM ` },
    { start: listStart, end: to.start, text: ') ' },
  ];
}
