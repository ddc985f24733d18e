import { hiddenSchema } from '../template.js';

/** The template's functions that make and drop staged tables. Only a superuser may call them. */

export const stagedTablePrefix = 'pgspan_staged';
export const stageRoutine = `${hiddenSchema}.pgspan_stage`;
export const indexRoutine = `${hiddenSchema}.pgspan_index`;
export const analyzeRoutine = `${hiddenSchema}.pgspan_analyze`;
export const unstageRoutine = `${hiddenSchema}.pgspan_unstage`;
const nodeTree = `${hiddenSchema}.pgspan_node_tree`;

const plpgsql = 'LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error';

/**
 * Copies the feed's columns that `shape` has, in the feed's order of rows. A row that does not fit a page leaves no
 * table, and the statement then reads the feed.
 */
const stageSql = `
  CREATE FUNCTION ${stageRoutine}(name text, feed regclass, shape regclass) RETURNS void ${plpgsql} AS $$
  BEGIN
    EXECUTE format('CREATE UNLOGGED TABLE %s AS SELECT %s FROM %s', name,
      (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = shape AND attnum > 0),
      feed);
  EXCEPTION WHEN program_limit_exceeded THEN NULL;
  END $$;`;

/**
 * Says whether the index could be built. Each of `columns` is a number, or 0 for the next of `expressions`, which are of
 * these `types`. Expressions and the predicate come as Postgres's own nodes, and are put into an index that was declared
 * with NULLs. So they match the statement's exactly, and may be stable: the index lasts for one statement.
 */
const indexSql = `
  CREATE FUNCTION ${nodeTree}(text, text) RETURNS pg_node_tree LANGUAGE internal STRICT AS 'text_larger';
  CREATE FUNCTION ${indexRoutine}(staged regclass, method text, columns int[], types regtype[], expressions text, predicate text)
    RETURNS boolean STRICT ${plpgsql} AS $$
  DECLARE created regclass;
  BEGIN
    EXECUTE format('CREATE INDEX ON ONLY %s USING %s (%s)%s', staged, method,
      (SELECT string_agg(coalesce(quote_ident(attname), format('(NULL::%s)', format_type(type, -1))), ', ' ORDER BY place)
        FROM unnest(columns, types) WITH ORDINALITY key(number, type, place)
        LEFT JOIN pg_attribute ON attrelid = staged AND attnum = number),
      CASE WHEN expressions <> '' THEN ' WHERE false' END);
    IF expressions = '' THEN RETURN true; END IF;
    UPDATE pg_index SET indexprs = ${nodeTree}(expressions, ''), indpred = ${nodeTree}(nullif(predicate, ''), '')
    WHERE indexrelid = (SELECT max(indexrelid) FROM pg_index WHERE indrelid = staged) RETURNING indexrelid INTO created;
    EXECUTE format('REINDEX INDEX %s', created);
    RETURN true;
  EXCEPTION
    WHEN insufficient_resources OR io_error THEN RAISE;
    -- A value is too long, an expression fails on a row, a type has no order, or a cursor has the table open.
    WHEN OTHERS THEN RETURN false;
  END $$;`;

/** A sample of 6,000 rows is enough to choose a join order. */
const analyzeSql = `
  CREATE FUNCTION ${analyzeRoutine}(staged regclass) RETURNS void STRICT ${plpgsql} SET default_statistics_target = 20 AS $$
  BEGIN
    EXECUTE format('ANALYZE ONLY %s', staged);
  END $$;`;

/** Drops every staged table that no cursor has open. DROP alone would keep its file until the transaction ends. */
const unstageSql = `
  CREATE FUNCTION ${unstageRoutine}() RETURNS void ${plpgsql} AS $$
  DECLARE staged regclass;
  BEGIN
    FOR staged IN
      SELECT oid FROM pg_class
      WHERE relname ^@ '${stagedTablePrefix}' AND relnamespace = '${hiddenSchema}'::regnamespace AND relkind = 'r'
    LOOP
      BEGIN
        EXECUTE format('TRUNCATE %s; DROP TABLE %1$s', staged);
      EXCEPTION WHEN object_in_use THEN NULL;
      END;
    END LOOP;
  END $$;`;

export const stagingRoutinesSql = `${stageSql}${indexSql}${analyzeSql}${unstageSql}
  REVOKE ALL ON FUNCTION ${[nodeTree, stageRoutine, indexRoutine, analyzeRoutine, unstageRoutine]} FROM PUBLIC;`;
