import type { Spellings } from './spelling.js';
import { edited, type SqlText, type Token, tokensOf } from './text.js';

/** Remembers how a statement's names were respelled, for the next that differs only in its constants. */

/** The new text of each token that changed, by its place. */
export type Respelling = ReadonlyMap<number, string>;

const word = /[\p{L}_][\p{L}\p{N}_$]*/gu;

export class Shape {
  readonly key: string;

  private constructor(
    private readonly text: SqlText,
    private readonly tokens: readonly Token[],
  ) {
    this.key = tokens.map(({ text: spelled, tokenName }) => (tokenName.endsWith('CONST') ? '?' : spelled)).join('\0');
  }

  /** Undefined if no word of the text has another spelling, which spares most statements the tokenizer. */
  static of(text: SqlText, spellings: Spellings): Shape | undefined {
    const hasCandidate = text.sql.match(word)?.some((name) => spellings.has(name.toLowerCase()));
    return hasCandidate ? new Shape(text, tokensOf(text.sql)) : undefined;
  }

  respelled(respelling: Respelling): SqlText {
    const edits = Array.from(respelling, ([place, text]) => ({ ...(this.tokens[place] as Token), text }));
    return edited(this.text, edits);
  }

  respellingTo(corrected: SqlText): Respelling {
    const changed = tokensOf(corrected.sql).flatMap(({ text }, place) =>
      text === this.tokens[place]?.text ? [] : [[place, text] as const],
    );
    return new Map(changed);
  }
}
