import type pg from 'pg';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { shopSize, useShop } from '../harness.js';

// These tools are not run. The tests ask what they ask of a server when they connect, browse and page.
const shop = useShop();
const tables = ['dynamodb|order_lines', 'dynamodb|orders', 'opensearch|customers', 'opensearch|products'];
const userSchema = "!~ '^(pg_.*|information_schema|pgspan)$'";
let client: pg.Client;

beforeEach(async () => {
  client = await shop.pgspan.connect();
});
afterEach(() => client.end());

/** The rows of a statement that must ask nothing of the stores, as `psql -At` prints them. */
async function ask(text: string, values: string[] = []): Promise<string[]> {
  const { result, reads } = await shop.measure(() => client.query({ text, values, rowMode: 'array' }));
  expect(reads.operations).toEqual({});
  return result.rows.map((row) => row.join('|'));
}

describe('Metabase', () => {
  test('sets up a connection for a report', async () => {
    await client.query('SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ UNCOMMITTED');
    await client.query("SET SESSION TIMEZONE TO 'Asia/Tokyo'");
    await client.query('BEGIN READ ONLY');
    expect(await ask('show timezone;')).toEqual(['Asia/Tokyo']);
    expect(await ask('SHOW TRANSACTION ISOLATION LEVEL')).toEqual(['read uncommitted']);
  });

  test('finds the tables that it may read, foreign ones included, and nothing hidden', async () => {
    const found = await ask(`SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
      WHERE relkind IN ('r', 'p', 'v', 'f', 'm') AND nspname ${userSchema}
        AND has_schema_privilege(current_user, nspname, 'usage')
        AND has_any_column_privilege(current_user, format('%I.%I', nspname, relname), 'select') ORDER BY 1, 2`);
    expect(found).toEqual(tables);
  });

  test('finds no live row count, without which it never asks for TABLESAMPLE', async () => {
    expect(await ask("SELECT n_live_tup FROM pg_stat_user_tables WHERE relname = 'customers'")).toEqual(['0']);
  });

  test('describes all fields in one query, with their comments', async () => {
    const fields = await ask(`SELECT table_name, column_name, udt_name, is_nullable,
        col_description(format('%I.%I', table_schema, table_name)::regclass, ordinal_position)
      FROM information_schema.columns WHERE table_schema ${userSchema}`);
    expect(fields).toContainEqual(expect.stringMatching(/^orders\|orderId\|text\|NO\|/));
    expect(fields).toContainEqual(expect.stringMatching(/^customers\|joinedAt\|timestamptz\|YES\|/));
  });

  test('finds the primary keys', async () => {
    const found = await ask(`SELECT table_name, column_name FROM information_schema.table_constraints
      JOIN information_schema.key_column_usage USING (table_schema, table_name, constraint_name)
      WHERE constraint_type = 'PRIMARY KEY' AND table_schema ${userSchema} ORDER BY table_name, ordinal_position`);
    expect(found).toEqual([
      'customers|_id',
      'order_lines|orderId',
      'order_lines|line',
      'orders|orderId',
      'products|_id',
    ]);
  });

  test('finds the relations', async () => {
    const found = await ask(`SELECT conrelid::regclass::text, source.attname, confrelid::regclass, target.attname
      FROM pg_constraint
      JOIN pg_attribute source ON source.attrelid = conrelid AND source.attnum = ANY (conkey)
      JOIN pg_attribute target ON target.attrelid = confrelid AND target.attnum = ANY (confkey)
      WHERE contype = 'f' ORDER BY 1`);
    expect(found).toEqual(['order_lines|orderId|orders|orderId', 'orders|customerId|customers|customerId']);
  });
});

describe('Grafana', () => {
  test('detects the version and the absence of TimescaleDB', async () => {
    expect(await ask("SELECT current_setting('server_version_num')::int / 100 >= 1500")).toEqual(['t']);
    expect(await ask("SELECT count(*) FROM pg_extension WHERE extname = 'timescaledb'")).toEqual(['0']);
  });

  test('finds the tables by splitting the search path', async () => {
    const found = await ask(`SELECT table_schema, table_name FROM information_schema.tables
      WHERE quote_ident(table_schema) IN (SELECT trim(string_to_table(current_setting('search_path'), ',')))
      ORDER BY 1, 2`);
    expect(found).toEqual(tables);
  });
});

