import { randomUUID } from 'node:crypto';
import { ExactNumber } from './stored.js';

// Numbers that `String(Number(text))` gives back unchanged: at most 15 digits, no exponent, no spare zero.
const plainNumber = String.raw`(?:0|-?(?![\d.]{16}|0\.0{6})(?:[1-9]\d*|\d+\.\d*[1-9]))(?![\d.eE])`;
// The repetitions are bounded because the regular expression engine keeps a stack entry for each.
const plainRun = new RegExp(String.raw`(?:[^"\d-]+|"[^"\\]*"|${plainNumber}){1,2000}`, 'y');
const stringRun = /(?:[^"\\]+|\\.){0,2000}/y;
const anyNumber = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?/y;

/** The member that wraps an exact number during parsing. It is random, so that no document has it. */
const marker = randomUUID();

/**
 * JSON.parse, but with an `ExactNumber` for each number that a double would round or spell differently. Parsers written
 * in JavaScript take several times as long, so such numbers are marked in the text and the built-in parser does the rest.
 */
export function parseExactly(text: string): unknown {
  let marked = '';
  let copied = 0;
  let at = 0;
  const skip = (pattern: RegExp): boolean => {
    pattern.lastIndex = at;
    if (!pattern.test(text) || pattern.lastIndex === at) return false;
    at = pattern.lastIndex;
    return true;
  };

  while (at < text.length) {
    if (skip(plainRun)) continue;
    const start = at;
    if (skip(anyNumber)) {
      const number = text.slice(start, at);
      if (String(Number(number)) === number) continue;
      marked += `${text.slice(copied, start)}{"${marker}":"${number}"}`;
      copied = at;
    } else {
      at++;
      while (skip(stringRun));
      at++;
    }
  }
  return copied === 0 ? JSON.parse(text) : revive(JSON.parse(marked + text.slice(copied)));
}

function revive(container: Record<string, unknown>): unknown {
  const number = container[marker];
  if (typeof number === 'string') return new ExactNumber(number);
  for (const name of Object.keys(container)) {
    const member = container[name];
    if (typeof member !== 'object' || member === null) continue;
    const revived = revive(member as Record<string, unknown>);
    if (revived !== member) container[name] = revived;
  }
  return container;
}
