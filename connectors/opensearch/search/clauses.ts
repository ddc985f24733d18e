import { SqlError, SqlState } from '../../../catalog/errors.js';
import { badArgument } from '../../../catalog/search.js';
import { isList, isObject, type Stored, type StoredObject } from '../../../catalog/values/stored.js';
import type { Query } from '../dsl/query.js';

/** The shape of the query DSL: which kinds of query there are, and where each holds others. */

export interface Clause {
  readonly kind: string;
  readonly body: StoredObject;
}

/** The deepest nesting of a query: far above real use, and far below what overflows a node's stack. */
const mostLevels = 50;

/** In a path, this stands for every member. */
const any = '*';
type ClausePath = readonly string[];

function kinds(names: string, ...paths: ClausePath[]): [string, ClausePath[]][] {
  return names.split(' ').map((name) => [name, paths]);
}

/** Where each kind of query holds others. A kind that is not here is refused, since nothing is known of what it reads. */
const innerQueries = new Map([
  ...kinds('bool boosting constant_score dis_max hybrid nested has_child has_parent', [any]),
  ...kinds('function_score', ['query'], ['functions', 'filter']),
  ...kinds('script_score', ['query']),
  ...kinds('knn neural neural_sparse', [any, 'filter'], [any, 'method_parameters', 'filter']),
  ...kinds('span_near span_or span_not span_first span_containing span_within span_multi field_masking_span', [any]),
  ...kinds('span_field_masking', [any]),
  ...kinds('match match_phrase match_phrase_prefix match_bool_prefix multi_match combined_fields common intervals'),
  ...kinds('query_string simple_query_string match_all match_none more_like_this percolate span_term span_gap'),
  ...kinds('term terms terms_set ids range exists prefix wildcard regexp fuzzy parent_id script'),
  ...kinds('geo_bounding_box geo_distance geo_polygon geo_shape xy_shape distance_feature rank_feature'),
]);

export function clauseOf(query: Query): Clause {
  const [first, ...others] = Object.entries(query);
  if (!first || others.length > 0 || !isObject(first[1])) {
    throw badArgument(
      `a query must be an object with one member, itself an object, and this has ${JSON.stringify(Object.keys(query).slice(0, 5))}`,
      'Write it like {"match": {"name": "boots"}}. Join several with "bool", and leave size and order to LIMIT and ORDER BY.',
    );
  }
  return { kind: first[0], body: first[1] };
}

/** The query with `change` applied to it and to every query inside it. */
export function mapClauses(query: Query, change: (clause: Clause, level: number) => StoredObject, level = 0): Query {
  if (level > mostLevels) {
    throw new SqlError(SqlState.statementTooComplex, `the query is nested more than ${mostLevels} levels deep`, {
      hint: 'Put the clauses of a "bool" side by side in one list.',
    });
  }
  const clause = clauseOf(query);
  const paths = innerQueries.get(clause.kind);
  if (!paths) throw unknownKind(clause.kind);
  const inner = (each: Query): Query => mapClauses(each, change, level + 1);
  const changed: Stored = change(clause, level);
  return { [clause.kind]: paths.reduce<Stored>((body, path) => mapAt(body, path, inner), changed) };
}

/** Changes the objects that a path leads to. A list on the way stands for each of its elements. */
export function mapAt(value: Stored, path: ClausePath, change: (object: StoredObject) => Stored): Stored {
  if (isList(value)) return value.map((element) => mapAt(element, path, change));
  if (!isObject(value)) return value;
  const [step, ...rest] = path;
  if (step === undefined) return change(value);
  return mapMembers(value, (member, name) => (step === any || step === name ? mapAt(member, rest, change) : member));
}

export function mapMembers(object: StoredObject, change: (member: Stored, name: string) => Stored): StoredObject {
  return Object.fromEntries(Object.entries(object).map(([name, member]) => [name, change(member, name)]));
}

function unknownKind(kind: string): SqlError {
  const hint =
    kind === 'query'
      ? 'Give what stands inside "query", not the whole body of a search.'
      : `The kinds that it sends are ${[...innerQueries.keys()].sort().join(', ')}.`;
  return badArgument(`pgspan does not send queries of the kind ${JSON.stringify(kind.slice(0, 100))}`, hint);
}
