/** A number in its stored spelling, for those that a double would round or spell differently. */
export class ExactNumber {
  constructor(readonly text: string) {}
}

/** A value as a store holds it: JSON, with exact numbers and with bytes. Sets are arrays. */
export type Stored = null | boolean | number | string | ExactNumber | Uint8Array | readonly Stored[] | StoredObject;

export interface StoredObject {
  readonly [member: string]: Stored;
}

export function isList(value: Stored | undefined): value is readonly Stored[] {
  return Array.isArray(value);
}

export function isObject(value: Stored | undefined): value is StoredObject {
  return (
    typeof value === 'object' &&
    value !== null &&
    !(isList(value) || value instanceof ExactNumber || value instanceof Uint8Array)
  );
}

/** An object's own member, so that a name such as `constructor` finds nothing inherited. */
export function memberOf(object: StoredObject, name: string): Stored | undefined {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

/** The spelling of a number, or a string as it is. */
export function spellingOf(value: Stored): string | undefined {
  if (typeof value === 'string') return value;
  if (typeof value === 'number') return String(value);
  return value instanceof ExactNumber ? value.text : undefined;
}
