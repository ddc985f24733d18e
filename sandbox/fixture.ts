import { z } from 'zod';

/** JSON, where a number may be a LosslessNumber, and for DynamoDB also a Set or bytes. */
const storedRecord = z.custom<Record<string, unknown>>((value) => typeof value === 'object' && value !== null);
const anyObject = z.record(z.string(), z.unknown());

/** The partition key, then the sort key if there is one. */
const key = z.record(z.string(), z.enum(['S', 'N', 'B']));

/** The attributes that an index holds besides the keys. All of them unless given. */
const projection = z.array(z.string()).optional();

const vectorIndex = z.strictObject({
  attribute: z.string(),
  dimensions: z.number(),
  /** COSINE unless given. */
  distance: z.enum(['COSINE', 'EUCLIDEAN', 'DOT_PRODUCT']).optional(),
  /** The attribute that every search must give, and those that it may. */
  hash: key.optional(),
  filters: key.optional(),
  projection,
});

const dynamoTable = z.strictObject({
  key,
  indexes: z.record(z.string(), z.strictObject({ key, local: z.boolean().optional(), projection })).optional(),
  vectorIndexes: z.record(z.string(), vectorIndex).optional(),
  items: z.array(storedRecord),
});

const searchIndex = z.strictObject({
  /** A field's mapping, or just its type. */
  fields: z.record(z.string(), z.union([z.string(), anyObject])),
  /** What stands beside `properties`. */
  mappings: anyObject.optional(),
  settings: anyObject.optional(),
  /** Each may give its `_id` and `_routing`. */
  documents: z.array(storedRecord),
  /** Mapped only once `documents` are indexed. */
  later: z.strictObject({ fields: z.record(z.string(), anyObject), documents: z.array(storedRecord) }).optional(),
});

const searchAlias = z.strictObject({ indexes: z.array(searchIndex), filter: anyObject.optional() });

export const storesShape = {
  dynamodb: z.record(z.string(), dynamoTable).optional(),
  opensearch: z.record(z.string(), z.union([searchIndex, searchAlias])).optional(),
};

export type StoredRecord = z.infer<typeof storedRecord>;
export type DynamoTable = z.infer<typeof dynamoTable>;
export type SearchIndex = z.infer<typeof searchIndex>;
export type SearchTable = SearchIndex | z.infer<typeof searchAlias>;

/** What the two stores hold. */
export type Fixture = z.infer<z.ZodObject<typeof storesShape>>;

export function indexesOf(table: SearchTable): readonly SearchIndex[] {
  return 'indexes' in table ? table.indexes : [table];
}

/** In the order of indexing. A document that gives no `_id` gets its position, from 1. */
export function documentsOf({ documents, later }: SearchIndex): StoredRecord[] {
  return [...documents, ...(later?.documents ?? [])].map((document, at) => ({ _id: String(at + 1), ...document }));
}

export function chunks<T>(values: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(values.length / size) }, (_, at) => values.slice(at * size, (at + 1) * size));
}
