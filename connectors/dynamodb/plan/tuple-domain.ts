// What a filter says of the keys of an index, in one normal form.

import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { Entity, PatternedKey } from '../model/entity.js';
import type { KeyType } from '../model/item.js';
import { hasKey, type TableIndex } from '../model/layout.js';
import { spellingsOf } from '../model/spelling.js';
import type { DynamoModel, SpelledKey } from '../model/table.js';
import {
  anyValue,
  intersection,
  point,
  pointsOf,
  prefixOf,
  type Span,
  type SpanEnd,
  startingWith,
  union,
} from './spans.js';
import { Obstacle, type Place, placeOf, storedForm, type ValueLeaf } from './stored-form.js';

interface ValueSet {
  readonly type: KeyType;
  readonly spans: readonly Span[];
}

/** The items in which each listed key attribute or entity part exists and has one of these values. By `KeyField.id`. */
export type TupleDomain = ReadonlyMap<string, ValueSet>;

/** A field that shows a key attribute of an index, or a part of an entity's keys. */
export interface KeyField {
  readonly id: string;
  readonly type: KeyType;
  readonly place: Place;
  readonly spelled: SpelledKey | undefined;
}

const maxDomains = 10_000;
const maxPatternKeys = 100_000;
const everything: readonly TupleDomain[] = [new Map()];

export const attributeId = (name: string): string => `attribute ${name}`;
const partId = (name: string): string => `part ${name}`;

/** Undefined for a field that has no bearing on the index's keys. */
export function keyFieldOf(model: DynamoModel, index: TableIndex, field: Field): KeyField | undefined {
  const place = placeOf(model, field);
  if (place instanceof Obstacle || !place.scalar) return undefined;
  const { part, path } = place;
  const type =
    part === undefined ? index.keys.find(({ name }) => name === path[0])?.type : model.entity?.parts.get(part);
  return (
    type && {
      id: part === undefined ? attributeId(String(path[0])) : partId(part),
      type,
      place,
      spelled: model.spelledKeys.get(field.column),
    }
  );
}

/** The stored keys that can satisfy a condition, under each of their spellings. Undefined if any key can. */
export function keyForm(leaf: ValueLeaf, { place, type, spelled }: KeyField): readonly Span[] | undefined {
  if (leaf.kind === 'in' && spelled?.isEnumerable) {
    const texts = leaf.values.flatMap((value) => spellingsOf(spelled, value));
    return union(texts.map(point), type);
  }
  const form = storedForm(leaf, place, type);
  return form instanceof Obstacle ? undefined : form.spans;
}

/** Domains that between them hold every item that passes the filter. They may overlap. */
export function domainsOf(model: DynamoModel, index: TableIndex, filter: readonly Predicate[]): readonly TupleDomain[] {
  return filter.map((predicate) => domainsOfOne(model, index, predicate)).reduce(both, everything);
}

/** Whether the predicate puts bounds on a key of the index, or on a part. */
export function narrows(model: DynamoModel, index: TableIndex, predicate: Predicate): boolean {
  return domainsOfOne(model, index, predicate).every((domain) =>
    [...domain.values()].some(({ spans }) => spans.every(({ low, high }) => low || high)),
  );
}

function domainsOfOne(model: DynamoModel, index: TableIndex, predicate: Predicate): readonly TupleDomain[] {
  if (predicate.kind === 'opaque') return everything;
  if (predicate.kind === 'and') return domainsOf(model, index, predicate.operands);
  if (predicate.kind === 'or') {
    const domains = predicate.operands.flatMap((operand) => domainsOfOne(model, index, operand));
    return domains.some(({ size }) => size === 0) ? everything : domains;
  }

  const keyField = keyFieldOf(model, index, predicate.field);
  if (!keyField || (predicate.kind === 'null' && !predicate.negated)) return everything;
  // Whatever else a condition says, it says that the value exists, which is what a sparse index asks.
  const saysMore = predicate.kind !== 'null' && !('negated' in predicate && predicate.negated);
  const spans = (saysMore ? keyForm(predicate, keyField) : undefined) ?? anyValue;
  return spans.length === 0 ? [] : [domainOf(keyField, spans)];
}

export function domainOf({ id, type }: KeyField, spans: readonly Span[]): TupleDomain {
  return new Map([[id, { type, spans }]]);
}

