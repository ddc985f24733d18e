import { storableText } from './misfit.js';
import { ExactNumber, isList, type Stored } from './stored.js';

/** JSON with every number in its stored spelling, and bytes in base64. Each string and name passes through `check`. */
export function jsonText(value: Stored, check: (text: string) => string = storableText): string {
  if (typeof value === 'string') return JSON.stringify(check(value));
  if (typeof value !== 'object' || value === null) return String(value);
  if (value instanceof ExactNumber) return value.text;
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString('base64')}"`;
  if (isList(value)) return `[${value.map((element) => jsonText(element, check)).join(',')}]`;

  let members = '';
  for (const name of Object.keys(value)) {
    members += `,${JSON.stringify(check(name))}:${jsonText(value[name] ?? null, check)}`;
  }
  return `{${members.slice(1)}}`;
}
