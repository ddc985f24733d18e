import { type AttributeValue, BatchWriteItemCommand, CreateTableCommand } from '@aws-sdk/client-dynamodb';
import { afterAll, afterEach, beforeAll } from 'vitest';
import type { Connector } from '../../../catalog/connector.js';
import type { ColumnDeclaration, SchemaDeclaration, TableDeclaration } from '../../../catalog/declarations.js';
import type { Comparison, Field, Predicate } from '../../../catalog/predicate.js';
import type { LookupRequest, ReadContext, ScanRequest, Usage } from '../../../catalog/read.js';
import type { Source } from '../../../catalog/source.js';
import type { Row, ScalarType } from '../../../catalog/table.js';
import { createDynamoConnector, type DynamoConnection } from '../../../connectors/dynamodb/index.js';
import { credentials, type Dynalite, region, startDynalite } from '../../../sandbox/dynamodb/dynalite.js';
import { type Relay, startRelay } from '../../../sandbox/relay.js';
import { refusal } from './stand-ins.js';

type Plain = Record<string, string | number | boolean | null | undefined | AttributeValue>;

/** Keys are written `name:type`. */
export interface Shape {
  key: string[];
  global?: Record<string, string[]>;
  local?: Record<string, string[]>;
  /** The indexes that hold only keys. */
  keysOnly?: string[];
}

export class Store {
  dynalite!: Dynalite;
  relay!: Relay;
  readonly #connectors: Connector[] = [];

