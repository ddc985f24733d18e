import { isList, isObject, type StoredObject } from '../../../catalog/values/stored.js';

/** A clause of the query DSL. The builders fold `everything` and `nothing`, so these two compare by identity. */
export type Query = StoredObject;

export const everything: Query = { match_all: {} };
export const nothing: Query = { match_none: {} };

export function allOf(queries: readonly Query[]): Query {
  if (queries.includes(nothing)) return nothing;
  const filter = [...new Set(queries)].filter((query) => query !== everything);
  return filter.length > 1 ? { bool: { filter } } : (filter[0] ?? everything);
}

export function anyOf(queries: readonly Query[]): Query {
  if (queries.includes(everything)) return everything;
  const should = [...new Set(queries)].filter((query) => query !== nothing);
  return should.length > 1 ? { bool: { should, minimum_should_match: 1 } } : (should[0] ?? nothing);
}

export function not(query: Query): Query {
  if (query === nothing) return everything;
  return query === everything ? nothing : { bool: { must_not: [query] } };
}

/** Narrows a scored query without changing its scores. */
export function filtered(query: Query, filter: Query | undefined): Query {
  return filter === undefined || filter === everything ? query : { bool: { must: [query], filter: [filter] } };
}

export function exists(field: string): Query {
  return { exists: { field } };
}

export function terms(field: string, values: readonly string[]): Query {
  return values.length === 0 ? nothing : { terms: { [field]: values } };
}

export function range(field: string, bounds: Readonly<Record<string, string>>): Query {
  return { range: { [field]: bounds } };
}

export const maxIdBytes = 512;

export function isPossibleId(id: string): boolean {
  return id !== '' && Buffer.byteLength(id) <= maxIdBytes;
}

export function ids(values: readonly string[]): Query {
  return values.length === 0 ? nothing : { ids: { values } };
}

/** What counts against the cluster's limit of 1,024 clauses. */
export function clausesIn({ bool }: Query): number {
  if (!isObject(bool)) return 1;
  const clauses = Object.values(bool).filter(isList).flat().filter(isObject);
  return clauses.reduce((sum, clause) => sum + clausesIn(clause), 0);
}
