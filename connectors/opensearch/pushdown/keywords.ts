import { type LikePart, literalPrefix, parseLike } from '../../../catalog/values/like.js';
import { anyOf, exists, range, terms } from '../dsl/query.js';
import type { IndexedField } from '../mapping/layout.js';
import { boundNames, faithfully, type Translation, type Translator } from './translation.js';

/** Ranges and patterns become automata, and Lucene refuses those that grow too large. */
const maxLiteralLength = 200;
const maxWildcards = 8;

export function keywordTranslator({ name, termsOnly }: IndexedField): Translator {
  return {
    oneOf: (values) => faithfully(terms(name, values)),
    compare: (operator, value) =>
      termsOnly || value.length > maxLiteralLength
        ? undefined
        : faithfully(range(name, { [boundNames[operator]]: value })),
  };
}

export function booleanTranslator({ name }: IndexedField): Translator {
  return { oneOf: (values) => faithfully(terms(name, values)), compare: () => undefined };
}

export function translateLike({ name, termsOnly }: IndexedField, pattern: string): Translation | undefined {
  const parts = parseLike(pattern);
  if (!parts) return undefined;
  const prefix = literalPrefix(parts);
  const wildcards = parts.filter(({ kind }) => kind !== 'literal');
  if (wildcards.length === 0) return faithfully(terms(name, [prefix]));
  if (termsOnly) return undefined;

  const start = [...prefix].slice(0, maxLiteralLength / 2).join('');
  const startsSo = start === '' ? exists(name) : { prefix: { [name]: start } };
  if (pattern.length > maxLiteralLength || wildcards.length > maxWildcards) return { superset: startsSo };
  const isPrefix = start === prefix && wildcards.length === 1 && parts.at(-1)?.kind === 'any';
  return faithfully(isPrefix ? startsSo : { wildcard: { [name]: parts.map(wildcardSyntax).join('') } });
}

function wildcardSyntax(part: LikePart): string {
  if (part.kind === 'literal') return part.text.replace(/[*?\\]/g, '\\$&');
  return part.kind === 'any' ? '*' : '?';
}

/** Also finds the numbers that were written with an exponent, whatever their value. */
export function orAnyExponent({ name, termsOnly }: IndexedField, { superset }: Translation): Translation | undefined {
  if (termsOnly) return undefined;
  return { superset: anyOf([superset, { regexp: { [name]: '-?[0-9][0-9.]*[eE][\\-+]?[0-9]+' } }]) };
}
