import { z } from 'zod';
import {
  type ColumnDeclaration,
  type SchemaDeclaration,
  type TableDeclaration,
  timeFormats,
} from '../../catalog/declarations.js';
import { onErrorChoices, type ScalarType, scalarTypes } from '../../catalog/table.js';
import { flag, integer, named, retrySeconds, section, text } from './shapes.js';

/** The keys that an entry under `schemas` has whichever store is behind it, and the declarations that they make. */

const plainTypes = scalarTypes.filter((type) => type !== 'vector');
const expectedType = `expected one of ${plainTypes.join(', ')}, with [] after it for an array, or vector or vector(n)`;
const expectedPath = 'expected a path such as a.b[0].c, or a list of its steps';

/** pgvector's limit. */
const mostDimensions = 16_000;

const columnType = z
  .union(
    [
      z.enum([...plainTypes.flatMap((type) => [type, `${type}[]`]), 'vector']),
      z.string().regex(/^vector\([1-9]\d*\)$/, expectedType),
    ],
    expectedType,
  )
  .refine((type) => (dimensionsOf(type) ?? 0) <= mostDimensions, `a vector has at most ${mostDimensions} dimensions`);

function dimensionsOf(type: string): number | undefined {
  const [digits] = /\d+/.exec(type) ?? [];
  return digits === undefined ? undefined : Number(digits);
}

const path = z.union(
  [
    z.string().regex(/^[^.[\]]+(\.[^.[\]]+|\[\d+\])*$/, expectedPath),
    z.array(z.union([z.string(), z.int().min(0)])).min(1),
  ],
  expectedPath,
);

const column = z.union(
  [
    columnType,
    section({
      type: columnType.optional(),
      // YAML reads a bare null as no value.
      on_error: z
        .literal([...onErrorChoices, null], `expected one of ${onErrorChoices.join(', ')}`)
        .optional()
        .describe('What stands in for a value that does not fit.'),
      path: path.optional().describe("Where the value is in a record. Defaults to the column's name."),
      format: z.enum(timeFormats).optional().describe('How a timestamptz or date is stored.'),
    })
      .refine(({ type, on_error, path }) => type !== undefined || (on_error !== undefined && path === undefined), {
        path: ['type'],
        error: expectedType,
      })
      .refine(({ type = '', format }) => format === undefined || /^(timestamptz|date)/.test(type), {
        path: ['format'],
        error: 'only a timestamptz or date column has a format',
      }),
  ],
  expectedType,
);

export const tableShape = {
  source: text.optional().describe("The store's table, index, alias or index pattern. Defaults to the table's name."),
  flatten: flag.default(false).describe('Gives the members of objects columns of their own.'),
  columns: named(column).optional().describe('Added to the discovered columns, replacing those of the same name.'),
};

export const schemaShape = {
  include: z.array(text).default(['*']).describe('Names or * patterns of the tables to show.'),
  exclude: z.array(text).default([]).describe('Names or * patterns of the tables to hide.'),
  sample_size: integer(1, 1_000_000).default(200).describe('How many records of each table discovery reads.'),
  retry_seconds: retrySeconds,
};

type ColumnSettings = z.output<typeof column>;

interface TableSettings extends z.output<z.ZodObject<typeof tableShape>> {
  readonly keys?: ReadonlyMap<string, string>;
}

export interface SchemaSettings extends z.output<z.ZodObject<typeof schemaShape>> {
  readonly store: string;
  readonly tables?: ReadonlyMap<string, TableSettings>;
}

export function declareSchema(name: string, settings: SchemaSettings): SchemaDeclaration {
  return {
    name,
    include: settings.include,
    exclude: settings.exclude,
    sampleSize: settings.sample_size,
    tables: [...(settings.tables ?? [])].map(([name, table]) => ({
      name,
      source: table.source ?? name,
      flatten: table.flatten,
      columns: [...(table.columns ?? [])].flatMap(([name, column]) => declareColumn(name, column) ?? []),
      ...onErrorOf(table.columns),
      keys: Object.fromEntries(table.keys ?? []),
    })),
  };
}

function onErrorOf(columns: ReadonlyMap<string, ColumnSettings> = new Map()): Pick<TableDeclaration, 'onError'> {
  const chosen = [...columns].flatMap(([name, column]) =>
    typeof column === 'string' || column.on_error === undefined ? [] : [[name, column.on_error ?? 'null'] as const],
  );
  return chosen.length > 0 ? { onError: new Map(chosen) } : {};
}

/** Undefined for a discovered column that only chooses its `on_error`. */
function declareColumn(name: string, settings: ColumnSettings): ColumnDeclaration | undefined {
  const { type, path = [name], format } = typeof settings === 'string' ? { type: settings } : settings;
  if (type === undefined) return undefined;
  return {
    name,
    type: type.replace(/[[(].*/, '') as ScalarType,
    array: type.endsWith('[]'),
    dimensions: dimensionsOf(type),
    path: typeof path === 'string' ? splitPath(path) : path,
    format,
  };
}

function splitPath(path: string): (string | number)[] {
  return [...path.matchAll(/\[(\d+)\]|[^.[]+/g)].map(([member, position]) => (position ? Number(position) : member));
}
