import { expect, test } from 'vitest';
import { isLong } from './parser-pool.js';

const numbers = Array(20_000).fill(1);

test('a long string is parsed at once, and a long list is not', () => {
  expect(isLong(`SELECT '[${numbers}]'::vector`)).toBe(false);
  expect(isLong(`SELECT ${numbers}`)).toBe(true);
});

test.each(["-- don't\n", "/* don't */", `1 AS "don't",`])('%j does not hide the list after it', (start) => {
  expect(isLong(`SELECT ${start} ${numbers}, 'end'`)).toBe(true);
});
