/** `USER#{userId}#{day}` has the prefix `USER#`, and the parts `userId`, followed by `#`, and `day`, followed by nothing. */
export interface KeyPattern {
  readonly prefix: string;
  readonly parts: readonly { readonly name: string; readonly suffix: string }[];
}

/** Undefined if the text has a stray brace, or two parts with nothing between them. */
export function parsePattern(text: string): KeyPattern | undefined {
  const [prefix = '', ...rest] = text.split(/\{([^{}]+)\}/);
  const parts = rest.flatMap((name, i) => (i % 2 === 0 ? [{ name, suffix: rest[i + 1] as string }] : []));
  const literals = [prefix, ...parts.map(({ suffix }) => suffix)];
  const malformed = literals.some((literal) => /[{}]/.test(literal)) || literals.slice(1, -1).includes('');
  return malformed ? undefined : { prefix, parts };
}

/**
 * Says whether the text matches, and adds the values of its parts to `parts`. A part that is known already must have that
 * value. Any other ends at the first occurrence of the text that must follow it; the last takes all that is left.
 */
export function matchPattern(pattern: KeyPattern, text: string, parts: Map<string, string>): boolean {
  if (!text.startsWith(pattern.prefix)) return false;
  let start = pattern.prefix.length;
  for (const [at, { name, suffix }] of pattern.parts.entries()) {
    if (!parts.has(name)) {
      const { follows, isLast } = knownAfter(pattern, at, parts);
      const end = isLast ? text.length - follows.length : text.indexOf(follows, start);
      if (end < start) return false;
      parts.set(name, text.slice(start, end));
    }
    const expected = parts.get(name) + suffix;
    if (!text.startsWith(expected, start)) return false;
    start += expected.length;
  }
  return start === text.length;
}

/** The text between a part and the next one of unknown value, and whether there is no such part. */
function knownAfter(
  pattern: KeyPattern,
  position: number,
  parts: ReadonlyMap<string, string>,
): { follows: string; isLast: boolean } {
  let follows = pattern.parts[position]?.suffix ?? '';
  for (const { name, suffix } of pattern.parts.slice(position + 1)) {
    if (!parts.has(name)) return { follows, isLast: false };
    follows += parts.get(name) + suffix;
  }
  return { follows, isLast: true };
}

/** Whether `longer` goes on where `pattern` ends, as `ORDER#{id}#LINE#{n}` does after `ORDER#{id}`. */
export function continues(longer: KeyPattern, pattern: KeyPattern): boolean {
  const [long, short] = [shapeOf(longer), shapeOf(pattern)];
  return short.endsWith('{}') && long !== short && long.startsWith(short);
}

/** The pattern without the names of its parts, as `ORDER#{}`. */
export function shapeOf({ prefix, parts }: KeyPattern): string {
  return [prefix, ...parts.map(({ suffix }) => suffix)].join('{}');
}
