import type { Value } from '../table.js';

export function arrayLiteral(elements: readonly (Value | null)[]): Value {
  return `{${elements.map((element) => (element === null ? 'NULL' : `"${element.replace(/["\\]/g, '\\$&')}"`)).join(',')}}`;
}

/** The elements other than NULL of a literal that `arrayLiteral` wrote. */
export function arrayElements(literal: Value): Value[] {
  return Array.from(literal.matchAll(/"([^"\\]*(?:\\.[^"\\]*)*)"/gs), ([, quoted = '']) =>
    quoted.replace(/\\(.)/gs, '$1'),
  );
}
