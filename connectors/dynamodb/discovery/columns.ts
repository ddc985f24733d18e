// The columns that a sample suggests.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { FoundColumn } from '../../../catalog/columns.js';
import type { ColumnDeclaration } from '../../../catalog/declarations.js';
import { orError, SqlError } from '../../../catalog/errors.js';
import type { ScalarType } from '../../../catalog/table.js';
import { timestampFromEpoch, timestampFromIso } from '../../../catalog/values/time.js';
import { inferType, scalarTypeOf, storedOf } from '../model/decode.js';
import { type Entity, partsOf, patternedKeys } from '../model/entity.js';
import { type Item, valueAt } from '../model/item.js';
import { allKeys, hasKey, type TableLayout, type VectorIndex } from '../model/layout.js';
import type { OpenTable } from '../read/rows.js';

const hasOffset = /\d:\d\d.*(?:Z|[+-]\d\d:?\d\d)$/i;

/** An entity's parts, the table's keys, and then the other attributes by name. */
export function inferColumns(layout: TableLayout, entity: Entity | undefined, sample: readonly Item[]): FoundColumn[] {
  const items = sample.filter((item) => partsOf(entity, item));
  const sampled = new Map(columnsOf(items).map((column) => [column.name, column]));
  const patterned = new Set(patternedKeys(entity).map(({ key }) => key.name));
  // A sparse index's keys may be missing from the sample. Those of other entities are left out.
  const indexKeys = [...allKeys(layout).values()]
    .filter(({ name }) => !hasKey(layout.primary, name) && !sampled.has(name) && (!entity || patterned.has(name)))
    .map(({ name, type }) => keyColumn(name, type));

  const vectors = layout.vectors
    .filter(({ attribute }) => !entity || items.length === 0 || sampled.has(attribute))
    .map(vectorColumn);

  const columns = new Map<string, FoundColumn>();
  for (const each of [
    ...Array.from(entity?.parts ?? [], ([name, type]) => keyColumn(name, type, 'Part of a key')),
    ...layout.primary.keys.map(({ name, type, role }) => keyColumn(name, type, `The ${role} key`)),
    ...[...vectors, ...sampled.values(), ...indexKeys].sort(byName),
  ]) {
    if (!columns.has(each.name)) columns.set(each.name, each);
  }
  return [...columns.values()];
}

function keyColumn(name: string, type: string, comment?: string): FoundColumn {
  return { name, type: scalarTypeOf[type] as ScalarType, array: false, comment };
}

function vectorColumn({ attribute: name, dimensions }: VectorIndex): FoundColumn {
  return { name, type: 'vector', array: false, dimensions, definition: `vector(${dimensions})` };
}

function byName(a: FoundColumn, b: FoundColumn): number {
  return a.name === b.name ? 0 : a.name < b.name ? -1 : 1;
}

function columnsOf(items: readonly Item[]): FoundColumn[] {
  const valuesByName = new Map<string, AttributeValue[]>();
  for (const [name, value] of items.flatMap((item) => Object.entries(item))) {
    const values = valuesByName.get(name) ?? [];
    valuesByName.set(name, values);
    if (!value.NULL) values.push(value);
  }
  return Array.from(valuesByName, ([name, values]): FoundColumn => {
    const members = columnsOf(values.flatMap(({ M }) => (M ? [M] : [])));
    return { name, ...inferType(values), sample: () => values.map(storedOf), members };
  }).sort(byName);
}

/** Columns that look like instants: ISO strings with a time and an offset, and the time-to-live attribute. */
export async function proposeTimestamps(
  { model, client }: OpenTable,
  signal: AbortSignal,
): Promise<ColumnDeclaration[]> {
  const { entity, layout, sample } = model;
  // Only `pgspan init` asks for the time to live, since AWS allows few such requests a second. It can do without.
  const output = await orError(client.send('DescribeTimeToLive', { TableName: layout.name }, signal));
  const timeToLive = output instanceof SqlError ? undefined : output.TimeToLiveDescription?.AttributeName;
  const items = sample.items.filter((item) => partsOf(entity, item));
  const keys = allKeys(layout);
  const found = [...model.columns.values()].filter(
    ({ declared, array, path }) => !declared && !array && path.length > 0,
  );

  const proposals = found.flatMap(({ name, path }): ColumnDeclaration[] => {
    const attribute = path.length === 1 ? String(path[0]) : undefined;
    // As a timestamptz a key is found by a range of days, and no longer read in order.
    if (attribute !== undefined && (keys.has(attribute) || entity?.parts.has(attribute))) return [];
    const values = items.flatMap((item) => valueAt(item, path) ?? []).filter((value) => !value.NULL);
    const proposal = { name, type: 'timestamptz', array: false, path } as const;
    if (attribute !== undefined && attribute === timeToLive) {
      const fits = values.every(({ N }) => N && timestampFromEpoch(N, 'epoch_seconds'));
      return fits ? [{ ...proposal, format: 'epoch_seconds' }] : [];
    }
    const fits = values.length > 0 && values.every(({ S }) => S && timestampFromIso(S) && hasOffset.test(S));
    return fits ? [{ ...proposal, format: 'iso' }] : [];
  });
  if (timeToLive === undefined || model.attributesWithColumns.has(timeToLive)) return proposals;
  return [
    ...proposals,
    { name: timeToLive, type: 'timestamptz', array: false, path: [timeToLive], format: 'epoch_seconds' },
  ];
}
