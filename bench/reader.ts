import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import type { Client } from '@opensearch-project/opensearch';
import pLimit from 'p-limit';
import { chunks, type Fixture, indexesOf } from '../sandbox/fixture.js';
import type { TextRow } from '../sandbox/reference/result.js';
import type { TableShape } from '../sandbox/reference/shapes.js';
import type { Access, Condition, Item, ReadOptions, Scalar } from './access.js';
import { dynamoAccess } from './dynamodb-access.js';
import { searchAccess } from './opensearch-access.js';

export interface Clients {
  readonly dynamodb: DynamoDBClient;
  readonly opensearch: Client;
  readonly prefix: string;
}

/** The tables and columns that a statement names. No benchmark statement selects `*`. */
export function namedBy(sql: string, tables: readonly TableShape[]): TableShape[] {
  const words = new Set([...(sql.match(/\w+/g) ?? []), '_id']);
  return tables
    .filter(({ name }) => words.has(name))
    .map((table) => ({
      ...table,
      columns: table.columns.filter(({ name }) => words.has(name)),
      primaryKey: table.primaryKey.every((name) => words.has(name)) ? table.primaryKey : [],
    }));
}

/** What a baseline reads with. It keeps every record, so that the statement can be checked on just those. */
export class Reader {
  /** Set where a store worked out the answer itself. */
  answer: TextRow[] | undefined;
  private readonly pages = new Map<string, Item[][]>();
  /** As many requests as the AWS SDK keeps sockets. */
  private readonly limit = pLimit(50);

  constructor(
    private readonly clients: Clients,
    private readonly fixture: Fixture,
    readonly tables: readonly TableShape[],
  ) {}

  /** Scans DynamoDB in four segments unless told otherwise. */
  async read(table: string, options: ReadOptions = {}): Promise<Item[]> {
    const pages: Item[][] = [];
    const onPage = (items: Item[]): void => {
      pages.push(this.keep(table, items));
      options.onPage?.(items);
    };
    await this.access(table).read({ segments: options.limit ? 1 : 4, ...options, onPage });
    return pages.flat();
  }

  /** Reads the records whose `column` holds what that of a row of `from` does: distinct keys, concurrently. */
  async lookUp(
    table: string,
    column: string,
    from: readonly Item[],
    where: readonly Condition[] = [],
  ): Promise<Item[]> {
    const access = this.access(table);
    const keys = [...new Set(from.map((item) => item[column] as Scalar))];
    const batches = chunks(keys, access.batchSize(column));
    const pages = await Promise.all(batches.map((batch) => this.limit(() => access.fetch(column, batch, where))));
    return this.keep(table, pages.flat());
  }

  async countBy(table: string, field: string): Promise<void> {
    const { body } = await this.clients.opensearch.transport.request({
      method: 'POST',
      path: `/${this.clients.prefix}${table}/_search`,
      body: { size: 0, aggs: { groups: { terms: { field, size: 1000 } } } },
    });
    const buckets: { key: string; doc_count: number }[] = body.aggregations.groups.buckets;
    this.answer = buckets.map(({ key, doc_count }) => [key, String(doc_count)]);
  }

  /** Each record once, by `schema.table`. */
  copies(): Record<string, Item[]> {
    const entries = this.tables.map(({ schema, name, primaryKey }) => {
      const items = this.pages.get(name)?.flat() ?? [];
      const byKey = new Map(items.map((item, at) => [primaryKey.map((column) => item[column]).join() || at, item]));
      return [`${schema}.${name}`, [...byKey.values()]];
    });
    return Object.fromEntries(entries);
  }

  private keep(table: string, items: Item[]): Item[] {
    this.pages.set(table, [...(this.pages.get(table) ?? []), items]);
    return items;
  }

  private access(name: string): Access {
    const columns = this.tables.find((table) => table.name === name)?.columns.map((column) => column.name) ?? [];
    const table = this.fixture.dynamodb?.[name];
    if (table) return dynamoAccess(this.clients.dynamodb, name, table, columns);
    const index = this.fixture.opensearch?.[name];
    const size = index ? indexesOf(index).flatMap(({ documents }) => documents).length : 0;
    return searchAccess(this.clients.opensearch, this.clients.prefix + name, size, columns);
  }
}
