import type { Spellings } from './spelling.js';
import { edited, type SqlText, type Token, tokensOf } from './text.js';

/** Carries the respelling of a statement's names over to the next that differs only in its constants. */

export interface SpellingShape {
  /** Equal for statements that differ only in their constants. */
  readonly key: string;
  /** The words, quoted or not, that the catalog has other spellings of. */
  readonly names: readonly Token[];
}

/** The right text for each of a shape's names. */
export type Respelling = readonly string[];

const unquotedWord = /(?<![\p{L}\p{N}_$"])[\p{L}_][\p{L}\p{N}_$]*/gu;

/** Undefined if no unquoted word of the text has another spelling, which spares most statements the tokenizer. */
export function spellingShape(sql: string, spellings: Spellings): SpellingShape | undefined {
  const hasSpellings = (word: string): boolean => spellings.has(word.toLowerCase());
  return sql.match(unquotedWord)?.some(hasSpellings) ? shapeOf(tokensOf(sql), spellings) : undefined;
}

export function respellingOf(corrected: string, spellings: Spellings): Respelling {
  return shapeOf(tokensOf(corrected), spellings).names.map(({ text }) => text);
}

export function withRespelling(text: SqlText, { names }: SpellingShape, respelling: Respelling): SqlText {
  return edited(
    text,
    names.map(({ start, end }, place) => ({ start, end, text: respelling[place] as string })),
  );
}

function shapeOf(tokens: readonly Token[], spellings: Spellings): SpellingShape {
  return {
    key: tokens.map(({ text, tokenName }) => (tokenName.endsWith('CONST') ? '?' : text)).join('\0'),
    names: tokens.filter(({ text }) => spellings.has(text.replaceAll('"', '').toLowerCase())),
  };
}
