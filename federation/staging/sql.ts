import { quoteText } from '../../catalog/quoting.js';
import { and } from '../postgres/plan/builders.js';
import { indexText } from '../postgres/staging/index-keys.js';
import {
  analyzeRoutine,
  indexRoutine,
  stagedTablePrefix,
  stageRoutine,
  unstageRoutine,
} from '../postgres/staging/routines.js';
import type { StagedTable } from '../postgres/staging/staged-plans.js';
import { hiddenSchema } from '../postgres/template.js';
import type { StagedFeed } from './choose.js';
import type { Index, IndexKey } from './indexes.js';

/** The SQL with which a superuser stages the chosen feeds. */

export interface StagingSql {
  readonly statements: readonly string[];
  readonly tables: readonly StagedTable[];
}

let lastTable = 0;

/** Reads the same whatever `standard_conforming_strings` is. */
function literal(text: string): string {
  return `E${quoteText(text.replaceAll('\\', '\\\\'))}`;
}

function textArray(keys: readonly IndexKey[]): string {
  return `ARRAY[${keys.map(({ expression }) => literal(indexText(expression)))}]::pg_catalog.text[]`;
}

/** If the index cannot be built, it is tried on the rows that pass the scan's filter, and then on its plain columns alone. */
function indexSql(table: string, { method, keys, localTimes, filter }: Index): string {
  const attempt = (used: readonly IndexKey[], predicate = ''): string => {
    const checked = used.filter((key) => localTimes.includes(key));
    return `${indexRoutine}(${table}, '${method}', ${literal(predicate)}, ${textArray(used)}, ${textArray(checked)})`;
  };
  const plain = keys.filter((key) => key.expression.kind === 'column' && !localTimes.includes(key));
  const attempts = [attempt(keys)];
  if (plain.length < keys.length && filter.length > 0) attempts.push(attempt(keys, indexText(and(filter))));
  if (plain.length < keys.length && plain.length > 0) attempts.push(attempt(plain));
  return `SELECT COALESCE(${attempts.map((call) => `NULLIF(${call}, false)`).join(', ')})`;
}

/** The rows of the `written` table are already staged in that table. */
export function stagingSql(feeds: readonly StagedFeed[], written: number | undefined): StagingSql {
  // A transaction may open one cursor after another, so the tables of those that are closed go first.
  const statements = [`SELECT ${unstageRoutine}()`];
  const tables = feeds.map(({ relation: { feedOid, parentOid, misfitColumns }, indexes, isPlannedOn }): StagedTable => {
    const name = written !== undefined && parentOid === written ? undefined : `${stagedTablePrefix}${++lastTable}`;
    const isLikeFeed = name !== undefined && (!isPlannedOn || misfitColumns.length > 0);
    const table = name ? `pg_catalog.to_regclass('${hiddenSchema}.${name}')` : String(written);
    if (name)
      statements.push(
        `SELECT ${stageRoutine}('${hiddenSchema}.${name}', ${feedOid}, ${isLikeFeed ? feedOid : parentOid})`,
      );
    statements.push(...indexes.map((index) => indexSql(table, index)), `SELECT ${analyzeRoutine}(${table})`);
    return { name, feedOid, replaces: isPlannedOn ? parentOid : undefined, isLikeFeed };
  });
  return { statements, tables };
}
