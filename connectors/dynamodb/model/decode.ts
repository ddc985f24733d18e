// Items as rows: the type that attribute values give a column, and their conversion to it.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Widenings } from '../../../catalog/retyping.js';
import type { Row, ScalarType, Value } from '../../../catalog/table.js';
import { converterFor } from '../../../catalog/values/convert.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { jsonText } from '../../../catalog/values/json.js';
import { type MisfitReport, recordDecoder } from '../../../catalog/values/marked.js';
import { Misfit, storableText } from '../../../catalog/values/misfit.js';
import { ExactNumber, type Stored } from '../../../catalog/values/stored.js';
import { type Parts, partsOf } from './entity.js';
import { attributeFrom, type Item, textOf, typeOf, valueAt } from './item.js';
import { keyValue } from './layout.js';
import { columnOf, type DynamoModel, partOf } from './table.js';

type RowDecoder = (item: Item, parts: Parts) => Row;
type ColumnDecoder = (item: Item, parts: Parts) => Value | null;

export const scalarTypeOf: Readonly<Record<string, ScalarType>> = {
  S: 'text',
  N: 'numeric',
  B: 'bytea',
  BOOL: 'boolean',
  SS: 'text',
  NS: 'numeric',
  BS: 'bytea',
};

const needsNoEscape = /^[ !#-[\]-\ud7ff]*$/;

export interface MisfitHandling {
  /** Whether a value that does not fit its column is marked. Otherwise it is an error that names the item. */
  readonly marksMisfits?: boolean | undefined;
  /** Told of each misfit that would have given its column a wider type, had it been in the sample. */
  readonly widenings?: Widenings;
}

export function rowDecoder(model: DynamoModel, names: readonly string[], handling: MisfitHandling = {}): RowDecoder {
  const columns = names.map((name) => columnOf(model, name));
  const report = (item: Item, at: number): MisfitReport => {
    const column = columns[at] as PlacedColumn;
    const isInferred = column.path.length > 0 && column.type !== 'vector' && partOf(model, column) === undefined;
    const value = isInferred ? valueAt(item, column.path) : undefined;
    const wider = value && handling.widenings?.note(column, inferType([value]));
    return { schema: model.schema, table: model.name, key: describeKey(model, item), column, wider };
  };
  const decoders = columns.map((column) => columnDecoder(model, column));
  return recordDecoder(decoders, report, handling.marksMisfits ?? false);
}

/** The narrowest column type that all the values, none of them NULL, convert to. */
export function inferType(values: readonly AttributeValue[]): { type: ScalarType; array: boolean } {
  // `[]` and `[NULL]` are NULL in a scalar column, and so say nothing against the type of the other values.
  const telling = values.filter(({ L }) => !L || L.length > 1 || L.some(({ NULL }) => !NULL));
  const kinds = [...new Set((telling.length > 0 ? telling : values).map(typeOf))];
  const types = new Set(kinds.map((kind) => scalarTypeOf[kind]));
  if (types.has(undefined) || (types.has('bytea') && types.size > 1)) return { type: 'jsonb', array: false };
  const [type = 'text'] = types.size === 1 ? types : [];
  return { type, array: kinds.some((kind) => ['SS', 'NS', 'BS'].includes(kind)) };
}

function columnDecoder(model: DynamoModel, column: PlacedColumn): ColumnDecoder {
  const { path, type, array } = column;
  if (path.length === 0) {
    return (item, parts) => {
      const names = extraNames(model, item, parts);
      return names.length === 0 ? null : objectJson(item, names);
    };
  }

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
  if (type === 'vector') return (item) => plainVector(valueAt(item, path), column) ?? general(valueAt(item, path));
  return (item) => general(valueAt(item, path));
}

/** A vector's numbers go to Postgres as they are stored, since it rounds them itself. Undefined if they need checking. */
function plainVector(value: AttributeValue | undefined, { dimensions }: PlacedColumn): Value | undefined {
  if (value?.NS ?? value?.SS) throw new Misfit('a set, whose elements have no order', 'jsonb');
  // Without an exponent, so few characters are within the range of a real.
  const texts = value?.L?.map(({ N }) => (N !== undefined && N.length <= 38 && !/e/i.test(N) ? N : undefined)) ?? [];
  const isPlain = texts.length > 0 && texts.length === (dimensions ?? texts.length) && !texts.includes(undefined);
  return isPlain ? `[${texts.join()}]` : undefined;
}

/** The attributes that the item shows in `_extra`. */
export function extraNames(model: DynamoModel, item: Item, parts = partsOf(model.entity, item)): string[] {
  const isShown = (name: string): boolean => {
    const partType = model.entity?.parts.get(name);
    if (partType === undefined) return model.attributesWithColumns.has(name);
    return !!parts?.has(name) && parts.get(name) === textOf(item[name], partType);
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

export function describeKey(model: DynamoModel, item: Item): string {
  return model.layout.primary.keys
    .map((key) => `${key.name} = ${key.type === 'S' ? JSON.stringify(keyValue(item, key)) : keyValue(item, key)}`)
    .join(', ');
}
