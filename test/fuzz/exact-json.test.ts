import fc from 'fast-check';
import { parse as parseLosslessly } from 'lossless-json';
import { expect, test } from 'vitest';
import { parseExactly } from '../../catalog/values/exact-json.js';
import { jsonText } from '../../catalog/values/json.js';
import { ExactNumber, type Stored } from '../../catalog/values/stored.js';

const again = (text: string) => jsonText(parseExactly(text) as Stored, String);

test('any JSON comes back as it was written', () => {
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,20})(\.0{0,8}\d{1,20})?([eE][+-]?\d{1,3})?$/);
  const string = fc
    .array(fc.constantFrom('"', '\\', '1.50', ':', ',', '\n', '😀'))
    .map((pieces) => JSON.stringify(pieces.join('')));
  const values = fc.array(fc.oneof(number, string, fc.constantFrom('null', 'true', 'false', '{}')));
  fc.assert(
    fc.property(values, (texts) => {
      const text = `{"__proto__":${texts[0] ?? 0},"list":[${texts}]}`;
      expect(again(text)).toBe(text);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test('a string with millions of escapes does not overflow the stack', () => {
  const text = `[${JSON.stringify('"1.0'.repeat(3_000_000))},1.0]`;
  expect(again(text) === text).toBe(true);
});

test('what is not JSON is refused', () => {
  for (const text of ['<html>503</html>', '{"a":"b', '{"a":"\\', '[1.2.3]', ''])
    expect(() => parseExactly(text)).toThrow(SyntaxError);
});

/** Pieces that make valid JSON often enough, and nearly valid JSON more often. */
const pieces = [
  '[',
  ']',
  '{',
  '}',
  ',',
  ':',
  '"',
  '"a"',
  '\\',
  '\\"',
  ' ',
  '\n',
  '-',
  '+',
  '.',
  'e',
  'E',
  '0',
  '1',
  '00',
  '1.50',
  '1e400',
  '-0',
  '9007199254740993',
  '0.0000001',
  'null',
];
const soup = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 6 });
const texts = fc.oneof(
  soup,
  soup.map((inner) => `[${inner}]`),
  soup.map((inner) => `{"a":${inner},"b":1.0}`),
  fc
    .tuple(fc.json(), fc.nat(), soup)
    .map(([text, at, inner]) => text.slice(0, at % text.length) + inner + text.slice(at % text.length)),
);

function mapNumbers(value, convert) {
  if (typeof value === 'number' || value instanceof ExactNumber) return convert(value.text ?? String(value));
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((element) => mapNumbers(element, convert));
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, mapNumbers(member, convert)]));
}

function outcome(parse) {
  try {
    return { value: parse() };
  } catch (error) {
    return error.name;
  }
}

test('it accepts what JSON.parse accepts, with the same values', () => {
  fc.assert(
    fc.property(texts, (text) => {
      expect(outcome(() => mapNumbers(parseExactly(text), Number))).toEqual(outcome(() => JSON.parse(text)));
    }),
    { seed: 1, numRuns: 10_000 },
  );
});

test('each number has the spelling that lossless-json finds', () => {
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,17})(\.0{0,8}\d{1,17})?([eE][+-]?\d{1,3})?$/);
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      number,
      fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
      soup.map((text) => JSON.stringify(text)),
      fc.array(tie('value'), { maxLength: 4 }).map((elements) => `[ ${elements.join(' ,')}]`),
      fc
        .array(tie('value'), { maxLength: 4 })
        .map((members) => `{${members.map((member, at) => `"${at}.0":${member}`)}}`),
    ),
  }));
  const spelled = (text) => ({ number: text });
  fc.assert(
    fc.property(value, (text) => {
      expect(mapNumbers(parseExactly(text), spelled)).toEqual(parseLosslessly(text, null, spelled));
    }),
    { seed: 1, numRuns: 2000 },
  );
});
