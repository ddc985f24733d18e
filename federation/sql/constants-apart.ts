/** A statement that differs from an earlier one only in its keys need not be parsed or planned again. */

export interface ConstantsApart {
  /** The statement with a parameter for each text or whole number that follows `=`. */
  readonly sql: string;
  readonly constants: readonly string[];
  /** Equal for statements that differ only in those constants' values. */
  readonly shape: string;
}

const longestText = 8192;
/** Without comments, escapes and dollar quotes, the next pattern tells all tokens apart. */
const needsLexer = /--|\/\*|[$\\]/;
/** Matches quoted tokens, and constants after `=`. A number such as `007` stays in the text, since cast to text it is `7`. */
const comparedConstant = /"[^"]*"|(=\s*)(?:'((?:[^']|'')*)'|(0|[1-9]\d*)(?![\w.]))|'[^']*'/g;

export function constantsApart(text: string): ConstantsApart | undefined {
  if (text.length > longestText || needsLexer.test(text)) return undefined;
  const constants: string[] = [];
  let kinds = '';
  const sql = text.replace(comparedConstant, (token, equals?: string, quoted?: string, digits?: string) => {
    const value = quoted?.replaceAll("''", "'") ?? digits;
    if (value === undefined) return token;
    kinds += quoted === undefined ? 'n' : 't';
    return `${equals}$${constants.push(value)} `;
  });
  return { sql, constants, shape: `${kinds}\0${sql}` };
}
