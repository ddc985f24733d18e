// The DynamoDB connector. Each folder imports only those before it: model, plan, client, read, write, cache, discovery.

import type { Connector, Discovery, Finding } from '../../catalog/connector.js';
import type { ColumnDeclaration, SchemaDeclaration } from '../../catalog/declarations.js';
import { isDenial, orError, SqlError } from '../../catalog/errors.js';
import { tablesToShow } from '../../catalog/naming.js';
import { Widenings } from '../../catalog/retyping.js';
import type { Source } from '../../catalog/source.js';
import type { Table } from '../../catalog/table.js';
import { cacheIndexOf } from './cache/items.js';
import { Client, type DynamoConnection } from './client/client.js';
import { StaleLayout } from './client/errors.js';
import { inParallel } from './client/in-parallel.js';
import type { LimiterState } from './client/rate-limiter.js';
import { proposeTimestamps } from './discovery/columns.js';
import { diagnose } from './discovery/diagnose.js';
import { inspect } from './discovery/inspect.js';
import { includedByName } from './iam.js';
import { allIndexes } from './model/layout.js';
import { tablesAtOnce } from './model/limits.js';
import type { TableModel } from './model/table.js';
import type { OpenTable } from './read/rows.js';
import { sourceOf } from './source.js';
import { DynamoWriter } from './write/writer.js';

export type { DynamoConnection };

/** A table as another thread needs it. `limiters` are those of its reads, by the name of the index. */
interface TableDescription {
  readonly model: TableModel;
  readonly limiters: ReadonlyMap<string | undefined, LimiterState>;
}

/** What `connection` leaves out comes from the standard AWS settings. */
export function createDynamoConnector(declaration: SchemaDeclaration, connection: DynamoConnection): Connector {
  return new DynamoConnector(declaration, new Client(declaration.name, connection));
}

class DynamoConnector implements Connector {
  readonly schema: string;
  /** What discovery last made of each table, by its name in SQL. */
  readonly #found = new Map<string, Source | SqlError>();
  readonly #open = new WeakMap<Table, OpenTable>();
  readonly #writer: DynamoWriter;

  constructor(
    private readonly declaration: SchemaDeclaration,
    private readonly client: Client,
  ) {
    this.schema = declaration.name;
    this.#writer = new DynamoWriter(client, this.#open);
  }

  async discover(signal: AbortSignal, only?: ReadonlySet<string>, background = false): Promise<Discovery> {
    const { client, declaration: schema } = this;
    const named = [...includedByName(schema), ...schema.tables.map(({ source }) => source)];
    const listed = await client.listTables(signal).catch((error: unknown) => {
      if (isDenial(error) && named.length > 0) return includedByName(schema);
      throw error;
    });
    const tables = tablesToShow(schema, listed);
    const previous = (name: string): OpenTable | undefined => {
      const found = this.#found.get(name);
      return !found || found instanceof SqlError ? undefined : this.#open.get(found.table);
    };

    const discoverTable = async (source: string): Promise<void> => {
      const declarations = tables.filter((table) => table.source === source);
      const layout = await orError(client.describe(source, signal));
      if (layout instanceof SqlError) {
        // A table that merely cannot be described just now keeps its last description.
        for (const { name } of declarations)
          if (layout instanceof StaleLayout || !previous(name)) this.#found.set(name, layout);
      } else if (cacheIndexOf(layout) && !named.includes(source)) {
        // A cache's table holds the answers of all its scopes, so no pattern brings it in.
        for (const { name } of declarations) this.#found.delete(name);
      } else {
        const results = await inspect({ client, schema, signal, background, only, previous }, layout, declarations);
        for (const [at, { name }] of declarations.entries()) {
          const result = results[at] as OpenTable | SqlError;
          this.#found.set(name, result instanceof SqlError ? result : this.#sourceOf(result));
        }
      }
    };
    const wanted = tables.filter(({ name }) => only?.has(name) ?? true);
    await inParallel([...new Set(wanted.map(({ source }) => source))], discoverTable, tablesAtOnce);

    const shown = new Set(tables.map(({ name }) => name));
    for (const name of this.#found.keys()) if (!shown.has(name)) this.#found.delete(name);
    const found = [...this.#found].sort(([a], [b]) => (a < b ? -1 : 1));
    return {
      sources: found.flatMap(([, source]) => (source instanceof SqlError ? [] : [source])),
      unreadable: found.flatMap(([table, error]) => (error instanceof SqlError ? [{ table, error }] : [])),
    };
  }

  diagnose(signal: AbortSignal): Promise<Finding[]> {
    return diagnose(this.client, this.declaration, signal);
  }

  /** Only `pgspan init` asks for the time to live, since AWS allows few such requests a second. It can do without. */
  async proposeColumns({ table }: Source, signal: AbortSignal): Promise<ColumnDeclaration[]> {
    const { model } = this.#open.get(table) as OpenTable;
    const output = await orError(this.client.send('DescribeTimeToLive', { TableName: model.layout.name }, signal));
    return proposeTimestamps(
      model,
      output instanceof SqlError ? undefined : output.TimeToLiveDescription?.AttributeName,
    );
  }

  describe({ table }: Source): TableDescription {
    const { model } = this.#open.get(table) as OpenTable;
    const names = allIndexes(model.layout).map(({ name }) => name);
    return {
      model,
      limiters: new Map(names.map((name) => [name, this.client.limiterOf(model.layout, 'read', name).state])),
    };
  }

  attach(description: unknown): Source {
    const { client } = this;
    const { model, limiters } = description as TableDescription;
    for (const [name, state] of limiters) client.limiterOf(model.layout, 'read', name).state = state;
    return this.#sourceOf({ model, client, widenings: new Widenings() });
  }

  async close(): Promise<void> {
    this.client.transport.close();
  }

  #sourceOf(open: OpenTable): Source {
    const source = sourceOf(open, this.#writer);
    this.#open.set(source.table, open);
    return source;
  }
}
