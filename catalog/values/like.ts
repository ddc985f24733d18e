export type LikePart =
  | { readonly kind: 'literal'; readonly text: string }
  /** `%` */
  | { readonly kind: 'any' }
  /** `_` */
  | { readonly kind: 'one' };

/** Neighbouring literals and runs of `%` come merged. Undefined if the pattern ends in its escape, as Postgres refuses. */
export function parseLike(pattern: string): LikePart[] | undefined {
  const parts: LikePart[] = [];
  for (const [token] of pattern.matchAll(/%+|_|(?:[^%_\\]|\\.)+|\\/gs)) {
    if (token === '\\') return undefined;
    if (token.startsWith('%')) parts.push({ kind: 'any' });
    else parts.push(token === '_' ? { kind: 'one' } : { kind: 'literal', text: token.replace(/\\(.)/gs, '$1') });
  }
  return parts;
}

/** The text that every match of the pattern starts with. */
export function literalPrefix([first]: readonly LikePart[]): string {
  return first?.kind === 'literal' ? first.text : '';
}

/** Tests a text against a LIKE pattern. A regular expression would backtrack without bound over many `%`. */
export function matchesLike(parts: readonly LikePart[], text: string): boolean {
  const afterCharacter = (at: number): number => at + ((text.codePointAt(at) ?? 0) > 0xffff ? 2 : 1);
  let next = 0;
  let at = 0;
  let retryPart = -1;
  let retryAt = 0;
  while (next < parts.length || at < text.length) {
    const part = parts[next++];
    if (part?.kind === 'any') {
      if (next === parts.length) return true;
      retryPart = next;
      retryAt = at;
    } else if (part?.kind === 'one' && at < text.length) {
      at = afterCharacter(at);
    } else if (part?.kind === 'literal' && text.startsWith(part.text, at)) {
      at += part.text.length;
    } else {
      if (retryPart < 0 || retryAt >= text.length) return false;
      retryAt = afterCharacter(retryAt);
      at = retryAt;
      next = retryPart;
    }
  }
  return true;
}
