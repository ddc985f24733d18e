import { messages, PGlite, protocol } from '@electric-sql/pglite';
import { vector } from '@electric-sql/pglite-pgvector';
import { stringify } from 'lossless-json';
import pg from 'pg';
import { wholeCopy } from './copies.js';
import { copiedRows, describeColumns, type Result, type TextRow } from './result.js';
import type { TableShape } from './shapes.js';
import type { Suite } from './suite.js';

const quote = pg.escapeIdentifier;
const { serialize } = protocol;

/** The reference: an ordinary Postgres that holds whole copies of the tables. */
export class PlainPostgres {
  private readonly db = new PGlite({ extensions: { vector } });
  private mixedCaseNames = new Set<string>();

  /** Replaces whatever it held. */
  async load(suite: Suite, prefix: string, tables: readonly TableShape[]): Promise<void> {
    for (const schema of ['public', 'dynamodb', 'opensearch']) {
      await this.db.exec(`DROP SCHEMA IF EXISTS ${schema} CASCADE; CREATE SCHEMA ${schema}`);
    }
    await this.db.exec('CREATE EXTENSION vector SCHEMA public');
    for (const table of tables) {
      const name = `${table.schema}.${quote(table.name)}`;
      const parts = table.columns.map((column) => `${quote(column.name)} ${column.type}`);
      if (table.primaryKey.length > 0) parts.push(`PRIMARY KEY (${table.primaryKey.map(quote).join()})`);
      await this.db.exec(`CREATE TABLE ${name} (${parts.join()})`);
      await this.db.query(
        `INSERT INTO ${name} SELECT * FROM jsonb_populate_recordset(NULL::${name}, $1::text::jsonb)`,
        [stringify(wholeCopy(suite, prefix, table), (_, value) => (value instanceof Set ? [...value] : value))],
      );
      await this.db.exec(`ANALYZE ${name}`);
    }
    const names = tables.flatMap(({ name, columns }) => [name, ...columns.map((column) => column.name)]);
    this.mixedCaseNames = new Set(names.filter((name) => name !== name.toLowerCase()));
    await this.reset();
    for (const [name, sql] of Object.entries(suite.config?.views ?? {})) {
      await this.run(`CREATE VIEW public.${quote(name)} AS ${sql}`);
    }
  }

  /** Makes it like a new connection. */
  async reset(): Promise<void> {
    await this.db.exec(`ROLLBACK; DISCARD TEMP; DEALLOCATE ALL; RESET ALL; SET TimeZone = 'UTC';
      SET search_path = public, dynamodb, opensearch`);
  }

  async run(sql: string, values: TextRow = []): Promise<Result> {
    const request = Buffer.concat([
      serialize.parse({ text: this.quoteMixedCase(sql) }),
      serialize.bind({ values: [...values] }),
      serialize.describe({ type: 'P' }),
      serialize.execute({}),
      serialize.sync(),
    ]);
    const answer = (await this.db.execProtocol(request)).messages;
    const fields = answer.find((message) => message instanceof messages.RowDescriptionMessage)?.fields ?? [];
    const rows = answer.filter((message) => message instanceof messages.DataRowMessage).map((row) => row.fields);
    const chunks = answer.filter((message) => message instanceof messages.CopyDataMessage).map(({ chunk }) => chunk);
    return { columns: describeColumns(fields), rows: [...rows, ...copiedRows(chunks)] };
  }

  close(): Promise<void> {
    return this.db.close();
  }

  /** pgspan finds `customerId` without quotes, and Postgres does not. */
  private quoteMixedCase(sql: string): string {
    return sql.replace(/'[^']*'|"[^"]*"|\w+/g, (word) => (this.mixedCaseNames.has(word) ? quote(word) : word));
  }
}
