import type { Path } from '../../../catalog/columns.js';
import { spellingOf } from '../../../catalog/values/stored.js';
import { allOf, everything, exists, not, nothing, type Query, terms } from '../dsl/query.js';
import {
  ignoresUnmapped,
  integerRanges,
  type MappedField,
  type Mappings,
  mappedFields,
  type Property,
  typeOf,
} from './mapping.js';

export type FieldKind = 'keyword' | 'integer' | 'float' | 'boolean' | 'date' | 'text';

const kinds = new Map<string, FieldKind>([
  ...[...integerRanges.keys()].map((type): [string, FieldKind] => [type as string, 'integer']),
  ...['double', 'float', 'half_float', 'scaled_float'].map((type): [string, FieldKind] => [type, 'float']),
  ['keyword', 'keyword'],
  ['boolean', 'boolean'],
  ['date', 'date'],
  ['date_nanos', 'date'],
  ['text', 'text'],
]);

/** What the indexes of a table hold for one field of `_source`. */
export interface IndexedField {
  /** The field's dotted name in `_source`. */
  readonly path: string;
  /** The field's name in queries: the path, or its keyword sub-field. */
  readonly name: string;
  readonly type: string;
  readonly kind: FieldKind;
  readonly docValues: boolean;
  /** With `index: false`, searches go through its doc values. */
  readonly docValuesOnly: boolean;
  /** Strings of more UTF-16 units than this are not indexed. */
  readonly ignoreAbove: number;
  readonly scalingFactor: number;
  readonly normalized: boolean;
  /** The owner of the index says, in the mapping, that no document holds a list here. */
  readonly vouchedSingle: boolean;
  /** Why the index may hold values that `_source` does not. */
  readonly surplus: string | undefined;
  /** Matches at least the documents whose value `_source` holds and the index does not. */
  readonly unindexed: Query;
  /** Matches the documents with a value that `ignore_malformed` let in, which `unindexed` need not match. */
  readonly malformed: Query;
  /** Whether `unindexed` also matches documents that have no value at all. */
  readonly unindexedMayBeNull: boolean;
  /** An audit has found unindexed values, and the mapping of today does not explain them. */
  readonly hasGaps: boolean;
  /** The cluster refuses ranges and patterns on the field. */
  readonly termsOnly: boolean;
}

/**
 * What a cluster may refuse: ranges and patterns on keywords, if `search.allow_expensive_queries` is off, and before 2.12
 * any search of a field that has only doc values.
 */
export type Restriction = 'expensive queries' | 'doc value queries';

/** What is known of a table's indexes beyond their mappings. */
export interface Evidence {
  /** The setting `index.mapping.ignore_malformed`. */
  readonly ignoresMalformed: boolean;
  /** The fields, by their name in queries, in which an audit has found unindexed values. */
  readonly gaps?: readonly string[];
  readonly restrictions?: readonly Restriction[];
  /** Paths that the security plugin shows differently from how it indexes them. */
  readonly masked?: readonly string[];
  /** Paths that earlier mappings copied other fields to. The copies stay in the index. */
  readonly copyTargets?: readonly string[];
}

type Findings = Exclude<keyof Evidence, 'ignoresMalformed'>;

/** The mappings of a table's indexes, merged. */
export class Layout {
  /** The dimensions of each knn_vector field, by its path. */
  readonly vectorLengths: ReadonlyMap<string, number>;
  /** How many fields the indexes map, each counted for every index. */
  readonly size: number;
  private readonly fields: ReadonlyMap<string, ReadonlyMap<string, MappedField>>;
  private readonly merged = new Map<string, IndexedField | string>();

