// What a vector index can test of its inline filter attributes: equality on any type, and ranges of numbers.

import type { Predicate } from '../../../catalog/predicate.js';
import { all, type DynamoCondition, isConstant, junction, not, test } from '../model/expression.js';
import { canBeKey, type KeyAttribute, type VectorIndex } from '../model/layout.js';
import type { DynamoModel } from '../model/table.js';
import { spansTest } from './filter.js';
import { anyValue, pointsOf, type Span, type SpanEnd } from './spans.js';
import { acceptedSpans, type Leaf, Obstacle, storedForm } from './stored-form.js';
import { attributeId, domainOf, keyFieldOf, keyForm, type TupleDomain, withEntityKeys } from './tuple-domain.js';

/** A condition that every matching item passes. */
interface SearchFilter {
  readonly condition: DynamoCondition;
  /** Whether it stands for all of the predicate. */
  readonly isWhole: boolean;
}

const unsent: SearchFilter = { condition: all(), isWhole: false };
/** A search compares numbers as doubles, which tell those of so many digits apart. */
const exactDigits = 15;

export function searchFilterOf(model: DynamoModel, index: VectorIndex, predicate: Predicate): SearchFilter {
  if (predicate.kind === 'opaque') return unsent;
  if ('operands' in predicate) {
    const operands = predicate.operands.map((operand) => searchFilterOf(model, index, operand));
    const conditions = operands.map(({ condition }) => condition);
    const condition = junction(predicate.kind === 'and' ? 'AND' : 'OR', conditions);
    return isConstant(condition) ? unsent : { condition, isWhole: operands.every(({ isWhole }) => isWhole) };
  }
  const filters = index.keys.filter(({ role }) => role !== 'partition');
  const condition = all(...filters.flatMap((key) => leafTest(model, index, key, predicate) ?? []));
  return isConstant(condition) ? unsent : { condition, isWhole: true };
}

function leafTest(model: DynamoModel, index: VectorIndex, key: KeyAttribute, leaf: Leaf): DynamoCondition | undefined {
  const keyField = keyFieldOf(model, index, leaf.field);
  const path = [key.name];
  if (!keyField) return undefined;
  if (keyField.id !== attributeId(key.name)) {
    // A part says which keys its pattern can give.
    const spans = leaf.kind === 'in' && !leaf.negated ? keyForm(leaf, keyField) : undefined;
    if (keyField.place.part === undefined || !spans) return undefined;
    const spansUnder = (domain: TupleDomain): readonly Span[] =>
      withEntityKeys(model, index, [domain])[0]?.get(attributeId(key.name))?.spans ?? anyValue;
    const isFixed = pointsOf(spansUnder(new Map())) !== undefined;
    return isFixed ? undefined : within(key, spansUnder(domainOf(keyField, spans)));
  }
  if (leaf.kind === 'null') return test(leaf.negated ? 'attribute_exists' : 'attribute_not_exists', path);
  if (!('negated' in leaf && leaf.negated)) {
    const spans = keyForm(leaf, keyField);
    return spans && within(key, spans);
  }
  const form = storedForm(leaf, keyField.place, keyField.type);
  const isExact = !(form instanceof Obstacle) && form.exact && form.spans.every(({ low }) => isDistinct(low, key));
  const excluded = isExact ? within(key, form.spans) : undefined;
  // NOT alone is true of a missing attribute.
  return excluded && all(test('attribute_exists', path), not(excluded));
}

function within(key: KeyAttribute, given: readonly Span[]): DynamoCondition | undefined {
  const { spans } = acceptedSpans(given, (text) => canBeKey(text, key));
  if (key.type !== 'N' && !pointsOf(spans)) return undefined;
  const safe = (bound: SpanEnd | undefined): SpanEnd | undefined =>
    bound && { ...bound, inclusive: bound.inclusive || !isDistinct(bound, key) };
  const widened = spans.map(({ low, high }) => ({ low: safe(low), high: safe(high) }));
  const condition = spansTest([key.name], widened, key.type);
  return isConstant(condition) ? undefined : condition;
}

function isDistinct(bound: SpanEnd | undefined, { type }: KeyAttribute): boolean {
  return type !== 'N' || (bound?.text.replace(/^[-0.]+|\./g, '').length ?? 0) <= exactDigits;
}
