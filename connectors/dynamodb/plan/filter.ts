// Predicates as filter expressions.

import type { Path } from '../../../catalog/columns.js';
import type { Predicate } from '../../../catalog/predicate.js';
import { parseLike } from '../../../catalog/values/like.js';
import { all, any, type DynamoCondition, hasType, hasValue, junction, not, test } from '../model/expression.js';
import { attributeFrom, type StoredType } from '../model/item.js';
import type { TableIndex } from '../model/layout.js';
import { inBatches } from '../model/limits.js';
import type { DynamoModel } from '../model/table.js';
import { isExactTest, pointOf, pointsOf, type Span, spanTest } from './spans.js';
import { Obstacle, type Place, placeOf, storedForm, usualType, type ValueLeaf } from './stored-form.js';

/** A predicate as a filter expression that drops no item which would convert and match. */
interface Filter {
  readonly condition: DynamoCondition;
  /** A form that passes no other item either, so that DynamoDB can count. Only keys, whose type is known, have one. */
  readonly exact?: DynamoCondition;
  /** Why some of the predicate is missing from the condition. */
  readonly obstacle?: string;
}

const maxInOperands = 100;
/** No expression of 4 KB has room for more values. */
const maxValues = 1400;
export const tooLong = "the filter would pass DynamoDB's limits on expressions";
/** The texts that do not begin like an ISO date of the years 1900 to 2199. */
const unlikeDates: readonly Span[] = [
  { high: { text: '19', inclusive: false } },
  { low: { text: '22', inclusive: true } },
];

export function filterOf(model: DynamoModel, index: TableIndex, predicate: Predicate): Filter {
  if (predicate.kind === 'opaque') return refused('DynamoDB has no form of this condition');
  if ('operands' in predicate) {
    const kind = predicate.kind === 'and' ? 'AND' : 'OR';
    const operands = predicate.operands.map((operand) => filterOf(model, index, operand));
    const exact = operands.map((operand) => operand.exact);
    const conditions = operands.map(({ condition }) => condition);
    return {
      condition: junction(kind, conditions),
      exact: exact.every((each) => each !== undefined) ? junction(kind, exact) : undefined,
      obstacle: operands.find(({ obstacle }) => obstacle)?.obstacle,
    };
  }
  const place = placeOf(model, predicate.field);
  if (place instanceof Obstacle) return refused(place.obstacle);
  if (place.part !== undefined) return refused('a filter expression cannot take a key apart');
  return predicate.kind === 'null' ? nullFilter(place, predicate.negated) : valueFilter(model, index, predicate, place);
}

/** What every item of an entity satisfies, one condition for each key. */
export function entityFilters({ entity }: DynamoModel): DynamoCondition[] {
  return (entity?.required ?? []).map(({ key, pattern: { prefix, parts } }) => {
    if (prefix === '') return test('attribute_exists', [key.name]);
    return test(parts.length === 0 ? '=' : 'begins_with', [key.name], attributeFrom(prefix, key.type));
  });
}

function refused(obstacle: string): Filter {
  return { condition: all(), obstacle };
}

function nullFilter({ path, scalar }: Place, negated: boolean): Filter {
  const condition = negated ? hasValue(path) : not(hasValue(path));
  // In a scalar column, [] and [NULL] are NULL too.
  return { condition: negated || !scalar ? condition : any(condition, hasType(path, 'L')) };
}

function valueFilter(model: DynamoModel, index: TableIndex, leaf: ValueLeaf, place: Place): Filter {
  const { path } = place;
  const key = [...model.layout.primary.keys, ...index.keys].find(({ name }) => place.scalar && name === path[0]);
  const type = key?.type ?? usualType(place);
  const form = storedForm(leaf, place, type);
  if (form instanceof Obstacle) return refused(form.obstacle);
  if (form.spans.length > maxValues) return refused(tooLong);
  if (leaf.kind === 'compare' && type === 'S' && /[\ud800-\uffff]/.test(leaf.value)) {
    return refused('stores differ on how a filter orders characters beyond U+D7FF');
  }

  // "5" converts to 5 and ["a"] to 'a', and a value that does not convert must raise its error, so other types pass.
  const otherThan = (usual: string): DynamoCondition => (key ? any() : all(hasValue(path), not(hasType(path, usual))));
  if (leaf.kind === 'overlaps') {
    const members = type === 'BOOL' ? undefined : pointsOf(form.spans);
    if (!members) return refused(`DynamoDB has no sets of ${place.type}`);
    const tests = members.map((member) => test('contains', path, attributeFrom(member, type)));
    return { condition: any(junction('OR', tests), otherThan(`${type}S`)) };
  }
  if (type === 'BOOL' && leaf.kind === 'compare') return refused('DynamoDB does not order booleans');

  // Text that is no ISO date must raise its error too.
  const isIso = type === 'S' && place.type !== 'text';
  const within = spansTest(path, isIso && !key ? [...form.spans, ...unlikeDates] : form.spans, type);
  const exact = form.exact && form.spans.every((span) => isExactTest(span, type));
  if (leaf.kind !== 'compare' && leaf.negated) {
    if (!exact) return refused('DynamoDB can only approximate the condition, so its negation would lose rows');
    // NOT alone is true of a missing attribute.
    return key ? { condition: not(within), exact: not(within) } : { condition: all(hasValue(path), not(within)) };
  }
  const condition = any(
    leaf.kind === 'like' && !exact ? all(within, infixTest(path, leaf.pattern)) : within,
    otherThan(type),
  );
  return { condition, exact: key && exact ? condition : undefined };
}

export function spansTest(path: Path, spans: readonly Span[], type: StoredType): DynamoCondition {
  const points = spans.flatMap((span) => pointOf(span) ?? []).map((text) => attributeFrom(text, type));
  const tests = spans.filter((span) => pointOf(span) === undefined).map((span) => spanTest(path, span, type));
  const lists = inBatches(points, maxInOperands).map((list) => test(list.length === 1 ? '=' : 'IN', path, ...list));
  return junction('OR', [...tests, ...lists]);
}

function infixTest(path: Path, pattern: string): DynamoCondition {
  const literals = parseLike(pattern)?.flatMap((part, at) => (part.kind === 'literal' && at > 0 ? [part.text] : []));
  return junction('AND', literals?.map((text) => test('contains', path, { S: text })) ?? []);
}
