// A column's contents as an attribute, of the type that the item, or else the table, has there.

import { isUtf8 } from 'node:buffer';
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Value } from '../../../catalog/table.js';
import { equalityKey } from '../../../catalog/values/compare.js';
import { scalarConverter } from '../../../catalog/values/convert.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { parseExactly } from '../../../catalog/values/exact-json.js';
import { jsonText } from '../../../catalog/values/json.js';
import { isList, isObject, type Stored, spellingOf } from '../../../catalog/values/stored.js';
import { Unfit } from '../../../catalog/write-errors.js';
import type { Contents } from '../../../catalog/writing.js';
import { storedOf } from '../model/decode.js';
import { attributeFrom, attributeOf, elementsOf, isStorable, textOf } from '../model/item.js';
import { spellLike } from '../model/spelling.js';

const maxDepth = 32;

/** `like` is a value whose stored type to keep, as far as the contents allow. */
export function encode(
  column: PlacedColumn,
  contents: NonNullable<Contents>,
  like: AttributeValue | undefined,
): AttributeValue {
  if (column.type === 'vector') return { L: (contents as Value).slice(1, -1).split(',').map(numberAttribute) };
  const likeElements = elementsOf(like);
  if (typeof contents === 'string') {
    if (column.type === 'jsonb' || !likeElements) return encodeValue(column, contents, like);
    const elements = [encodeValue(column, contents, likeElements[0])];
    return (isSet(like) && setOf(elements)) || { L: elements };
  }

  const elements = contents.map(
    (element, at): AttributeValue =>
      element === null
        ? { NULL: true }
        : encodeValue(column, element, likeElements?.[like?.L ? at : 0] ?? likeElements?.[0]),
  );
  // A discovered array column stands for sets, since lists make a jsonb column.
  if (like?.L || (column.declared && !isSet(like))) return { L: elements };
  const areTexts = column.type === 'text' && !contents.includes(null);
  const set = setOf(elements) ?? (areTexts && setOf(contents.map((S) => ({ S: S as Value }))));
  if (set) return set;
  throw new Unfit(
    'it is stored as a set, which cannot be empty, or hold NULL or the same value twice',
    'Write distinct values, or NULL for none.',
  );
}

/** Throws unless the attribute reads back as the value. */
function encodeValue(column: PlacedColumn, given: Value, like: AttributeValue | undefined): AttributeValue {
  const { type, format } = column;
  // DynamoDB has one zero, and Postgres holds -0 equal to it.
  const value = equalityKey(type, given);
  if (type === 'text') return textAttribute(value, like);
  if (type === 'jsonb') {
    const attribute = documentAttribute(parseExactly(value) as Stored, like, column.path.length);
    if (!attribute.NULL) return attribute;
    throw new Unfit("JSON's null would read back as SQL's NULL", 'Write NULL.');
  }
  const attribute = scalarAttribute(column, value, like);
  const expected = type === 'bytea' ? value : scalarConverter(type)(value);
  const stored = storedOf(attribute);
  if (expected !== undefined && stored !== null && scalarConverter(type, format)(stored) === expected) return attribute;
  throw new Unfit(`the ${type} ${value} would not read back as it is`, 'Write another value, or NULL.');
}

export function textAttribute(text: Value, like: AttributeValue | undefined): AttributeValue {
  if (like?.N !== undefined && canonicalDecimal(text) === text && isStorable(text, 'N')) return { N: text };
  if (like?.BOOL !== undefined && (text === 'true' || text === 'false')) return attributeFrom(text, 'BOOL');
  return { S: text };
}

function scalarAttribute(column: PlacedColumn, value: Value, like: AttributeValue | undefined): AttributeValue {
  const { type, format = 'iso' } = column;
  const asString = like?.S !== undefined;
  if (type === 'boolean') return attributeFrom(value, asString ? 'S' : 'BOOL');
  if (type === 'bytea') {
    const bytes = Buffer.from(value.slice(2), 'hex');
    return asString && isUtf8(bytes) ? { S: bytes.toString() } : { B: bytes };
  }
  const text = spellLike(column, value, like?.S ?? '');
  if (text === undefined) {
    throw new Unfit(`${value} is not in the years 1 to 9999`, 'Write a time within them, or NULL.');
  }
  const isIso = (type === 'timestamptz' || type === 'date') && format === 'iso';
  return asString || isIso || type === 'uuid' ? { S: text } : numberAttribute(text);
}

/** JSON has neither sets nor binary, so the value that was stored before says where those belong. */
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
    const text = canonicalJson(storedOf(element));
    const equals = unchanged.get(text) ?? [];
    equals.push(element);
    unchanged.set(text, equals);
  }
  const elements = values.map(
    (value, at) =>
      (before.length > 0 ? unchanged.get(canonicalJson(value))?.pop() : undefined) ??
      documentAttribute(value, old?.L ? before[at] : before[0], depth + 1),
  );
  return (isSet(old) && setOf(elements)) || { L: elements };
}

function numberAttribute(text: string): AttributeValue {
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

function isSet(value: AttributeValue | undefined): boolean {
  return Boolean(value?.SS ?? value?.NS ?? value?.BS);
}

/** The elements as a set. Undefined unless there are some, all different, and all strings, all numbers or all binary. */
function setOf(elements: readonly AttributeValue[]): AttributeValue | undefined {
  const type = (['S', 'N', 'B'] as const).find((each) => elements[0]?.[each] !== undefined);
  if (!type) return undefined;
  const texts = new Set(elements.map((element) => textOf(element, type)));
  if (texts.has(undefined) || texts.size < elements.length) return undefined;
  return { [`${type}S`]: elements.map((element) => element[type]) } as object as AttributeValue;
}

/** The same text for all documents that are equal as jsonb. */
export function canonicalJson(value: Stored): string {
  if (isList(value)) return `[${value.map(canonicalJson).join()}]`;
  if (isObject(value)) {
    const names = Object.keys(value).sort();
    return `{${names.map((name) => `${JSON.stringify(name)}:${canonicalJson(value[name] ?? null)}`).join()}}`;
  }
  const text = jsonText(value, String);
  return canonicalDecimal(text) ?? text;
}
