import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { Path } from '../../../catalog/columns.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';

export type Item = Record<string, AttributeValue>;

export type KeyType = 'S' | 'N' | 'B';

/** The scalar types. Their values are handled as text: numbers canonical, binary as `\x` and hex, `true` and `false`. */
export type StoredType = KeyType | 'BOOL';

/** An attribute may be called `constructor`, so what an object inherits must not count. */
export function attributeOf(item: Item, name: string): AttributeValue | undefined {
  return Object.hasOwn(item, name) ? item[name] : undefined;
}

export function valueAt(item: Item, path: Path): AttributeValue | undefined {
  let value = attributeOf(item, String(path[0]));
  for (let depth = 1; value !== undefined && depth < path.length; depth++) {
    const step = path[depth] as string | number;
    value = typeof step === 'number' ? value.L?.[step] : value.M && attributeOf(value.M, step);
  }
  return value;
}

export function typeOf(value: AttributeValue): string {
  return Object.keys(value)[0] as string;
}

/** The text of a value of the given type; undefined for any other. */
export function textOf(value: AttributeValue | undefined, type: StoredType): string | undefined {
  switch (type) {
    case 'S':
      return value?.S;
    case 'N':
      return value?.N === undefined ? undefined : canonicalDecimal(value.N);
    case 'B':
      return value?.B && `\\x${Buffer.from(value.B).toString('hex')}`;
    case 'BOOL':
      return value?.BOOL?.toString();
  }
}

export function attributeFrom(text: string, type: StoredType): AttributeValue {
  switch (type) {
    case 'S':
      return { S: text };
    case 'N':
      return { N: text };
    case 'B':
      return { B: Buffer.from(text.slice(2), 'hex') };
    case 'BOOL':
      return { BOOL: text === 'true' };
  }
}

/** Whether DynamoDB accepts the value in a request. It keeps 38 digits, from 1e-130 to below 1e126. */
export function isStorable(text: string, type: StoredType): boolean {
  if (type === 'S') return text.isWellFormed();
  if (type !== 'N' || text.length <= 38) return true;
  const [whole = '', fraction = ''] = text.replace('-', '').split('.');
  const digits = whole + fraction;
  const first = digits.search(/[1-9]/);
  const exponent = whole.length - first - 1;
  return exponent >= -130 && exponent < 126 && !/[1-9]/.test(digits.slice(first + 38));
}

/** Those of a list or a set. */
export function elementsOf(value: AttributeValue | undefined): AttributeValue[] | undefined {
  return value?.L ?? value?.SS?.map((S) => ({ S })) ?? value?.NS?.map((N) => ({ N })) ?? value?.BS?.map((B) => ({ B }));
}
