// jsonb values as attributes. JSON has neither sets nor binary, so what was stored before says where those belong.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { parseExactly } from '../../../catalog/values/exact-json.js';
import { jsonText } from '../../../catalog/values/json.js';
import { isList, isObject, type Stored, spellingOf } from '../../../catalog/values/stored.js';
import { Unfit } from '../../../catalog/write-errors.js';
import { storedOf } from '../model/decode.js';
import { attributeOf, elementsOf, isStorable, textOf } from '../model/item.js';

const maxDepth = 32;

export function parseDocument(json: string): Stored {
  return parseExactly(json) as Stored;
}

export function documentAttribute(value: Stored, old: AttributeValue | undefined, depth = 1): AttributeValue {
  if (depth > maxDepth) throw new Unfit(`DynamoDB nests values at most ${maxDepth} deep`, 'Store it as text.');
  if (value === null) return { NULL: true };
  if (typeof value === 'boolean') return { BOOL: value };
  if (typeof value === 'string') return (old?.B && binaryOf(value)) || { S: value };
  if (isList(value)) return arrayAttribute(value, old, depth);
  if (!isObject(value)) return numberAttribute(spellingOf(value) as string);

  const members = Object.entries(value).map(([name, member]) => {
    if (name === '') throw new Unfit('DynamoDB has no attributes with an empty name', 'Rename the member.');
    return [name, documentAttribute(member, old?.M && attributeOf(old.M, name), depth + 1)];
  });
  return { M: Object.fromEntries(members) };
}

function arrayAttribute(values: readonly Stored[], old: AttributeValue | undefined, depth: number): AttributeValue {
  const before = elementsOf(old) ?? [];
  // An element that has only moved stays as it is.
  const unchanged = new Map<string, AttributeValue[]>();
  for (const element of before.toReversed()) {
    const text = spell(storedOf(element));
    const equals = unchanged.get(text) ?? [];
    equals.push(element);
    unchanged.set(text, equals);
  }
  const elements = values.map(
    (value, at) =>
      (before.length > 0 ? unchanged.get(spell(value))?.pop() : undefined) ??
      documentAttribute(value, old?.L ? before[at] : before[0], depth + 1),
  );
  return (isSet(old) && setOf(elements)) || { L: elements };
}

export function numberAttribute(text: string): AttributeValue {
  const N = canonicalDecimal(text);
  if (N !== undefined && isStorable(N, 'N')) return { N };
  throw new Unfit(
    `DynamoDB cannot hold the number ${text.replace(/(?<=^.{60}).+/, '…')}`,
    'Its numbers are finite, have up to 38 digits, and lie between 1e-130 and 1e126. Round the value.',
  );
}

function binaryOf(base64: string): AttributeValue | undefined {
  const B = Buffer.from(base64, 'base64');
  return B.toString('base64') === base64 ? { B } : undefined;
}

export function isSet(value: AttributeValue | undefined): boolean {
  return Boolean(value?.SS ?? value?.NS ?? value?.BS);
}

/** Undefined unless there are some, all different, and all strings, all numbers or all binary. */
export function setOf(elements: readonly AttributeValue[]): AttributeValue | undefined {
  const type = (['S', 'N', 'B'] as const).find((each) => elements[0]?.[each] !== undefined);
  if (!type) return undefined;
  const texts = new Set(elements.map((element) => textOf(element, type)));
  if (texts.has(undefined) || texts.size < elements.length) return undefined;
  return { [`${type}S`]: elements.map((element) => element[type]) } as object as AttributeValue;
}

/** The same text for all documents that are equal as jsonb. */
export function spell(value: Stored): string {
  if (isList(value)) return `[${value.map(spell).join()}]`;
  if (isObject(value)) {
    const names = Object.keys(value).sort();
    return `{${names.map((name) => `${JSON.stringify(name)}:${spell(value[name] ?? null)}`).join()}}`;
  }
  const text = jsonText(value, String);
  return canonicalDecimal(text) ?? text;
}