  constructor(start: () => Promise<Dynalite> = startDynalite) {
    beforeAll(async () => {
      this.dynalite = await start();
      this.relay = await startRelay(this.dynalite.endpoint);
    });
    afterEach(() => {
      this.relay.intercept = undefined;
    });
    afterAll(async () => {
      await Promise.all(this.#connectors.map((connector) => connector.close()));
      await this.relay.close();
      await this.dynalite.close();
    });
  }

  async create(TableName: string, shape: Shape, items: Plain[]) {
    const keys = new Set([shape.key, ...Object.values({ ...shape.global, ...shape.local })].flat());
    const schema = (names: string[]) =>
      names.map((key, at) => ({
        AttributeName: key.slice(0, -2),
        KeyType: at ? ('RANGE' as const) : ('HASH' as const),
      }));
    const indexes = (given?: Record<string, string[]>) =>
      given &&
      Object.entries(given).map(([IndexName, names]) => ({
        IndexName,
        KeySchema: schema(names),
        Projection: { ProjectionType: shape.keysOnly?.includes(IndexName) ? ('KEYS_ONLY' as const) : ('ALL' as const) },
      }));
    await this.dynalite.client.send(
      new CreateTableCommand({
        TableName,
        BillingMode: 'PAY_PER_REQUEST',
        KeySchema: schema(shape.key),
        AttributeDefinitions: [...keys].map((key) => ({
          AttributeName: key.slice(0, -2),
          AttributeType: key.at(-1) as 'S',
        })),
        GlobalSecondaryIndexes: indexes(shape.global),
        LocalSecondaryIndexes: indexes(shape.local),
      }),
    );
    await new Promise((resolve) => setTimeout(resolve, 5));
    await this.put(TableName, items);
  }

  async put(table: string, items: Plain[]) {
    for (let start = 0; start < items.length; start += 25) {
      const writes = items.slice(start, start + 25).map((item) => ({ PutRequest: { Item: marshal(item) } }));
      await this.dynalite.client.send(new BatchWriteItemCommand({ RequestItems: { [table]: writes } }));
    }
  }

  connect(schema: Partial<SchemaDeclaration> = {}, connection: DynamoConnection = {}) {
    const declaration = { name: 'dynamodb', include: ['*'], exclude: [], tables: [], sampleSize: 200, ...schema };
    const connector = createDynamoConnector(declaration, {
      endpoint: this.relay.url,
      region,
      credentials,
      ...connection,
    });
    this.#connectors.push(connector);
    return connector;
  }

  async open(name: string, table: Partial<TableDeclaration> = {}, schema: Partial<SchemaDeclaration> = {}) {
    const tables = [declare(name, table), ...(schema.tables ?? [])];
    const { sources, unreadable } = await this.connect({ include: [], ...schema, tables }).discover(signal);
    if (unreadable[0]) throw unreadable[0].error;
    this.relay.reset();
    return sources.find((source) => source.table.name === name) as Source;
  }

  /** Answers these operations with an error, as AWS would. */
  refuse(type: string, applies: (operation: string, body: string) => boolean) {
    this.relay.intercept = ({ operation, body }) => (applies(operation, body) ? refusal(type) : undefined);
  }
}

export const signal = new AbortController().signal;

function marshal(item: Plain) {
  const entries = Object.entries(item).flatMap(([name, value]): [string, AttributeValue][] => {
    if (value === undefined) return [];
    if (value === null) return [[name, { NULL: true }]];
    if (typeof value === 'object') return [[name, value]];
    if (typeof value === 'boolean') return [[name, { BOOL: value }]];
    return [[name, typeof value === 'string' ? { S: value } : { N: String(value) }]];
  });
  return Object.fromEntries(entries);
}

export function declare(name: string, table: Partial<TableDeclaration> = {}): TableDeclaration {
  return { name, source: name, columns: [], flatten: false, keys: {}, ...table };
}

export function column(name: string, type: ScalarType, more: Partial<ColumnDeclaration> = {}): ColumnDeclaration {
  return { name, type, array: false, path: [name], ...more };
}

export const text = (name: string, ...path: string[]): Field => ({ column: name, path, type: 'text' });
export const numeric = (name: string, ...path: string[]): Field => ({ column: name, path, type: 'numeric' });
export const instant = (name: string): Field => ({ column: name, path: [], type: 'timestamptz' });
export const is = (field: Field, ...values: string[]): Predicate => ({ kind: 'in', field, values, negated: false });
export const like = (field: Field, pattern: string): Predicate => ({ kind: 'like', field, pattern, negated: false });
export const isNotNull = (field: Field): Predicate => ({ kind: 'null', field, negated: true });
export const or = (...operands: Predicate[]): Predicate => ({ kind: 'or', operands });
export const compare = (field: Field, operator: Comparison, value: string): Predicate => ({
  kind: 'compare',
  field,
  operator,
  value,
});
export const descending = (name: string) => [{ column: name, descending: true, nullsFirst: true }];

export function request(columns: string[], filter: Predicate[] = [], more: Partial<ScanRequest> = {}): ScanRequest {
  return { columns, filter, identify: false, order: [], ...more };
}

/** Collects what a read delivers and what it reports. */
export function recorder(settings: Partial<ReadContext> = {}) {
  const rows: Row[] = [];
  const ids: string[] = [];
  const usage: Usage[] = [];
  const context: ReadContext = {
    signal,
    consistentRead: false,
    pageSize: undefined,
    turn: (send) => send(),
    meter: (used) => usage.push(used),
    ...settings,
  };
  return {
    rows,
    ids,
    usage,
    context,
    sink(page: { rows: readonly Row[]; ids?: readonly string[] }) {
      rows.push(...page.rows);
      ids.push(...(page.ids ?? []));
    },
    get lines() {
      return rows.map((row) => row.map(String).join('|')).sort();
    },
    get records() {
      return usage.reduce((sum, { records }) => sum + records, 0);
    },
    get operations() {
      return usage.map(({ operation }) => operation);
    },
  };
}

export async function read(source: Source, wanted: ScanRequest, settings: Partial<ReadContext> = {}, rows = Infinity) {
  const result = recorder(settings);
  const plan = source.planScan(wanted, result.context.consistentRead);
  const more = await source.read(plan, result.context, result.sink).advance(rows);
  return Object.assign(result, { more, plan });
}

export async function lookUp(
  source: Source,
  wanted: LookupRequest,
  fetches: string[][][],
  settings: Partial<ReadContext> = {},
) {
  const result = recorder(settings);
  const plan = source.lookups.plan(wanted, fetches.flat().length, result.context.consistentRead);
  const lookup = source.lookups.open(plan, result.context, result.sink);
  await Promise.all(fetches.map((keys) => lookup.fetch(keys)));
  return Object.assign(result, { plan });
}

export async function count(source: Source, filter: Predicate[], settings: Partial<ReadContext> = {}) {
  const result = recorder(settings);
  const plan = source.aggregates.plan(
    { filter, groups: [], measures: [{ kind: 'rows' }] },
    result.context.consistentRead,
  );
  const exact = plan && (await source.aggregates.read(plan, result.context, result.sink));
  return exact ? Number(result.rows[0]?.[0]) : undefined;
}

export const times = <T>(length: number, make: (n: number) => T) => Array.from({ length }, (_, n) => make(n));
