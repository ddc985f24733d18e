import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseExactly } from '../../catalog/values/exact-json.js';
import { jsonText } from '../../catalog/values/json.js';
import type { Stored } from '../../catalog/values/stored.js';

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
