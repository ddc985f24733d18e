import { readFileSync } from 'node:fs';
import { LosslessNumber } from 'lossless-json';
import { parseDocument, type ScalarTag, stringify, visit } from 'yaml';
import { z } from 'zod';
import { shop } from '../datasets/shop.js';
import { wholesale } from '../datasets/wholesale.js';
import { storesShape } from '../fixture.js';
import { faults } from './faults.js';

/** A number, or a query that plain Postgres answers with one. */
const bound = z.union([z.number(), z.string()]);

/** Upper bounds, which hold with the default settings. */
const reads = z.strictObject({
  /** The records that an expert's program would read. pgspan may read twice as many, plus 100. */
  expert: bound.optional(),
  records: bound.optional(),
  /** The records from one store. */
  dynamodb: bound.optional(),
  opensearch: bound.optional(),
  requests: bound.optional(),
  /** The keys asked for by GetItem and BatchGetItem. */
  keys: bound.optional(),
  /** The requests of each operation. */
  operations: z.record(z.string(), z.number()).optional(),
  /** Text that some request must hold. */
  sends: z.string().optional(),
  /** Text that no request may hold. */
  without: z.string().optional(),
});

const statementCase = z.strictObject({
  name: z.string(),
  /** Statements that run first, on the same connection. */
  setup: z.array(z.string()).optional(),
  sql: z.string(),
  params: z.array(z.string().nullable()).optional(),
  /** What plain Postgres runs, if not `sql`. */
  reference: z.string().optional(),
  /** As `psql -At` prints them, with NULL spelled out. */
  rows: z.array(z.coerce.string()).optional(),
  /** The SQLSTATE that the statement must fail with, or its class, or several of these between bars. */
  error: z.string().optional(),
  /** The SQLSTATE of a refusal that is as acceptable as the right answer. */
  orError: z.string().optional(),
  /** What the error must name. */
  mentions: z.array(z.string()).optional(),
  /** For a statement whose answer is pgspan's own, such as EXPLAIN: what it must hold under default settings. */
  shows: z.array(z.string()).optional(),
  fault: z.keyof(z.object(faults)).optional(),
  reads: reads.optional(),
});

const declaredTable = z.looseObject({
  source: z.string().optional(),
  columns: z
    .record(
      z.string(),
      z.union([z.string(), z.looseObject({ path: z.string().optional(), format: z.string().optional() })]),
    )
    .optional(),
});
const schemaSettings = z.looseObject({ tables: z.record(z.string(), declaredTable).optional() }).optional();

const suite = z.strictObject({
  ...storesShape,
  shop: z
    .strictObject({ customers: z.number(), orders: z.number(), ordersWithLines: z.number().optional() })
    .optional(),
  wholesale: z.strictObject({ orders: z.number() }).optional(),
  config: z
    .strictObject({
      dynamodb: schemaSettings,
      opensearch: schemaSettings,
      views: z.record(z.string(), z.string()).optional(),
    })
    .optional(),
  /** The rows of a `schema.table` in plain Postgres, where they do not simply follow from the stored records. */
  copies: z.record(z.string(), z.array(z.record(z.string(), z.unknown()))).optional(),
  /** The page and batch sizes of the run with small ones. */
  tiny: z.strictObject({ page: z.number(), batch: z.number() }).optional(),
  cases: z.array(statementCase),
});

export type Reads = z.infer<typeof reads>;
export type Case = z.infer<typeof statementCase>;
export type Suite = z.infer<typeof suite>;

const padding: ScalarTag = { tag: '!kilobytes', resolve: (count) => 'x'.repeat(Number(count) * 1024) };

export function readSuite(file: string | URL): Suite {
  return parseSuite(readFileSync(file, 'utf8'));
}

export function parseSuite(text: string): Suite {
  const document = parseDocument(text, { customTags: [padding] });
  if (document.errors[0]) throw document.errors[0];
  visit(document, {
    Scalar(_, node) {
      const changedByParsing = typeof node.value === 'number' && String(node.value) !== node.source;
      if (changedByParsing) node.value = new LosslessNumber(String(node.source));
    },
  });
  return suite.parse(document.toJS());
}

/** Adds the records of the suite's generated data set, if it names one. */
export function withDataset(given: Suite): Suite {
  const dataset = (given.shop && shop(given.shop)) ?? (given.wholesale && wholesale(given.wholesale));
  return {
    ...given,
    dynamodb: { ...dataset?.dynamodb, ...given.dynamodb },
    opensearch: { ...dataset?.opensearch, ...given.opensearch },
  };
}

const exactNumber: ScalarTag = {
  tag: 'tag:yaml.org,2002:float',
  default: true,
  identify: (value) => value instanceof LosslessNumber,
  resolve: (text) => new LosslessNumber(text),
  stringify: ({ value }) => String(value),
};

/** The text of a case file that `parseSuite` reads back. */
export function printSuite({ cases, ...data }: Suite): string {
  const options = { aliasDuplicateObjects: false, customTags: [exactNumber, 'set' as const, 'binary' as const] };
  const flow = { ...options, collectionStyle: 'flow', defaultStringType: 'QUOTE_DOUBLE', lineWidth: 120 } as const;
  const parts = Object.entries(data).map(
    ([key, value]) => `${key}:\n${stringify(value, flow).replace(/^(?=.)/gm, '  ')}`,
  );
  return parts.join('') + stringify({ cases }, { lineWidth: 0 });
}
