// Items in DynamoDB's own JSON, which keeps every type and digit, and escapes what Postgres's text cannot hold.
import type { Item } from './item.js';

export function itemJson(item: Item): string {
  return JSON.stringify(item, spellBinary);
}

export function parseItemJson(text: string): Item {
  return JSON.parse(text, reviveBinary);
}

/** A Buffer has been through its `toJSON` by the time that it comes as `value`. */
function spellBinary(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const original = this[name];
  return original instanceof Uint8Array ? Buffer.from(original).toString('base64') : value;
}

function reviveBinary(name: string, value: unknown): unknown {
  if (name === 'B' && typeof value === 'string') return Buffer.from(value, 'base64');
  return name === 'BS' && Array.isArray(value) ? value.map((element) => reviveBinary('B', element)) : value;
}
