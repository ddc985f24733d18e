import { LosslessNumber } from 'lossless-json';

// Data and statements draw on the same few values, so that conditions hold and keys meet.

const commonTexts = ['a', 'ab', 'abcde', 'b', '1'];
const awkwardTexts = ['A', 'abc', 'a b', 'B', '', '2', 'é', 'É', '😀😀', '%', 'a_', '*', '\\', "o'"];

export const texts = [...commonTexts, ...commonTexts, ...commonTexts, ...awkwardTexts];
export const smallIntegers = [-1, 0, 1, 2, 3, 5];
export const largeIntegers = ['9007199254740992', '9007199254740993'].map((digits) => new LosslessNumber(digits));
export const fractions = [0.1, 0.5, 1.5, 2.25, -0.5];

/** Around the edges of a second, a day, a month and a year, and before 1970. */
export const instants = [
  '1969-12-31T23:59:59.000Z',
  '2030-12-31T23:59:59.999Z',
  '2031-01-01T00:00:00.000Z',
  '2031-01-01T00:00:00.500Z',
  '2031-01-01T12:00:00.000Z',
  '2031-03-30T01:30:00.000Z',
];
