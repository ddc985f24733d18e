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

/** The values of the parts. Each ends at the first occurrence of its suffix, and the last takes what is left. */
export function matchPattern({ prefix, parts }: KeyPattern, text: string): string[] | undefined {
  if (!text.startsWith(prefix)) return undefined;
  const values: string[] = [];
  let start = prefix.length;
  for (const { suffix } of parts) {
    const end = values.length === parts.length - 1 ? text.length - suffix.length : text.indexOf(suffix, start);
    if (end < start || !text.startsWith(suffix, end)) return undefined;
    values.push(text.slice(start, end));
    start = end + suffix.length;
  }
  return start === text.length ? values : undefined;
}

/** Whether `longer` goes on where `pattern` ends, as `ORDER#{id}#LINE#{n}` does after `ORDER#{id}`. */
export function continues(longer: KeyPattern, pattern: KeyPattern): boolean {
  const shape = ({ prefix, parts }: KeyPattern): string => [prefix, ...parts.map(({ suffix }) => suffix)].join('{}');
  return shape(pattern).endsWith('{}') && shape(longer) !== shape(pattern) && shape(longer).startsWith(shape(pattern));
}