  constructor(
    readonly target: string,
    readonly mappings: Mappings,
    readonly evidence: Evidence,
  ) {
    this.fields = new Map([...mappings].map(([index, mapping]) => [index, mappedFields(mapping)]));
    this.size = [...this.fields.values()].reduce((sum, fields) => sum + fields.size, 0);
    this.vectorLengths = new Map(
      [...this.fields.values()].flatMap((fields) =>
        [...fields].flatMap(([path, { property }]) =>
          property.type === 'knn_vector' ? [[path, property.dimension ?? 0] as const] : [],
        ),
      ),
    );
  }

  /** Whether `ignore_malformed` may have let in a value of any field. */
  get takesMalformed(): boolean {
    const fields = [...this.fields.values()].flatMap((each) => [...each.values()]);
    return this.evidence.ignoresMalformed || fields.some(({ property }) => property.ignore_malformed);
  }

  /** The dotted names of all mapped fields. */
  paths(): string[] {
    return [...new Set([...this.fields.values()].flatMap((fields) => [...fields.keys()]))];
  }

  indexedFields(): IndexedField[] {
    return this.paths()
      .map((path) => this.field(path))
      .filter((field) => typeof field !== 'string');
  }

  /** The layout with further evidence. It is the same object if none of that is new. */
  with<Name extends Findings>(name: Name, found: NonNullable<Evidence[Name]>): Layout {
    const known = this.evidence[name] ?? [];
    const all = [...new Set([...known, ...found])];
    if (all.length === known.length) return this;
    return new Layout(this.target, this.mappings, { ...this.evidence, [name]: all });
  }

  /** The layout with the `copy_to` targets of the one that it replaces. */
  after(earlier: Layout): Layout {
    const mapped = earlier.paths().filter((path) => earlier.mapped(path).some(({ copiedTo }) => copiedTo));
    return this.with('copyTargets', [...(earlier.evidence.copyTargets ?? []), ...mapped]);
  }

  /** The dotted name of the field that a column's path leads to, following an alias field. */
  fieldPath(path: Path): string {
    const name = path.join('.');
    return this.properties(name).find(({ type }) => type === 'alias')?.path ?? name;
  }

  /**
   * A text that changes with anything that decides which values of the path an index skips, or which of them a search
   * allows for.
   */
  rulesFor(index: string, path: string): string {
    return JSON.stringify([this.mappings.has(index), this.propertyIn(index, path), this.field(path)]);
  }

  /** The path's property in each index that maps it. */
  properties(path: string): Property[] {
    return this.mapped(path).map(({ property }) => property);
  }

  propertyIn(index: string, path: string): Property | undefined {
    return this.fields.get(index)?.get(path)?.property;
  }

  /** Whether a search by the path's name reaches it in every index that may hold it. */
  isReachable(path: string): boolean {
    return this.mapped(path).every(({ reachable }) => reachable) && !this.isIgnoredSomewhere(path);
  }

  /** The field, or the reason why the index is of no use for it. */
  field(path: string): IndexedField | string {
    const field = this.merged.get(path) ?? this.merge(path);
    this.merged.set(path, field);
    return field;
  }

  private mapped(path: string): MappedField[] {
    return [...this.fields.values()].flatMap((fields) => fields.get(path) ?? []);
  }