describe('DBeaver', () => {
  test('finds its own database and role', async () => {
    await client.query("SET extra_float_digits = 3; SET application_name = 'DBeaver - Metadata <pgspan>'");
    const { PGDATABASE, PGUSER } = shop.env;
    expect(await ask('SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate')).toEqual([PGDATABASE]);
    expect(await ask('SELECT rolname FROM pg_roles WHERE rolname = session_user')).toEqual([PGUSER]);
    expect(await ask('SELECT setting FROM pg_settings WHERE name = $1', ['standard_conforming_strings'])).toEqual([
      'on',
    ]);
    expect(await ask("SELECT word FROM pg_get_keywords() WHERE word = 'ilike'")).toEqual(['ilike']);
  });

  test('lists the tables of a schema with their sizes and row estimates', async () => {
    const found =
      await ask(`SELECT relname, relkind, reltuples > 0, pg_total_relation_size(oid) >= pg_relation_size(oid)
      FROM pg_class WHERE relnamespace = 'opensearch'::regnamespace AND relkind NOT IN ('i', 'I', 'c') ORDER BY 1`);
    expect(found).toEqual(['customers|r|t|t', 'products|r|t|t']);
  });

  test('shows the definition of a key', async () => {
    const found = await ask(`SELECT pg_get_constraintdef(oid) FROM pg_constraint
      WHERE conrelid = 'dynamodb.order_lines'::regclass AND contype = 'p'`);
    expect(found).toEqual(['PRIMARY KEY ("orderId", line)']);
  });

  test("traces a result's columns to their tables", async () => {
    const { fields } = await client.query(
      'SELECT amount, name FROM orders JOIN customers USING ("customerId") LIMIT 0',
    );
    const origins = [];
    for (const { tableID, columnID } of fields) {
      const sql = 'SELECT attrelid::regclass, attname FROM pg_attribute WHERE attrelid = $1 AND attnum = $2';
      origins.push(...(await ask(sql, [String(tableID), String(columnID)])));
    }
    expect(origins).toEqual(['orders|amount', 'customers|name']);
  });

  test('draws a plan from XML', async () => {
    const plan = await ask('EXPLAIN (FORMAT XML) SELECT * FROM dynamodb.orders');
    expect(plan.join()).toMatch(/^<explain.*<Node-Type>/s);
  });
});

describe('Tableau', () => {
  test('probes for temporary tables', async () => {
    await ask('SELECT * INTO TEMPORARY TABLE "#Probe_1" FROM (SELECT 1 AS col) AS probe LIMIT 1');
    await ask('CREATE LOCAL TEMPORARY TABLE "#Probe_2" (col INTEGER) ON COMMIT PRESERVE ROWS');
    await ask('INSERT INTO "#Probe_2" SELECT * FROM "#Probe_1"');
    expect(await ask('SELECT * FROM "#Probe_2"')).toEqual(['1']);
    await ask('DROP TABLE "#Probe_1", "#Probe_2"');
    expect(await ask('SELECT to_regclass(\'"#Probe_1"\') IS NULL')).toEqual(['t']);
  });

  test('makes an extract through a held cursor, reading each record once', async () => {
    const { result, reads } = await shop.measure(async () => {
      const opening = 'BEGIN;declare "C1" cursor with hold for SELECT "orderId" FROM orders;fetch 2048 in "C1"';
      const pages = [await client.query(opening)].flat();
      await client.query('COMMIT');
      while (pages.at(-1)?.rowCount === 2048) pages.push(await client.query('fetch 2048 in "C1"'));
      await client.query('close "C1"');
      return pages.flatMap((page) => page.rows);
    });
    expect(new Set(result.map((row) => row.orderId)).size).toBe(shopSize.orders);
    expect(reads.records).toBe(shopSize.orders);
  });
});

describe('Power BI', () => {
  test("loads Npgsql's types by their receive functions", async () => {
    const found = await ask(`SELECT t.typname, element.typname FROM pg_type t JOIN pg_proc p ON p.oid = t.typreceive
      LEFT JOIN pg_type element ON p.proname = 'array_recv' AND element.oid = t.typelem
      LEFT JOIN pg_range ON rngtypid = t.oid`);
    expect(found).toEqual(expect.arrayContaining(['numeric|', 'jsonb|', '_text|text']));
  });

  test('fills the navigator', async () => {
    expect(await ask('select character_set_name from INFORMATION_SCHEMA.character_sets')).toEqual(['UTF8']);
    const found = await ask(`select TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE from INFORMATION_SCHEMA.tables
      where TABLE_SCHEMA ${userSchema} order by 1, 2`);
    expect(found).toEqual(tables.map((table) => `${table}|BASE TABLE`));
  });

  test('finds related tables in the information schema', async () => {
    const found = await ask(`SELECT source.table_name, source.column_name, target.table_name, target.column_name
      FROM information_schema.referential_constraints link
      JOIN information_schema.key_column_usage source USING (constraint_schema, constraint_name)
      JOIN information_schema.key_column_usage target ON target.constraint_schema = link.unique_constraint_schema
        AND target.constraint_name = link.unique_constraint_name AND target.ordinal_position = source.ordinal_position
      ORDER BY 1`);
    expect(found).toEqual(['order_lines|orderId|orders|orderId', 'orders|customerId|customers|customerId']);
  });

  // Npgsql sends the longer form when it has prepared statements to keep.
  test.each([
    'DISCARD ALL',
    'SET SESSION AUTHORIZATION DEFAULT; RESET ALL; CLOSE ALL; UNLISTEN *; SELECT pg_advisory_unlock_all(); DISCARD SEQUENCES; DISCARD TEMP',
  ])('resets a pooled connection with %s', async (reset) => {
    const state = "SELECT current_user, current_setting('search_path'), to_regclass('pg_temp.scratch')";
    const fresh = await ask(state);
    await client.query('SET search_path = pg_catalog; CREATE TEMP TABLE scratch ()');
    await client.query(reset);
    expect(await ask(state)).toEqual(fresh);
  });
});
