import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Row, Value } from '../../../catalog/table.js';
import { converterFor } from '../../../catalog/values/convert.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { jsonText } from '../../../catalog/values/json.js';
import { recordDecoder } from '../../../catalog/values/marked.js';
import { Misfit, storableText } from '../../../catalog/values/misfit.js';
import { ExactNumber, type Stored } from '../../../catalog/values/stored.js';
import type { Parts } from './entity.js';
import { attributeFrom, attributeOf, type Item, textOf, valueAt } from './item.js';
import { columnOf, partOf, type TableModel } from './table.js';

export type RowDecoder = (item: Item, parts: Parts) => Row;

const needsNoEscape = /^[ !#-[\]-\ud7ff]*$/;

type ColumnDecoder = (item: Item, parts: Parts) => Value | null;

/** A value that does not fit its column is marked if `marks` is set, and is otherwise an error that names the item. */
export function rowDecoder(model: TableModel, names: readonly string[], marks = false): RowDecoder {
  const { schema, name: table } = model;
  const columns = names.map((name) => columnOf(model, name));
  return recordDecoder(
    columns.map((column) => columnDecoder(model, column)),
    (item, at) => ({ schema, table, key: describeKey(model, item), column: columns[at] as PlacedColumn }),
    marks,
  );
}

function columnDecoder(model: TableModel, column: PlacedColumn): ColumnDecoder {
  const { path, type, array } = column;
  if (path.length === 0) return (item, parts) => extraOf(model, item, parts);

  const convert = converterFor(column);
  const general = (value: AttributeValue | undefined): Value | null => (value ? convert(storedOf(value)) : null);
  const part = partOf(model, column);
  if (part !== undefined) {
    const partType = model.entity?.parts.get(part) ?? 'S';
    return (_, parts) => {
      const text = parts.get(part);
      return text === undefined ? null : general(attributeFrom(text, partType));
    };
  }
  // Nearly all values are strings and numbers in columns of their own type.
  if (type === 'text' && !array) {
    return (item) => {
      const value = valueAt(item, path);
      return value?.S === undefined ? general(value) : storableText(value.S);
    };
  }
  if (type === 'numeric' && !array) {
    return (item) => {
      const value = valueAt(item, path);
      return textOf(value, 'N') ?? general(value);
    };
  }
  if (type === 'jsonb' && !array) {
    return (item) => {
      const value = valueAt(item, path);
      return value && !value.NULL ? jsonOf(value) : null;
    };
  }
  if (type === 'vector') return (item) => vectorOf(valueAt(item, path), column, general);
  return (item) => general(valueAt(item, path));
}

/** Passes the stored spellings on, since Postgres rounds them itself. */
function vectorOf(
  value: AttributeValue | undefined,
  { dimensions }: PlacedColumn,
  general: (value: AttributeValue | undefined) => Value | null,
): Value | null {
  if (value?.NS ?? value?.SS) throw new Misfit('a set, whose elements have no order', 'jsonb');
  // Without an exponent, so few characters are within the range of a real.
  const texts = value?.L?.map(({ N }) => (N !== undefined && N.length <= 38 && !/e/i.test(N) ? N : undefined)) ?? [];
  const isPlain = texts.length > 0 && texts.length === (dimensions ?? texts.length) && !texts.includes(undefined);
  return isPlain ? `[${texts.join()}]` : general(value);
}

function extraOf(model: TableModel, item: Item, parts: Parts): Value | null {
  const names = extraNames(model, item, parts);
  return names.length === 0 ? null : objectJson(item, names);
}

/** The attributes that the item shows in `_extra`. */
export function extraNames(model: TableModel, item: Item, parts: Parts): string[] {
  const isShown = (name: string): boolean => {
    const partType = model.entity?.parts.get(name);
    if (partType === undefined) return model.attributesWithColumns.has(name);
    return parts.has(name) && parts.get(name) === textOf(item[name], partType);
  };
  return Object.keys(item).filter((name) => !isShown(name));
}

/** `jsonText(storedOf(value))`, without building the document first, which would take most of the time. */
function jsonOf(value: AttributeValue): string {
  if (value.S !== undefined) return quoted(value.S);
  if (value.N !== undefined) return canonicalDecimal(value.N) ?? value.N;
  if (value.M) return objectJson(value.M, Object.keys(value.M));
  return value.L ? `[${value.L.map(jsonOf).join()}]` : jsonText(storedOf(value));
}

function objectJson(item: Item, names: readonly string[]): string {
  let members = '';
  for (const name of names) members += `${members && ','}${quoted(name)}:${jsonOf(item[name] as AttributeValue)}`;
  return `{${members}}`;
}

function quoted(text: string): string {
  return needsNoEscape.test(text) ? `"${text}"` : jsonText(text);
}

export function storedOf(value: AttributeValue): Stored {
  if (value.S !== undefined) return value.S;
  if (value.N !== undefined) return numberOf(value.N);
  if (value.M) return Object.fromEntries(Object.entries(value.M).map(([name, member]) => [name, storedOf(member)]));
  if (value.L) return value.L.map(storedOf);
  return value.BOOL ?? value.B ?? value.SS ?? value.BS ?? value.NS?.map(numberOf) ?? null;
}

function numberOf(text: string): ExactNumber {
  return new ExactNumber(canonicalDecimal(text) ?? text);
}

export function describeKey(model: TableModel, item: Item): string {
  return model.layout.primary.keys
    .map(({ name, type }) => {
      const text = textOf(attributeOf(item, name), type);
      return `${name} = ${type === 'S' ? JSON.stringify(text) : text}`;
    })
    .join(', ');
}
