import { z } from 'zod';
import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Caller } from '../../catalog/functions.js';
import type { Predicate } from '../../catalog/predicate.js';
import type { Nearness } from '../../catalog/read.js';
import { badArgument, vectorIn } from '../../catalog/search.js';
import type { Source } from '../../catalog/source.js';
import type { Column, Table } from '../../catalog/table.js';
import { scalarConverter } from '../../catalog/values/convert.js';
import { canEvaluate } from '../../catalog/values/evaluate.js';
import { ExactNumber, isList, isObject, type Stored, type StoredObject } from '../../catalog/values/stored.js';
import { requireWholeGrant } from './arguments.js';

/** A sub-query that ranks the items of another table by their distance from a vector. */
export interface NearestQuery extends Nearness {
  readonly source: Source;
  /** The column that holds the id of an item's document. */
  readonly id: string;
  readonly where: readonly Predicate[];
  /** Takes no more than so many items, whether or not they pass the shared filter. */
  readonly k: number | undefined;
}

const example =
  'Write it like {"nearest": {"table": "dynamodb.products", "column": "embedding", "vector": [0.1, 0.2]}}. It may also have "distance", "id", "where" and "k".';

const real = z.preprocess(
  (value) => (value instanceof ExactNumber ? Number(value.text) : value),
  z.number().refine((value) => Number.isFinite(Math.fround(value)), 'Too large for a vector'),
);
const vector = z.preprocess((value) => (typeof value === 'string' && vectorIn(value)) || value, z.array(real).min(1));
const shape = z.strictObject({
  table: z.string(),
  column: z.string(),
  vector,
  distance: z.enum(['cosine', 'l2', 'inner_product']).optional(),
  id: z.string().optional(),
  where: z.custom<StoredObject>((value) => isObject(value as Stored), 'Expected an object').optional(),
  k: z.int().min(1).optional(),
});

function sourceNamed(qualified: string, caller: Caller): Source {
  const [schema = '', ...name] = qualified.split('.');
  const source = caller.source({ schema, name: name.join('.') });
  if (source) return source;
  throw new SqlError(SqlState.undefinedTable, `there is no store table ${JSON.stringify(qualified)}`, {
    hint: 'Write it as schema.table, without quotes and in its own case.',
  });
}

function columnNamed(wanted: string, { schema, name, columns }: Table): Column {
  const column = columns.find((each) => each.name === wanted);
  if (column) return column;
  throw new SqlError(SqlState.undefinedColumn, `${schema}.${name} has no column ${JSON.stringify(wanted)}`, {
    hint: 'Write it without quotes and in its own case.',
  });
}

function equality({ name, type, array }: Column, wanted: Stored): Predicate {
  const convert = scalarConverter(type);
  const values = (isList(wanted) ? wanted : [wanted]).map((value) => (value === null ? undefined : convert(value)));
  if (!array && values.every((value) => value !== undefined)) {
    const predicate: Predicate = { kind: 'in', field: { column: name, path: [], type }, values, negated: false };
    if (canEvaluate(predicate)) return predicate;
  }
  throw badArgument(
    `"where" cannot compare the ${type}${array ? '[]' : ''} column "${name}" with that value`,
    'Give a scalar column one value of its type, or a list of them.',
  );
}

export function nearestQuery(body: Stored, caller: Caller): NearestQuery {
  const { data, error } = shape.safeParse(body);
  if (!data) {
    const [{ path = [], message = '' } = {}] = error.issues;
    throw badArgument(`${['nearest', ...path].join('.')}: ${message}`, example);
  }
  const source = sourceNamed(data.table, caller);
  requireWholeGrant(source, caller);
  const { table } = source;

  const { name: column, type, dimensions = data.vector.length } = columnNamed(data.column, table);
  if (type !== 'vector') {
    throw badArgument(
      `the column "${column}" is ${type}, not a vector`,
      'Give it a vector index, or declare it as vector(n).',
    );
  }
  if (data.vector.length !== dimensions) {
    const message = `the vector has ${data.vector.length} dimensions, and the column "${column}" has ${dimensions}`;
    throw badArgument(message, 'Make it with the model that filled the column.');
  }

  const indexed = source.vectors?.distances(column) ?? [];
  const distance =
    data.distance === 'inner_product'
      ? 'inner product'
      : (data.distance ?? (indexed.length === 1 ? indexed[0] : undefined));
  if (!distance) {
    throw badArgument(
      `no one vector index says how to measure "${column}"`,
      'Add "distance": "cosine", "l2" or "inner_product".',
    );
  }
  if (distance === 'cosine' && data.vector.every((value) => value === 0)) {
    throw badArgument('a vector of zeros has no cosine distance', 'Leave out the sub-query where there is no vector.');
  }

  const id = data.id ?? (table.primaryKey.length === 1 ? table.primaryKey[0] : undefined);
  if (id === undefined || !isIdColumn(columnNamed(id, table))) {
    throw badArgument(
      `it is not clear which document an item of ${data.table} stands for`,
      'Give "id": the text, number or uuid column that holds the _id of its document.',
    );
  }
  const where = Object.entries(data.where ?? {}).map(([name, value]) => equality(columnNamed(name, table), value));
  return { source, column, vector: data.vector, distance, id, where, k: data.k };
}

function isIdColumn({ type, array }: Column): boolean {
  return !array && ['text', 'uuid', 'numeric', 'smallint', 'integer', 'bigint'].includes(type);
}