function both(left: readonly TupleDomain[], right: readonly TupleDomain[]): readonly TupleDomain[] {
  if (left === everything) return right;
  const tooMany = Math.min(left.length, right.length) > 1 && left.length * right.length > maxDomains;
  const others = tooMany ? [enclosing(right)] : right;
  return left.flatMap((domain) => others.flatMap((other) => overlap(domain, other) ?? []));
}

/** Undefined if no item can be in both. */
export function overlap(left: TupleDomain, right: TupleDomain): TupleDomain | undefined {
  const common = new Map(left);
  for (const [id, { type, spans }] of right) {
    const shared = intersection(left.get(id)?.spans ?? anyValue, spans, type);
    if (shared.length === 0) return undefined;
    common.set(id, { type, spans: shared });
  }
  return common;
}

/** One domain that holds them all. */
function enclosing(domains: readonly TupleDomain[]): TupleDomain {
  const common = [...(domains[0] ?? [])].filter(([id]) => domains.every((domain) => domain.has(id)));
  return new Map(
    common.map(([id, { type }]) => {
      const spans = domains.flatMap((domain) => domain.get(id)?.spans ?? []);
      return [id, { type, spans: union(spans, type) }];
    }),
  );
}

/** Adds what the entity's patterns, filled with each domain's parts, say of the index's keys. */
export function withEntityKeys(
  { entity }: DynamoModel,
  index: TableIndex,
  domains: readonly TupleDomain[],
): readonly TupleDomain[] {
  return entity ? domains.flatMap((domain) => withPatterns(entity, index, domain) ?? []) : domains;
}

function withPatterns(entity: Entity, index: TableIndex, domain: TupleDomain): TupleDomain | undefined {
  const impliesKeys = (part: string): boolean => domain.has(partId(part)) && !entity.unindexedParts.has(part);
  // Under a pattern such as `state: "{state}"` the part is the key attribute itself, whatever the rest of its group.
  const isGiven = (name: string, defines: readonly string[]): boolean =>
    defines.includes(name) && domain.has(partId(name));
  const valueSets = entity.groups
    .flatMap(({ keys, optional, defines }) =>
      !optional || defines.some(impliesKeys) ? keys : keys.filter(({ key }) => isGiven(key.name, defines)),
    )
    .filter(({ key }) => hasKey(index, key.name))
    .map((patterned): [string, ValueSet] => {
      const { name, type } = patterned.key;
      return [attributeId(name), { type, spans: union(patternSpans(patterned, domain), type) }];
    });
  return overlap(domain, new Map(valueSets));
}

function patternSpans({ key, pattern }: PatternedKey, domain: TupleDomain): readonly Span[] {
  let prefixes = [pattern.prefix];
  for (const { name, suffix } of pattern.parts) {
    const valueSet = domain.get(partId(name));
    if (key.type !== 'S') return valueSet?.type === key.type ? valueSet.spans : anyValue;

    const values = valueSet && pointsOf(valueSet.spans);
    const count = prefixes.length * (valueSet?.spans.length ?? 1);
    if (count > Math.max(maxPatternKeys, valueSet?.spans.length ?? 0)) return prefixes.map(startingWith);
    if (!values) {
      // Numbers do not sort as their text does.
      const spans = valueSet?.type === 'S' ? valueSet.spans : anyValue;
      return prefixes.flatMap((prefix) => spans.map((span) => spanAfter(prefix, span, suffix)));
    }
    prefixes = prefixes.flatMap((prefix) => values.map((value) => prefix + value + suffix));
  }
  return prefixes.map(point);
}

/** The keys that have the prefix, then a value in the span, then the suffix and whatever follows it. */
function spanAfter(prefix: string, span: Span, suffix: string): Span {
  const whole = startingWith(prefix);
  const { low, high } = span;
  const shifted = ({ text, inclusive }: SpanEnd): SpanEnd => ({ text: prefix + text, inclusive });
  const from = low ? shifted(low) : whole.low;
  if (!high) return { low: from, high: whole.high };
  if (suffix === '' || prefixOf(span) !== undefined) return { low: from, high: shifted(high) };
  // 'a' is below 'ab', yet 'a~1' is above it: the bound holds only if the suffix sorts below all its characters.
  const holds = suffix < '\ud800' && [...high.text].every((character) => character > suffix.charAt(0));
  return { low: from, high: holds ? startingWith(prefix + high.text).high : whole.high };
}
