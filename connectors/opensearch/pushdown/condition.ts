import type { Predicate } from '../../../catalog/predicate.js';
import { canonicalDecimal } from '../../../catalog/values/decimal.js';
import { rowTest } from '../../../catalog/values/evaluate.js';
import { allOf, anyOf, everything, exists, ids, isPossibleId, not, nothing, type Query, terms } from '../dsl/query.js';
import type { Layout } from '../mapping/layout.js';
import type { TableModel } from '../mapping/table-model.js';
import { type Leaf, type Operand, objectionTo, operandFor } from './allow-list.js';
import { allIndexed, noBlanks, oneValue } from './audits.js';
import { booleanTranslator, keywordTranslator, orAnyExponent, translateLike } from './keywords.js';
import { floatTranslator, integerTranslator } from './numbers.js';
import { dateTranslator, epochTranslator } from './times.js';
import { faithfully, type Translation, type Translator } from './translation.js';

/** A predicate as a search. Each matching document of the layout's indexes is found by `superset` or by `unindexed`. */
export interface PushedCondition extends Translation {
  readonly unindexed: Query;
}

/** The search for a predicate, or the reason why it stays with Postgres. */
export function conditionFor(predicate: Predicate, table: TableModel, layout: Layout): PushedCondition | string {
  if (predicate.kind === 'opaque') return 'only Postgres understands it';
  if (!('operands' in predicate)) return leafCondition(predicate, table, layout);

  const results = predicate.operands.map((operand) => conditionFor(operand, table, layout));
  const conditions = results.filter((result) => typeof result !== 'string');
  const reason = results.find((result) => typeof result === 'string');
  if (reason !== undefined && (predicate.kind === 'or' || conditions.length === 0)) return reason;
  const combined = combine(predicate.kind === 'and' ? allOf : anyOf, conditions);
  return reason === undefined ? combined : { superset: combined.superset, unindexed: nothing };
}

export function combine(
  join: (queries: readonly Query[]) => Query,
  conditions: readonly PushedCondition[],
): PushedCondition {
  const superset = join(conditions.map(candidates));
  const exacts = conditions.flatMap(({ exact }) => exact ?? []);
  if (exacts.length < conditions.length) return { superset, unindexed: nothing };
  const isSame = conditions.every((each) => each.exact?.query === each.superset && each.unindexed === nothing);
  const query = isSame ? superset : join(exacts.map((exact) => exact.query));
  return { superset, unindexed: nothing, exact: { query, audits: exacts.flatMap(({ audits }) => audits) } };
}

function candidates({ superset, unindexed }: PushedCondition): Query {
  return anyOf([superset, unindexed]);
}

export function translatorFor({ field, type, epoch }: Operand): Translator {
  switch (field.kind) {
    case 'keyword':
    case 'text':
      return keywordTranslator(field);
    case 'boolean':
      return booleanTranslator(field);
    case 'integer':
      return epoch ? epochTranslator(field, epoch) : integerTranslator(field, type === 'numeric');
    case 'float':
      return floatTranslator(field, type === 'double precision');
    case 'date':
      return dateTranslator(field);
  }
}

function leafCondition(leaf: Leaf, table: TableModel, layout: Layout): PushedCondition | string {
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
  const translation = objectionTo(leaf, operand, column) ?? translate(leaf, operand) ?? 'no search takes this literal';
  if (typeof translation === 'string') return translation;

  const { field, loose } = operand;
  const unindexed = leaf.kind === 'null' && !leaf.negated ? nothing : field.unindexed;
  if (loose || !translation.exact || !(field.docValues || leaf.kind === 'null'))
    return { superset: translation.superset, unindexed };
  const exact = {
    query: translation.exact.query,
    audits: [...translation.exact.audits, oneValue(field), noBlanks(field), allIndexed(field)],
  };
  return { superset: translation.superset, unindexed, exact };
}

function translate(leaf: Leaf, operand: Operand): Translation | undefined {
  const { field } = operand;
  switch (leaf.kind) {
    case 'null':
      return faithfully(leaf.negated ? exists(field.name) : not(exists(field.name)));
    case 'compare':
      return translatorFor(operand).compare(leaf.operator, leaf.value);
    case 'overlaps':
      return translatorFor(operand).oneOf(leaf.values);
    case 'like':
      return negateIf(
        leaf.negated,
        field.name,
        field.kind === 'keyword' ? translateLike(field, leaf.pattern) : undefined,
      );
    case 'in': {
      const translation = translatorFor(operand).oneOf(leaf.values);
      // `#>>` gives 1000 for a number that was written, and so indexed, as 1e3.
      const isJsonText = leaf.field.path.length > 0 && field.kind === 'keyword';
      if (translation && isJsonText && leaf.values.some(canonicalDecimal)) return orAnyExponent(field, translation);
      return negateIf(leaf.negated, field.name, translation);
    }
  }
}

/** `must_not` alone admits documents without a value, and the opposite of a superset is too small. */
function negateIf(negated: boolean, field: string, translation: Translation | undefined): Translation | undefined {
  if (!negated || !translation) return translation;
  const opposite = (query: Query): Query => allOf([exists(field), not(query)]);
  if (translation.faithful) return faithfully(opposite(translation.superset), translation.exact?.audits);
  const exact = translation.exact && { query: opposite(translation.exact.query), audits: translation.exact.audits };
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
