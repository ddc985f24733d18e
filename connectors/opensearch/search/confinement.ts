import { SqlError, SqlState } from '../../../catalog/errors.js';
import { badArgument } from '../../../catalog/search.js';
import { isObject, type StoredObject } from '../../../catalog/values/stored.js';
import type { Query } from '../dsl/query.js';
import type { IndexTable } from '../watch/index-table.js';
import { type Clause, mapClauses } from './clauses.js';

/**
 * The cluster sees only pgspan's credentials, so a query that fetches a document by itself would get round the role's
 * grants, the schema's `include` and an alias's filter.
 */

interface Escape {
  readonly what: string;
  readonly remedy: string;
}

/** Whether the table is an index itself. An alias may have a filter that pgspan cannot see. */
export function isWholeIndex({ watch, target }: IndexTable): boolean {
  return watch.layout.mappings.has(target);
}

function escapeIn({ kind, body }: Clause, isWhole: boolean): Escape | undefined {
  const objects = (): StoredObject[] => Object.values(body).flat().filter(isObject);
  const giveInstead = (part: string): string =>
    `Select ${part} in SQL, and put it into the query with jsonb_build_object.`;
  switch (kind) {
    case 'terms':
      return objects().length > 0 ? { what: 'a terms lookup', remedy: giveInstead('the list') } : undefined;
    case 'geo_shape':
    case 'xy_shape':
      return objects().some((field) => 'indexed_shape' in field)
        ? { what: 'indexed_shape', remedy: giveInstead('the shape') }
        : undefined;
    case 'percolate':
      return 'index' in body || 'id' in body
        ? { what: 'percolate with a stored document', remedy: giveInstead('the document') }
        : undefined;
    case 'more_like_this':
      return objects().some((item) => '_index' in item || ('_id' in item && !isWhole))
        ? {
            what: 'more_like_this with "_index", or with "_id" on an alias or pattern,',
            remedy: giveInstead('the text'),
          }
        : undefined;
    case 'has_child':
    case 'has_parent':
      return isWhole ? undefined : { what: `${kind} on an alias or pattern`, remedy: 'Search the index itself.' };
    default:
      return undefined;
  }
}

/** Throws unless the query is known to read nothing but the table's own documents. */
export function requireConfined(query: Query, table: IndexTable, place: 'alone' | 'part'): void {
  mapClauses(query, (clause, level) => {
    const { kind, body } = clause;
    const found = escapeIn(clause, isWholeIndex(table));
    if (found) {
      const message = `${found.what} could read documents outside ${table.schema}.${table.name}`;
      throw new SqlError(SqlState.insufficientPrivilege, message, { hint: found.remedy });
    }
    if (kind === 'hybrid' && (level > 0 || place === 'part')) {
      throw badArgument(
        'a "hybrid" query cannot be part of another query',
        'Give it alone to pgspan.search, or its sub-queries to pgspan.hybrid_search.',
      );
    }
    if (/^(?:nested|has_child|has_parent)$/.test(kind) && 'inner_hits' in body) {
      throw badArgument('a search has no column for inner_hits', 'Leave it out, and take the parts from "doc".');
    }
    return body;
  });
}
