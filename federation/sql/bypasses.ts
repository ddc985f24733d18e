import type { CopyStmt, RangeVar } from 'libpg-query';
import { type Edit, isWord, outermost, type Token } from './text.js';

/** Edits for the forms that would read a table's empty parent and not its feed. The engine refuses any that remain. */

/** A store table has no descendants, so ONLY means nothing. */
export function withoutOnly(relation: RangeVar, tokens: readonly Token[], offset: number): Edit[] {
  const first = tokens.findIndex(({ start }) => start === (relation.location ?? 0) - offset);
  const parenthesised = tokens[first - 1]?.text === '(';
  const only = first - (parenthesised ? 2 : 1);
  if (!isWord(tokens[only], 'only')) return [];
  const closing = parenthesised
    ? tokens
        .slice(first)
        .filter(({ text }) => text === ')')
        .slice(0, 1)
    : [];
  return [...tokens.slice(only, first), ...closing].map(({ start, end }) => ({ start, end, text: ' ' }));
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
