import { matchesPattern } from '../../../catalog/naming.js';
import type { Stored } from '../../../catalog/values/stored.js';

export interface Property {
  readonly type?: string;
  readonly properties?: Readonly<Record<string, Property>>;
  readonly fields?: Readonly<Record<string, Property>>;
  readonly dynamic?: string | boolean;
  readonly enabled?: boolean;
  readonly index?: boolean;
  readonly doc_values?: boolean;
  readonly ignore_above?: number;
  readonly ignore_malformed?: boolean;
  readonly normalizer?: string;
  readonly null_value?: Stored;
  readonly copy_to?: readonly string[];
  readonly format?: string;
  readonly scaling_factor?: Stored;
  readonly meta?: Readonly<Record<string, string>>;
  /** The target of an alias field. */
  readonly path?: string;
  /** The value of a constant_keyword. */
  readonly value?: string;
  /** This and the following members belong to a knn_vector. */
  readonly dimension?: number;
  readonly data_type?: string;
  readonly space_type?: string;
  readonly method?: { readonly engine?: string; readonly space_type?: string };
  readonly model_id?: string;
}

export interface Mapping extends Property {
  readonly _routing?: { readonly required?: boolean };
  readonly _source?: {
    readonly enabled?: boolean;
    readonly includes?: readonly string[];
    readonly excludes?: readonly string[];
  };
}

/** The mapping of each of a table's indexes, by the name of the index. */
export type Mappings = ReadonlyMap<string, Mapping>;

/** A property, with what its surroundings mean for it. */
export interface MappedField {
  readonly property: Property;
  /** A condition on the field's name finds its documents: it is neither nested nor disabled, and is in `_source`. */
  readonly reachable: boolean;
  /** Unmapped members are stored without being indexed, so documents older than this field may hold it unseen. */
  readonly lateMappable: boolean;
  readonly copiedTo: boolean;
}

export type MappingsAnswer = Readonly<Record<string, { readonly mappings: Mapping }>>;

export function mappingsIn(answer: MappingsAnswer): Mappings {
  const indexes = Object.keys(answer).sort();
  return new Map(indexes.map((index) => [index, answer[index]?.mappings ?? {}]));
}

/** The least and the greatest value of each integer type. A literal outside them gets status 400, even in a range. */
export const integerRanges: ReadonlyMap<string | undefined, readonly [bigint, bigint]> = new Map([
  ['byte', [-128n, 127n]],
  ['short', [-32_768n, 32_767n]],
  ['integer', [-(2n ** 31n), 2n ** 31n - 1n]],
  ['long', [-(2n ** 63n), 2n ** 63n - 1n]],
  ['unsigned_long', [0n, 2n ** 64n - 1n]],
]);

export function typeOf(property: Property): string {
  return property.type ?? 'object';
}

/** `float`, `byte`, or `binary` for bits packed into bytes. */
export function vectorElements({ data_type = 'float' }: Property): string {
  return data_type.toLowerCase();
}

export function ignoresUnmapped({ dynamic }: Property, inherited = false): boolean {
  return dynamic === undefined ? inherited : String(dynamic).startsWith('false');
}

/** Every property at any depth, by its dotted name. */
export function mappedFields(mapping: Mapping): Map<string, MappedField> {
  const found: [string, Omit<MappedField, 'copiedTo'>][] = [];
  const visit = (parent: Property, prefix: string, reachable: boolean, lateMappable: boolean): void => {
    for (const [member, property] of Object.entries(parent.properties ?? {})) {
      const name = prefix + member;
      found.push([name, { property, reachable: reachable && isInSource(mapping, name), lateMappable }]);
      const open = reachable && property.type !== 'nested' && property.enabled !== false;
      visit(property, `${name}.`, open, ignoresUnmapped(property, lateMappable));
    }
  };
  visit(mapping, '', mapping.enabled !== false, ignoresUnmapped(mapping));

  const copyTargets = new Set(found.flatMap(([, { property }]) => property.copy_to ?? []));
  return new Map(found.map(([name, field]) => [name, { ...field, copiedTo: copyTargets.has(name) }]));
}

const digests = new WeakMap<Mapping, Map<string, string>>();

/** A text that differs between two mappings if they treat these top-level fields (by default, any) differently. */
export function digestOf(mapping: Mapping = {}, roots?: readonly string[]): string {
  const digest = (): string => {
    if (!roots) return JSON.stringify(mapping);
    const copied = [...mappedFields(mapping).values()].flatMap(({ property }) => property.copy_to ?? []);
    const relevant = copied.filter((target) => roots.includes(target.replace(/\..*/s, '')));
    return JSON.stringify(roots.map((root) => [mapping.dynamic, mapping.properties?.[root], relevant]));
  };
  const [known, key] = [digests.get(mapping) ?? new Map<string, string>(), JSON.stringify(roots ?? null)];
  if (!known.has(key)) digests.set(mapping, known.set(key, digest()));
  return known.get(key) as string;
}

/** Whether `_source` keeps a field. Unless the field is known to be a leaf, keeping one member is enough. */
export function isInSource(
  { _source: { includes = [], excludes = [] } = {} }: Mapping,
  name: string,
  shape?: 'leaf',
): boolean {
  const covers = (pattern: string): boolean => matchesPattern(pattern, name) || matchesPattern(`${pattern}.*`, name);
  const reachesInto = (pattern: string): boolean =>
    !shape && (pattern.startsWith(`${name}.`) || pattern.startsWith('*'));
  return !excludes.some(covers) && (includes.length === 0 || includes.some(covers) || includes.some(reachesInto));
}