  private merge(path: string): IndexedField | string {
    if (this.evidence.masked?.includes(path)) return `the security plugin masks or hides ${path}`;
    const mapped = this.mapped(path);
    const needsIndex = this.evidence.restrictions?.includes('doc value queries') ?? false;
    const [first, ...others] = mapped.map((field) => indexedForm(path, field, needsIndex));
    if (first === undefined) return `${path} is not mapped`;
    if (typeof first === 'string') return first;

    const forms = [first, ...others.filter((other) => typeof other !== 'string')];
    if (forms.length < mapped.length || forms.some((form) => signature(form) !== signature(first))) {
      return `the indexes map ${path} in different ways`;
    }

    const { name, property, kind } = first;
    const any = (test: (property: Property) => unknown): boolean => forms.some((form) => test(form.property));
    const ignoreAbove = Math.min(...forms.map((form) => form.property.ignore_above ?? Infinity));
    const hasGaps = this.evidence.gaps?.includes(name) ?? false;
    const mayBeLate = hasGaps || mapped.some((field) => field.lateMappable) || this.isIgnoredSomewhere(path);
    const takesMalformed =
      kind !== 'keyword' && kind !== 'text' && any((each) => each.ignore_malformed ?? this.evidence.ignoresMalformed);

    // A sub-field may be younger than its parent, and the parent's presence tells such documents from those with no value.
    const isSubField = name !== path;
    const parentTells = isSubField && !mayBeLate && mapped.every((field) => field.property.index !== false);
    const mayLack = isSubField || mayBeLate || ignoreAbove < Infinity;
    // A value copied in from another field hides that the document's own was skipped.
    const isCopiedTo = mapped.some((field) => field.copiedTo) || this.evidence.copyTargets?.includes(path);
    const lacking = isCopiedTo ? everything : allOf([parentTells ? exists(path) : everything, not(exists(name))]);
    const nullValueSurplus = any((each) => each.null_value !== undefined)
      ? 'null_value stands in for nulls'
      : undefined;
    return {
      path,
      name,
      type: typeOf(property),
      kind,
      docValues: kind !== 'text' && !any((each) => each.doc_values === false),
      docValuesOnly: any((each) => each.index === false),
      ignoreAbove,
      scalingFactor: Number(spellingOf(property.scaling_factor ?? 1)),
      normalized: any((each) => each.normalizer),
      vouchedSingle: mapped.every((field) => field.property.meta?.pgspan === 'single'),
      surplus: isCopiedTo ? 'copy_to adds values of other fields' : nullValueSurplus,
      unindexed: mayLack ? lacking : nothing,
      malformed: takesMalformed ? terms('_ignored', [name]) : nothing,
      unindexedMayBeNull: mayLack && !parentTells,
      hasGaps,
      termsOnly: kind === 'keyword' && (this.evidence.restrictions?.includes('expensive queries') ?? false),
    };
  }

  /** Whether an index that does not map the path may hold it all the same. */
  private isIgnoredSomewhere(path: string): boolean {
    const steps = path.split('.');
    return [...this.mappings].some(([index, mapping]) => {
      if (this.propertyIn(index, path)) return false;
      const parents = steps.flatMap((_, depth) => this.propertyIn(index, steps.slice(0, depth).join('.')) ?? []);
      return [mapping, ...parents].some(
        (parent) => ignoresUnmapped(parent) || parent.enabled === false || typeOf(parent) !== 'object',
      );
    });
  }
}

interface Form {
  readonly name: string;
  readonly property: Property;
  readonly kind: FieldKind;
}

function indexedForm(path: string, { property, reachable }: MappedField, needsIndex: boolean): Form | string {
  if (!reachable) return `${path} is nested, disabled or left out of _source`;
  // Field names in `exists` are patterns.
  if (path.includes('*')) return `the name ${path} holds a wildcard`;
  const keywords = Object.entries(property.type === 'text' ? (property.fields ?? {}) : {})
    .filter(([, sub]) => sub.type === 'keyword' && isSearchable(sub, needsIndex))
    .sort(([, left], [, right]) => Number('normalizer' in left) - Number('normalizer' in right));
  const [subName, sub] = keywords[0] ?? [];
  if (sub) return { name: `${path}.${subName}`, property: sub, kind: 'keyword' };

  const kind = kinds.get(typeOf(property));
  if (kind === undefined) return `${path} is of type ${typeOf(property)}, which compares in its own way`;
  return isSearchable(property, needsIndex) ? { name: path, property, kind } : `${path} is not indexed`;
}

function isSearchable({ type, index, doc_values }: Property, needsIndex: boolean): boolean {
  return index !== false || (!needsIndex && type !== 'text' && doc_values !== false);
}

function signature({ name, property }: Form): string {
  return JSON.stringify([name, property.type, property.scaling_factor]);
}
