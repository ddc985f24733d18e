import type { Connector, Discovery, Finding } from '../../../catalog/connector.js';
import type { SchemaDeclaration } from '../../../catalog/declarations.js';
import { isDenial, orError, SqlError } from '../../../catalog/errors.js';
import { tablesToShow } from '../../../catalog/naming.js';
import { cacheIndexOf } from '../cache/table.js';
import type { Client } from '../client.js';
import { StaleLayout } from '../errors.js';
import type { TableModel } from '../model/table.js';
import { inParallel } from '../read/in-parallel.js';
import { DynamoSource } from '../source.js';
import { DynamoWriter } from '../write/writer.js';
import { diagnose } from './diagnose.js';
import { diagnoseEntities } from './entities.js';
import { inspect } from './inspect.js';
import { proposeColumns } from './propose.js';
import { includedByName, layoutFrom, listTables, tablesAtOnce } from './tables.js';

export class DynamoConnector implements Connector {
  readonly schema: string;
  readonly proposeColumns = proposeColumns;
  /** What discovery last made of each table, by its name in SQL. */
  readonly #found = new Map<string, DynamoSource | SqlError>();
  readonly #writer: DynamoWriter;

  constructor(
    private readonly declaration: SchemaDeclaration,
    private readonly client: Client,
  ) {
    this.schema = declaration.name;
    this.#writer = new DynamoWriter(client);
  }

  async discover(signal: AbortSignal, only?: ReadonlySet<string>, background = false): Promise<Discovery> {
    const { client, schema, declaration } = this;
    const tables = tablesToShow(declaration, await this.#listTables(signal));
    const previous = (name: string): TableModel | undefined => {
      const found = this.#found.get(name);
      return found instanceof DynamoSource ? found.model : undefined;
    };
    const inspection = { client, schema, sampleSize: declaration.sampleSize, signal, background, previous };

    const discoverTable = async (source: string): Promise<void> => {
      const declarations = tables.filter((table) => table.source === source);
      const layout = await orError(layoutFrom(client, source, signal));
      if (!(layout instanceof SqlError) && cacheIndexOf(layout) && !this.#isNamed(source)) {
        for (const { name } of declarations) this.#found.delete(name);
        return;
      }
      const results = layout instanceof SqlError ? [] : await inspect(inspection, layout, declarations);
      // A table that merely cannot be described just now keeps its last description.
      const mayPass = layout instanceof SqlError && !(layout instanceof StaleLayout);
      for (const [at, { name }] of declarations.entries()) {
        if (mayPass && previous(name)) continue;
        const result = (results[at] ?? layout) as TableModel | SqlError;
        this.#found.set(name, result instanceof SqlError ? result : new DynamoSource(result, client, this.#writer));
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

  async diagnose(signal: AbortSignal): Promise<Finding[]> {
    const { client, declaration } = this;
    return [...(await diagnose(client, declaration, signal)), ...(await diagnoseEntities(client, declaration, signal))];
  }

  async close(): Promise<void> {
    this.client.close();
  }

  /** A cache's table holds the answers of all its scopes, so no pattern brings it in. */
  #isNamed(table: string): boolean {
    const { declaration } = this;
    return includedByName(declaration).includes(table) || declaration.tables.some(({ source }) => source === table);
  }

  /** Tables that the configuration names outright need no permission to list. */
  #listTables(signal: AbortSignal): Promise<string[]> {
    const named = includedByName(this.declaration);
    return listTables(this.client, signal).catch((error: unknown) => {
      if (isDenial(error) && named.length + this.declaration.tables.length > 0) return named;
      throw error;
    });
  }
}
