import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { defaultSettings } from '../settings.js';
import { type ReportName, reportNames, reports } from './reports.js';

/** The database that every worker starts from. The build makes it, because initdb takes seconds. */

const folder = dirname(createRequire(import.meta.url).resolve('#dist/federation/engine/worker.js'));

export const workerScript = join(folder, 'worker.js');
export const templateArchive = join(folder, 'template.tar.gz');
export const builtinsFile = join(folder, 'builtins.json');

export const databaseName = 'pgspan';
export const superuserOid = 10;
/** Not among the settings that pgspan documents: it is what pg_backend_pid() returns. */
export const processIdSetting = 'pgspan_connection.pid';

/** Nearly every tool hides this schema, and its views leave out what a client has no privilege on. */
const feedSchema = 'information_schema';

export function feedRelation(device: number): string {
  return `${feedSchema}.pgspan_feed${device}`;
}

export function devicePath(device: number): string {
  return `/dev/feed${device}`;
}

export const serverSettings: Readonly<Record<string, string>> = {
  ...defaultSettings,
  shared_buffers: '8MB',
  work_mem: '16MB',
  // A correlated subquery probes one hash table for all its outer rows, as long as that table fits in memory.
  hash_mem_multiplier: '8',
  max_stack_depth: '256kB',
  // Feeds have no statistics, and a nested loop that expected one row would be quadratic.
  enable_nestloop: 'off',
  enable_mergejoin: 'off',
  // Each scan of a feed is an open file, and a statement may have a third of these.
  max_files_per_process: '3600',
  jit: 'off',
  // Only a plan that is made for this execution shows the parameters' values.
  plan_cache_mode: 'force_custom_plan',
  log_min_messages: 'panic',
  log_min_error_statement: 'panic',
  max_wal_size: '16MB',
  min_wal_size: '2MB',
};

function reportDdl(name: ReportName, device: number): string {
  const columns = Object.entries(reports[name]).map((column) => column.join(' '));
  return `CREATE FOREIGN TABLE ${feedRelation(device)} (${columns}, filler text) SERVER pgspan OPTIONS (filename '${devicePath(device)}');`;
}

function viewDdl(name: ReportName): string {
  return `CREATE VIEW pgspan.${name} AS SELECT ${Object.keys(reports[name])} FROM ${feedRelation(reportNames.indexOf(name))};
    GRANT SELECT ON pgspan.${name} TO PUBLIC;`;
}

export const templateSql = `
  CREATE SCHEMA pgspan;
  GRANT USAGE ON SCHEMA pgspan TO PUBLIC;
  CREATE EXTENSION file_fdw SCHEMA ${feedSchema};
  CREATE SERVER pgspan FOREIGN DATA WRAPPER file_fdw;

  ${reportNames.map(reportDdl).join('\n')}
  ${(['activity', 'statements'] as const).map(viewDdl).join('\n')}
  CREATE FUNCTION pgspan.refresh() RETURNS text LANGUAGE sql SECURITY DEFINER
    RETURN (SELECT report FROM ${feedRelation(reportNames.indexOf('refresh'))});
  COMMENT ON FUNCTION pgspan.refresh() IS 'Looks for new tables and columns in the stores.';

  -- These would seem to work, yet reach one worker only, or leave something behind in it.
  DO $$
  DECLARE signature regprocedure;
  BEGIN
    FOR signature IN
      SELECT oid FROM pg_proc
      WHERE proname ~ '^(lo_|loread$|lowrite$|pg_(try_)?advisory_(xact_)?lock|pg_notify$|pg_logical_emit_message$|pg_(cancel|terminate)_backend$)'
    LOOP
      EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', signature);
    END LOOP;
  END $$;

  -- Postgres hides keys here from a role that may only SELECT, and many tools look nowhere else. pg_constraint is public.
  DO $$
  DECLARE name text;
  BEGIN
    FOREACH name IN ARRAY '{table_constraints,referential_constraints,constraint_column_usage,constraint_table_usage}'::text[] LOOP
      EXECUTE format('CREATE OR REPLACE VIEW information_schema.%I AS %s', name,
        regexp_replace(pg_get_viewdef('information_schema.' || name), 'pg_has_role[(][^)]*[)]', 'true', 'g'));
    END LOOP;
  END $$;

  UPDATE pg_proc SET proname = 'pg_worker_pid' WHERE proname = 'pg_backend_pid';
  CREATE FUNCTION pg_catalog.pg_backend_pid() RETURNS integer LANGUAGE sql STABLE
    RETURN current_setting('${processIdSetting}')::integer;

  -- The built-in sleep cannot be cancelled here.
  UPDATE pg_proc SET proname = 'pg_nap' WHERE proname = 'pg_sleep';
  CREATE FUNCTION pg_catalog.pg_sleep(seconds double precision) RETURNS void LANGUAGE plpgsql STRICT AS $$
  DECLARE until timestamptz := clock_timestamp() + make_interval(secs => seconds);
  BEGIN
    WHILE clock_timestamp() < until LOOP PERFORM pg_nap(0.005); END LOOP;
  END $$;

  -- TABLESAMPLE would return every fed row. Without its methods it fails, in dynamic SQL too.
  UPDATE pg_proc SET proname = 'tablesample_' || proname WHERE prorettype = 'tsm_handler'::regtype AND pronargs = 1
    AND proname IN ('system', 'bernoulli');

  DELETE FROM pg_database WHERE datname <> current_database();
  UPDATE pg_database SET datname = '${databaseName}';
`;
