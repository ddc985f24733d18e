import Big from 'big.js';

const alreadyCanonical = /^(?:0|-?[1-9]\d*|-?(?:0|[1-9]\d*)\.\d*[1-9])$/;
// The exponent is bounded so that no stored text can ask for a string of gigabytes.
const decimal = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,4})?$/i;

/** The one spelling of a number: no exponent, no plus sign, no spare zeros. Undefined if the text is not a number. */
export function canonicalDecimal(text: string): string | undefined {
  if (alreadyCanonical.test(text)) return text;
  return decimal.test(text) ? new Big(text.replace(/^\+/, '')).toFixed() : undefined;
}
