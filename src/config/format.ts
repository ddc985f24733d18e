import { z } from 'zod';
import { timeFormats } from '../../catalog/declarations.js';
import { scalarTypes } from '../../catalog/table.js';
import { defaultLimits } from '../../protocol/limits.js';
import { flag, httpUrl, integer, mayBeEmpty, named, port, section, text } from './shapes.js';

const identifier = z.string().refine((name) => name !== '' && Buffer.byteLength(name) <= 63 && !name.includes('\0'), {
  error: 'a name must have 1 to 63 bytes and no NUL',
});

const schemaName = identifier.refine((name) => !/^(pgspan|pg_|public$|information_schema$)/i.test(name), {
  error: 'a schema may not be named pgspan*, pg_*, public or information_schema',
});

const expectedType = `expected one of ${scalarTypes.join(', ')}, with [] after it for an array`;
const expectedPath = 'expected a path such as a.b[0].c, or a list of its steps';

const columnType = z.enum(
  scalarTypes.flatMap((type) => [type, `${type}[]`]),
  expectedType,
);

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
      type: columnType,
      path: path.optional().describe("Where the value is in a record. Defaults to the column's name."),
      format: z.enum(timeFormats).optional().describe('How a timestamptz or date is stored.'),
    }).refine(({ type, format }) => format === undefined || /^(timestamptz|date)/.test(type), {
      path: ['format'],
      error: 'only a timestamptz or date column has a format',
    }),
  ],
  expectedType,
);

const tableShape = {
  source: text.optional().describe("The store's table, index, alias or index pattern. Defaults to the table's name."),
  flatten: flag.default(false).describe('Gives the members of objects columns of their own.'),
  columns: named(column).optional().describe('Added to the discovered columns, replacing those of the same name.'),
};

const schemaShape = {
  include: z.array(text).default(['*']).describe('Names or * patterns of the tables to show.'),
  exclude: z.array(text).default([]).describe('Names or * patterns of the tables to hide.'),
  sample_size: integer(1, 1_000_000).default(200).describe('How many records of each table discovery reads.'),
};

export const dynamoSchema = section({
  store: z.literal('dynamodb'),
  region: text.optional(),
  endpoint: httpUrl
    .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'a DynamoDB endpoint takes no user name or password')
    .optional(),
  profile: text.optional().describe('A profile of the shared AWS files.'),
  ...schemaShape,
  tables: named(
    mayBeEmpty(
      section({
        ...tableShape,
        keys: named(text).optional().describe('Key attribute to pattern, such as "USER#{userId}".'),
      }),
    ),
  ).optional(),
});

export const openSearchSchema = section({
  store: z.literal('opensearch'),
  url: httpUrl,
  username: text.optional(),
  password: text.optional(),
  ...schemaShape,
  tables: named(mayBeEmpty(section(tableShape))).optional(),
});

const server = section({
  host: text.default('127.0.0.1'),
  port: port.default(5432),
  password: text.optional().describe('PGSPAN_PASSWORD overrides it. Without either, one is generated.'),
  allow_plaintext: flag.default(false).describe('Allows a host beyond loopback, though traffic is not encrypted.'),
  max_connections: integer(1, 100_000).default(defaultLimits.connections),
  workers: integer(1, 256).default(8).describe('The most Postgres workers that run at once.'),
});

const columnListPattern = /^\s*([^.()]+)\.([^()]+)\(([^()]+)\)\s*$/;

const columnList = z
  .string()
  .regex(columnListPattern, 'expected schema.table(column), with commas between several columns')
  .transform((written) => {
    const [, schema = '', table = '', columns = ''] = columnListPattern.exec(written) ?? [];
    return { schema, table: table.trim(), columns: columns.split(',').map((column) => column.trim()) };
  });

/** pgspan.yaml, version 1. */
export const fileFormat = section({
  version: z.literal([1, '1'], 'expected "version: 1", the only format that this pgspan reads'),
  server: mayBeEmpty(server).prefault({}),
  refresh_seconds: integer(0, 604_800).default(300).describe('How often to look for new tables; 0 for never.'),
  schemas: named(
    z.discriminatedUnion(
      'store',
      [dynamoSchema, openSearchSchema],
      'expected "store: dynamodb" or "store: opensearch"',
    ),
    schemaName,
  ).optional(),
  views: named(text, identifier).optional().describe('View name to SELECT statement.'),
  relations: z
    .array(section({ from: columnList, to: columnList }))
    .optional()
    .describe('Shown as foreign keys, so that tools find the joins.'),
});

export type FileSettings = z.output<typeof fileFormat>;
export type SchemaSettings = z.output<typeof dynamoSchema | typeof openSearchSchema>;
export type ColumnSettings = z.output<typeof column>;
