import type { Predicate } from '../../../catalog/predicate.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { rowTest } from '../../../catalog/values/evaluate.js';
import type { IndexTable } from '../index-table.js';
import type { Layout } from '../layout.js';
import { allOf, anyOf, everything, exists, ids, isPossibleId, not, nothing, type Query, terms } from '../query.js';
import { type Leaf, type Operand, objectionTo, operandFor } from './allow-list.js';
import { allIndexed, noBlanks, oneValue } from './checks.js';
import { booleanMatcher, keywordMatcher, likeMatch, orAnyExponent } from './keywords.js';
import { faithfully, type Match, type Matcher } from './match.js';
import { floatMatcher, integerMatcher } from './numbers.js';
import { dateMatcher, epochMatcher } from './times.js';

/** A predicate as a search. Each matching document of the layout's indexes is found by `superset` or by `unindexed`. */
export interface Condition extends Match {
  readonly unindexed: Query;
}

/** The search for a predicate, or the reason why it stays with Postgres. */
export function conditionFor(predicate: Predicate, table: IndexTable, layout: Layout): Condition | string {
  if (predicate.kind === 'opaque') return 'only Postgres understands it';
  if (!('operands' in predicate)) return leafCondition(predicate, table, layout);

  const results = predicate.operands.map((operand) => conditionFor(operand, table, layout));
  const conditions = results.filter((result) => typeof result !== 'string');
  const reason = results.find((result) => typeof result === 'string');
  if (reason !== undefined && (predicate.kind === 'or' || conditions.length === 0)) return reason;
  const combined = combine(predicate.kind === 'and' ? allOf : anyOf, conditions);
  return reason === undefined ? combined : { superset: combined.superset, unindexed: nothing };
}

export function combine(join: (queries: readonly Query[]) => Query, conditions: readonly Condition[]): Condition {
  const superset = join(conditions.map(candidates));
  const exacts = conditions.flatMap(({ exact }) => exact ?? []);
  if (exacts.length < conditions.length) return { superset, unindexed: nothing };
  const isSame = conditions.every((each) => each.exact?.query === each.superset && each.unindexed === nothing);
  const query = isSame ? superset : join(exacts.map((exact) => exact.query));
  return { superset, unindexed: nothing, exact: { query, checks: exacts.flatMap(({ checks }) => checks) } };
}

function candidates({ superset, unindexed }: Condition): Query {
  return anyOf([superset, unindexed]);
}

export function matcherFor({ field, type, epoch }: Operand): Matcher {
  switch (field.kind) {
    case 'keyword':
    case 'text':
      return keywordMatcher(field);
    case 'boolean':
      return booleanMatcher(field);
    case 'integer':
      return epoch ? epochMatcher(field, epoch) : integerMatcher(field, type === 'numeric');
    case 'float':
      return floatMatcher(field, type === 'double precision');
    case 'date':
      return dateMatcher(field);
  }
}

function leafCondition(leaf: Leaf, table: IndexTable, layout: Layout): Condition | string {
  const column = table.column(leaf.field.column);
  // A float's two zeros and a declared epoch's two neighbours each take two terms.
  if ('values' in leaf && leaf.values.length > table.limits.termsCount / 2) return 'the list is too long for a search';
  const name = column.path.join('.');
  if ((name === '_id' || name === '_index') && column.type === 'text' && !column.array) {
    const query = name === '_id' ? idQuery(leaf) : indexQuery(leaf, layout);
    return query ? { ...faithfully(query), unindexed: nothing } : `${name} can be searched only for equality`;
  }

  const operand = operandFor(column, leaf.field, layout);
  if (typeof operand === 'string') return operand;
  const match = objectionTo(leaf, operand, column) ?? matchFor(leaf, operand) ?? 'no search takes this literal';
  if (typeof match === 'string') return match;

  const { field, loose } = operand;
  const unindexed = leaf.kind === 'null' && !leaf.negated ? nothing : field.unindexed;
  if (loose || !match.exact || !(field.docValues || leaf.kind === 'null'))
    return { superset: match.superset, unindexed };
  const exact = {
    query: match.exact.query,
    checks: [...match.exact.checks, oneValue(field), noBlanks(field), allIndexed(field)],
  };
  return { superset: match.superset, unindexed, exact };
}

function matchFor(leaf: Leaf, operand: Operand): Match | undefined {
  const { field } = operand;
  switch (leaf.kind) {
    case 'null':
      return faithfully(leaf.negated ? exists(field.name) : not(exists(field.name)));
    case 'compare':
      return matcherFor(operand).compare(leaf.operator, leaf.value);
    case 'overlaps':
      return matcherFor(operand).oneOf(leaf.values);
    case 'like':
      return negateIf(leaf.negated, field.name, field.kind === 'keyword' ? likeMatch(field, leaf.pattern) : undefined);
    case 'in': {
      const match = matcherFor(operand).oneOf(leaf.values);
      // `#>>` gives 1000 for a number that was written, and so indexed, as 1e3.
      const isJsonText = leaf.field.path.length > 0 && field.kind === 'keyword';
      if (match && isJsonText && leaf.values.some(canonicalDecimal)) return orAnyExponent(field, match);
      return negateIf(leaf.negated, field.name, match);
    }
  }
}

/** `must_not` alone admits documents without a value, and the opposite of a superset is too small. */
function negateIf(negated: boolean, field: string, match: Match | undefined): Match | undefined {
  if (!negated || !match) return match;
  const opposite = (query: Query): Query => allOf([exists(field), not(query)]);
  if (match.faithful) return faithfully(opposite(match.superset), match.exact?.checks);
  const exact = match.exact && { query: opposite(match.exact.query), checks: match.exact.checks };
  return { superset: exists(field), ...(exact && { exact }) };
}

function idQuery(leaf: Leaf): Query | undefined {
  if (leaf.kind === 'null') return leaf.negated ? everything : nothing;
  if (leaf.kind !== 'in') return undefined;
  const query = ids(leaf.values.filter(isPossibleId));
  return leaf.negated ? not(query) : query;
}

/** A search for `_index` would take aliases and patterns too, so the names are tested here. */
function indexQuery(leaf: Leaf, layout: Layout): Query | undefined {
  const test = rowTest(leaf, [leaf.field.column]);
  return (
    test &&
    terms(
      '_index',
      [...layout.mappings.keys()].filter((index) => test([index])),
    )
  );
}
