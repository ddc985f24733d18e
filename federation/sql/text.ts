import { type ScanToken, scanSync } from 'libpg-query';
import { SqlError } from '../../catalog/errors.js';

/** SQL that may differ from what the client sent. It is edited by token and never deparsed. */
export interface SqlText {
  readonly sql: string;
  /** Maps one of Postgres's error positions, which count characters from one, to the client's text. */
  sourcePosition(position: number): number;
}

/** Offsets are in UTF-8 bytes, as the parser gives them. */
export interface Edit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

export type Token = ScanToken;

export function characters(text: string): number {
  return [...text].length;
}

export function asSent(sql: string): SqlText {
  return { sql, sourcePosition: (position) => position };
}

export function slice(source: Buffer, start: number, end: number): SqlText {
  return {
    sql: source.toString('utf8', start, end),
    sourcePosition: (position) => position + characters(source.toString('utf8', 0, start)),
  };
}

export function edited(text: SqlText, edits: readonly Edit[]): SqlText {
  if (edits.length === 0) return text;
  const bytes = Buffer.from(text.sql);
  const ordered = edits.toSorted((left, right) => left.start - right.start);
  const pieces = ordered.map((edit, index) => ({
    kept: bytes.toString('utf8', ordered[index - 1]?.end ?? 0, edit.start),
    removed: bytes.toString('utf8', edit.start, edit.end),
    added: edit.text,
  }));
  return {
    sql: pieces.map(({ kept, added }) => kept + added).join('') + bytes.toString('utf8', ordered.at(-1)?.end),
    sourcePosition(position) {
      let [before, after] = [0, 0];
      for (const { kept, removed, added } of pieces) {
        if (position <= after + characters(kept)) break;
        before += characters(kept);
        after += characters(kept) + characters(added);
        if (position <= after) return text.sourcePosition(before + 1);
        before += characters(removed);
      }
      return text.sourcePosition(position - after + before);
    },
  };
}

export function byteOffset(sql: string, position: number): number {
  return Buffer.byteLength([...sql].slice(0, position - 1).join(''));
}

/** Without comments. Text that cannot be split into tokens has none, and Postgres will say why. */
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
  const position = String(text.sourcePosition(Number(error.fields.position)));
  return new SqlError(error.code, error.message, { ...error.fields, position });
}
