import { type ScanToken, scanSync } from 'libpg-query';
import { SqlError } from '../../catalog/errors.js';

/** SQL that may differ from what the client sent. It is edited by token and never deparsed. */
export interface SqlText {
  readonly sql: string;
  /** For each round of edits, the latest first, how it moved the characters. */
  readonly rounds: readonly (readonly Shift[])[];
}

/** Lengths in characters: of the text since the previous edit, and of what one edit took out and put in. */
interface Shift {
  readonly kept: number;
  readonly removed: number;
  readonly added: number;
}

/** Offsets are in UTF-8 bytes, as the parser gives them. */
export interface Edit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

export type Token = ScanToken;

/** Postgres counts a character outside the basic plane as one, and JavaScript as two. */
export function characters(text: string): number {
  return text.replace(/[\uDC00-\uDFFF]/g, '').length;
}

export function asSent(sql: string): SqlText {
  return { sql, rounds: [] };
}

/** Cuts ranges of bytes, which must be in order, out of the client's text. */
export function slices(source: Buffer, ranges: readonly (readonly [start: number, end: number])[]): SqlText[] {
  let removed = 0;
  return ranges.map(([start, end], index) => {
    removed += characters(source.toString('utf8', ranges[index - 1]?.[0] ?? 0, start));
    return { sql: source.toString('utf8', start, end), rounds: [[{ kept: 0, removed, added: 0 }]] };
  });
}

export function edited(text: SqlText, edits: readonly Edit[]): SqlText {
  if (edits.length === 0) return text;
  const bytes = Buffer.from(text.sql);
  let sql = '';
  let copied = 0;
  const shifts: Shift[] = [];
  for (const { start, end, text: added } of edits.toSorted((left, right) => left.start - right.start)) {
    const kept = bytes.toString('utf8', copied, start);
    const removed = bytes.toString('utf8', start, end);
    shifts.push({ kept: characters(kept), removed: characters(removed), added: characters(added) });
    sql += kept + added;
    copied = end;
  }
  return { sql: sql + bytes.toString('utf8', copied), rounds: [shifts, ...text.rounds] };
}

function positionBefore(position: number, shifts: readonly Shift[]): number {
  let [before, after] = [0, 0];
  for (const { kept, removed, added } of shifts) {
    if (position <= after + kept) break;
    before += kept;
    after += kept + added;
    if (position <= after) return before + 1;
    before += removed;
  }
  return position - after + before;
}

/** Maps one of Postgres's error positions, which count characters from one, to the client's text. */
export function sourcePosition({ rounds }: SqlText, position: number): number {
  return rounds.reduce(positionBefore, position);
}

export function byteOffset(sql: string, position: number): number {
  return Buffer.byteLength([...sql].slice(0, position - 1).join(''));
}

/** The tokens other than comments. Text that cannot be split into tokens has none, and Postgres will say why. */
export function tokensOf(sql: string): Token[] {
  try {
    return scanSync(sql).tokens.filter(({ tokenName }) => !tokenName.endsWith('_COMMENT'));
  } catch {
    return [];
  }
}

export function isWord(token: Token | undefined, word: string): boolean {
  return token?.text.toLowerCase() === word;
}

/** The tokens outside all parentheses, and the outermost parentheses themselves. */
export function outermost(tokens: readonly Token[]): Token[] {
  let depth = 0;
  return tokens.filter(({ text }) => {
    if (text === ')') depth--;
    const isOutside = depth === 0;
    if (text === '(') depth++;
    return isOutside;
  });
}

export function withSourcePosition(error: Error, text: SqlText): Error {
  if (!(error instanceof SqlError) || error.fields.position === undefined) return error;
  const position = String(sourcePosition(text, Number(error.fields.position)));
  return new SqlError(error.code, error.message, { ...error.fields, position });
}
