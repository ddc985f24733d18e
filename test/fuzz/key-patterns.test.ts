import fc from 'fast-check';
import { expect, test } from 'vitest';
import { matchPattern, parsePattern } from '../../connectors/dynamodb/model/key-pattern.js';

const settings = { seed: 1, numRuns: 3000 };
const textOf = (units, minLength = 0) => fc.string({ unit: fc.constantFrom(...units), minLength, maxLength: 4 });
const separators = ['#', '|', '.*', '\\', '$&', '😀'];
const letters = ['a', 'B', ' ', '\n', 'é'];

/** Only the last part may have nothing after it. A name may occur twice. */
const patterns = fc
  .tuple(
    textOf([...letters, ...separators]),
    fc.array(fc.record({ name: textOf(letters, 1), suffix: textOf(separators, 1) }), { maxLength: 4 }),
    fc.boolean(),
  )
  .map(([prefix, parts, isOpen]) => ({
    prefix,
    parts: parts.map((part, at) => (isOpen && at === parts.length - 1 ? { ...part, suffix: '' } : part)),
  }));

function format({ prefix, parts }, valueFor) {
  return prefix + parts.map(({ name, suffix }) => valueFor(name) + suffix).join('');
}

const written = (pattern) => format(pattern, (name) => `{${name}}`);

function matched(pattern, key) {
  const parts = new Map();
  return matchPattern(pattern, key, parts) ? parts : undefined;
}

test('a pattern is read as it was written', () => {
  fc.assert(
    fc.property(patterns, (pattern) => {
      expect(parsePattern(written(pattern))).toEqual(pattern);
    }),
    settings,
  );
});

test('any text is refused, or is a pattern with just that text', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom('{', '}', '{a}', '{}', 'a', '#') }), (text) => {
      const pattern = parsePattern(text);
      const isWellFormed = /^[^{}]*(\{[^{}]+\}([^{}]+|$))*$/.test(text);
      expect(pattern && written(pattern)).toBe(isWellFormed ? text : undefined);
    }),
    settings,
  );
});

test('values without separators come back from their key', () => {
  fc.assert(
    fc.property(patterns, fc.func(textOf([...letters, '{', '}'])), (pattern, valueFor) => {
      const values = new Map(pattern.parts.map(({ name }) => [name, valueFor(name)]));
      expect(matched(pattern, format(pattern, valueFor))).toEqual(values);
    }),
    settings,
  );
});

test('whatever its values hold, a key matches with parts that give that very key', () => {
  fc.assert(
    fc.property(patterns, fc.func(textOf([...letters, ...separators])), (pattern, valueFor) => {
      const key = format(pattern, valueFor);
      const parts = matched(pattern, key);
      // A key is cut at its first separators, which may leave two values for a name that occurs twice.
      const repeatsName = new Set(pattern.parts.map(({ name }) => name)).size < pattern.parts.length;
      if (parts || !repeatsName) expect(format(pattern, (name) => parts.get(name))).toBe(key);
    }),
    settings,
  );
});

test('texts that would make a backtracking matcher hang are refused', () => {
  const manyParts = parsePattern(`${Array.from({ length: 40 }, (_, at) => `{p${at}}#`).join('')}end`);
  expect(matched(manyParts, '#'.repeat(100_000))).toBeUndefined();
  for (const text of ['{'.repeat(1e6), `{${'a'.repeat(1e6)}`, '{a'.repeat(5e5)])
    expect(parsePattern(text)).toBeUndefined();
});
