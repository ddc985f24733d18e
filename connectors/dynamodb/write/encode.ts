// A column's contents as an attribute, of the type that the item, or else the table, has there.
import { isUtf8 } from 'node:buffer';
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Value } from '../../../catalog/table.js';
import { equalityKey } from '../../../catalog/values/compare.js';
import { scalarConverter } from '../../../catalog/values/convert.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { Unfit } from '../../../catalog/write-errors.js';
import type { Contents } from '../../../catalog/writing.js';
import { storedOf } from '../model/decode.js';
import { attributeFrom, elementsOf, isStorable } from '../model/item.js';
import { spellLike } from '../model/spelling.js';
import { documentAttribute, isSet, numberAttribute, parseDocument, setOf } from './document.js';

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
  // Discovery only makes an array column of sets.
  if (like?.L || (column.declared && !isSet(like))) return { L: elements };
  const set = setOf(elements) ?? (column.type === 'text' && !contents.includes(null) && stringSet(contents as Value[]));
  if (set) return set;
  throw new Unfit(
    'it is stored as a set, which cannot be empty, or hold NULL or the same value twice',
    'Write distinct values, or NULL for none.',
  );
}

function stringSet(texts: readonly Value[]): AttributeValue | undefined {
  return setOf(texts.map((S) => ({ S })));
}

/** Throws unless the attribute reads back as the value. */
function encodeValue(column: PlacedColumn, given: Value, like: AttributeValue | undefined): AttributeValue {
  const { type, format } = column;
  // DynamoDB has one zero, and Postgres holds -0 equal to it.
  const value = equalityKey(type, given);
  if (type === 'text') return textAttribute(value, like);
  if (type === 'jsonb') {
    const attribute = documentAttribute(parseDocument(value), like, column.path.length);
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
