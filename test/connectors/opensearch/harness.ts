import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll } from 'vitest';
import type { Connector } from '../../../catalog/connector.js';
import type { SchemaDeclaration, TableDeclaration } from '../../../catalog/declarations.js';
import type { Comparison, Field, Predicate } from '../../../catalog/predicate.js';
import type { AggregateRequest, ReadContext, ScanRequest, Usage } from '../../../catalog/read.js';
import type { Source } from '../../../catalog/source.js';
import type { Row, ScalarType } from '../../../catalog/table.js';
import { createOpenSearchConnector } from '../../../connectors/opensearch/index.js';
import type { Connection } from '../../../connectors/opensearch/transport/cluster.js';
import { openSearchUrl } from '../../support/opensearch.js';

/** JSON text keeps spellings such as 1.50 that an object cannot. */
export type Document = string | Record<string, unknown>;

export const never = new AbortController().signal;

export async function call(method: string, path: string, body?: unknown) {
  const response = await fetch(`${openSearchUrl()}/${path}`, {
    method,
    headers: { 'content-type': 'application/json' },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok || answer.errors) throw new Error(`${method} ${path}: ${JSON.stringify(answer).slice(0, 2000)}`);
  return answer;
}

/** Ids count from `firstId`, unless a document has `_id`; `_routing` is taken out too. */
export async function load(index: string, documents: readonly Document[], firstId = 1) {
  if (documents.length === 0) return;
  const lines = documents.map((document, at) => {
    const { _id = String(firstId + at), _routing: routing, ...source } = typeof document === 'string' ? {} : document;
    const text = typeof document === 'string' ? document : JSON.stringify(source);
    return `${JSON.stringify({ create: { _id, routing } })}\n${text}\n`;
  });
  await call('POST', `${index}/_bulk?refresh=true`, lines.join(''));
}

/** Gives one test file index names and connectors of its own, and clears them away. */
export function useCluster() {
  const prefix = `connector-${randomUUID().slice(0, 8)}-`;
  const connectors: Connector[] = [];
  let count = 0;
  beforeAll(() => call('GET', ''));
  afterAll(async () => {
    await Promise.all(connectors.map((connector) => connector.close()));
    await call('DELETE', `${prefix}*`);
  });

  const newName = () => `${prefix}${++count}x`;

  async function create(mappings: object, documents: readonly Document[] = [], settings = {}, name = newName()) {
    await call('PUT', name, { mappings, settings: { number_of_replicas: 0, ...settings } });
    await load(name, documents);
    return name;
  }

  function connect(schema: Partial<SchemaDeclaration>, url = openSearchUrl(), connection: Partial<Connection> = {}) {
    const declaration = { name: 'opensearch', include: [], exclude: [], tables: [], sampleSize: 200, ...schema };
    const connector = createOpenSearchConnector(declaration, { url, ...connection });
    connectors.push(connector);
    return connector;
  }

  async function open(name: string, { url, connection, sampleSize = 200, ...table }: OpenOptions = {}) {
    const tables = [{ name, source: name, columns: [], flatten: false, keys: {}, ...table }];
    const { sources, unreadable } = await connect({ tables, sampleSize }, url, connection).discover(never);
    if (!sources[0]) throw unreadable[0]?.error;
    return sources[0];
  }

  async function table(properties: object, documents: readonly Document[], options: OpenOptions = {}) {
    return open(await create({ properties }, documents), options);
  }

  return { prefix, newName, create, connect, open, table };
}

interface OpenOptions extends Partial<TableDeclaration> {
  url?: string;
  connection?: Partial<Connection>;
  sampleSize?: number;
}

export function metered(overrides: Partial<ReadContext> = {}) {
  const usage: Usage[] = [];
  const context = {
    signal: never,
    consistentRead: false,
    pageSize: undefined,
    turn: <T>(send: () => Promise<T>) => send(),
    meter: usage.push.bind(usage),
    ...overrides,
  };
  return {
    context,
    usage,
    records: () => usage.reduce((sum, { records }) => sum + records, 0),
    /** Without the check of the index, which goes alongside every read. */
    operations: () =>
      usage.map(({ operation }) => operation).filter((operation) => !/^(?:Get|Check) index$/.test(operation)),
  };
}

export function requestFor(request: Partial<ScanRequest>): ScanRequest {
  return { columns: ['_id'], filter: [], identify: false, order: [], ...request };
}

export function startReading(source: Source, request: Partial<ScanRequest>, overrides: Partial<ReadContext> = {}) {
  const meter = metered(overrides);
  const rows: Row[] = [];
  const ids: string[] = [];
  const plan = source.planScan(requestFor(request), meter.context.consistentRead);
  const reader = source.read(plan, meter.context, (page) => {
    rows.push(...page.rows);
    ids.push(...(page.ids ?? []));
  });
  return { ...meter, reader, rows, ids };
}

export async function readAll(source: Source, request: Partial<ScanRequest>, overrides: Partial<ReadContext> = {}) {
  const reading = startReading(source, request, overrides);
  await reading.reader.advance(Infinity);
  return reading;
}

/** The column's values in the order of the documents' ids. */
export async function valuesOf(source: Source, column: string) {
  const { rows } = await readAll(source, { columns: ['_id', column] });
  return rows.sort((left, right) => Number(left[0]) - Number(right[0])).map((row) => row[1]);
}

export async function idsWhere(source: Source, ...filter: Predicate[]) {
  return (await readAll(source, { filter })).rows.map(([id]) => id).sort();
}

export async function lookUp(
  source: Source,
  keyFields: Field[],
  batches: string[][][],
  request: Partial<ScanRequest> = {},
  overrides: Partial<ReadContext> = {},
) {
  const meter = metered(overrides);
  const rows: Row[] = [];
  const plan = source.lookups.plan({ ...requestFor(request), keyFields }, 1, meter.context.consistentRead);
  const lookup = source.lookups.open(plan, meter.context, (page) => rows.push(...page.rows));
  await Promise.all(batches.map((keys) => lookup.fetch(keys)));
  await lookup.close();
  return { ...meter, rows, ids: rows.map(([id]) => id).sort() };
}

/** `rows` is undefined if the aggregate declined. */
export async function aggregate(
  source: Source,
  partial: Partial<AggregateRequest>,
  overrides: Partial<ReadContext> = {},
) {
  const request = { filter: [], groups: [], measures: [{ kind: 'rows' } as const], ...partial };
  const meter = metered(overrides);
  const rows: Row[] = [];
  const plan = source.aggregates.plan(request, meter.context.consistentRead);
  const exact = plan && (await source.aggregates.read(plan, meter.context, (page) => rows.push(...page.rows)));
  return { ...meter, rows: exact ? rows : undefined };
}

export function typesOf(source: Source) {
  return Object.fromEntries(source.table.columns.map(({ name, type, array }) => [name, array ? `${type}[]` : type]));
}

export function field(column: string, type: ScalarType = 'text', path: string[] = []): Field {
  return { column, type, path };
}

export const oneOf = (field: Field, ...values: string[]): Predicate => ({ kind: 'in', field, values, negated: false });
export const noneOf = (field: Field, ...values: string[]): Predicate => ({ kind: 'in', field, values, negated: true });
export const isNull = (field: Field, negated = false): Predicate => ({ kind: 'null', field, negated });
export const like = (field: Field, pattern: string, negated = false): Predicate => ({
  kind: 'like',
  field,
  pattern,
  negated,
});
export const compare = (field: Field, operator: Comparison, value: string): Predicate => ({
  kind: 'compare',
  field,
  operator,
  value,
});
export const ascending = (column: string) => ({ column, descending: false, nullsFirst: false });
export const descending = (column: string) => ({ column, descending: true, nullsFirst: true });
