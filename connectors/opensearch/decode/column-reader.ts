import {
  namesWithColumns,
  nestsDottedKeys,
  type Path,
  type PlacedColumn,
  splitAtDots,
} from '../../../catalog/columns.js';
import type { Value } from '../../../catalog/table.js';
import { converterFor, dateOf, fits, scalarConverter } from '../../../catalog/values/convert.js';
import { ExactNumber, isList, type Stored, type StoredObject } from '../../../catalog/values/stored.js';
import type { Hit } from '../dsl/response.js';
import type { Layout } from '../mapping/layout.js';
import { typeOf } from '../mapping/mapping.js';
import { plainDateReader, restoredDate } from './dates.js';
import { fieldsTakingBlanks, ignoredMember, isMalformed, wellFormedPart } from './malformed.js';
import { leavesOf, objectAt, unfolded, valueAt } from './source-path.js';

/**
 * A `quick` search asks for the wanted fields alone. OpenSearch then passes their numbers through doubles, so 1.50
 * arrives as 1.5. A `careful` one asks for `_source` untouched, and for OpenSearch's own reading of dates.
 */
type Care = 'quick' | 'careful';

/** A quick search met a value that takes a careful one. */
export class NeedsCare extends Error {
  constructor(readonly column: string) {
    super();
  }
}

interface ColumnReader {
  read(hit: Hit): Value | null;
  /** What to ask of `_source`. Undefined for all of it, untouched. */
  readonly includes: readonly string[] | undefined;
  /** The field that OpenSearch is to read as a date. */
  readonly dateField?: string;
}

const noSource: StoredObject = {};

const metaReaders = new Map<string, ColumnReader['read']>([
  ['_id', (hit) => hit._id],
  ['_index', (hit) => hit._index],
  ['_routing', (hit) => hit._routing ?? ''],
]);

export function isMeta(name: string): boolean {
  return metaReaders.has(name);
}

export function columnReader(
  column: PlacedColumn,
  allColumns: readonly PlacedColumn[],
  layout: Layout,
  care: Care,
): ColumnReader {
  if (column.path.length === 0) return extraReader(column, allColumns, layout);
  const name = layout.fieldPath(column.path);
  const meta = metaReaders.get(name);
  if (meta) {
    const convert = converterFor(column);
    return { read: (hit) => convert(meta(hit)), includes: [] };
  }

  const path = name === column.path.join('.') ? column.path.flatMap(splitAtDots) : name.split('.');
  const position = path.findIndex((step) => typeof step === 'number');
  const includes = [(position < 0 ? path : path.slice(0, position)).join('.')];
  const types = layout.properties(name).map(typeOf);
  const isAll = (test: RegExp): boolean => types.length > 0 && types.every((type) => test.test(type));
  const stored = finder(column, path, allColumns, layout);
  const find = withoutVoids(column, withoutMalformed(column, name, stored, layout));

  if (isAll(/^date(?:_nanos)?$/) && (column.type === 'timestamptz' || column.type === 'date') && !column.format) {
    return { ...dateReader(column, name, find, layout, care), includes };
  }
  const convert = converterFor(column);
  if (isAll(/^binary$/) && column.type === 'bytea')
    return { read: (hit) => convert(decodeBase64(find(hit))), includes };
  if (['double precision', 'real', 'vector'].includes(column.type)) {
    return { read: (hit) => convert(find(hit)), includes };
  }
  if (care === 'careful' || ['jsonb', 'numeric', 'bytea'].includes(column.type)) {
    return { read: (hit) => convert(find(hit)), includes: undefined };
  }
  const read = (hit: Hit): Value | null => {
    const value = find(hit);
    if (typeof value !== 'string' && mayBeRespelled(value)) throw new NeedsCare(column.name);
    return convert(value);
  };
  return { read, includes };
}

type Finder = (hit: Hit) => Stored | undefined;

function finder(column: PlacedColumn, path: Path, allColumns: readonly PlacedColumn[], layout: Layout): Finder {
  const name = path.join('.');
  const properties = layout.properties(name);
  const mayBeObject = column.type === 'jsonb' || column.type === 'bytea' || properties.some((each) => each.properties);
  const lookUp = mayBeObject || path.some((step) => typeof step === 'number') ? objectAt : valueAt;
  const find: Finder = (hit) => lookUp(hit._source ?? noSource, path);
  if (properties.some(({ type }) => type === 'constant_keyword')) {
    return (hit) => find(hit) ?? layout.propertyIn(hit._index, name)?.value;
  }
  return mayBeObject && nestsDottedKeys(column, allColumns) ? (hit) => unfolded(find(hit) ?? null) : find;
}

/** A malformed value is NULL, as the cluster has it, unless the column was declared with a type that holds it. */
function withoutMalformed(column: PlacedColumn, name: string, find: Finder, layout: Layout): Finder {
  return (hit) => {
    const value = find(hit);
    if (!isMalformed(hit, name, value, layout) || (column.declared && fits(value, column))) return value;
    return wellFormedPart(hit, name, value, layout);
  };
}

/** To OpenSearch a null in a list is no value, nor is `""` beside a number. So `[5, null]` is a list of one. */
function withoutVoids({ type, array }: PlacedColumn, find: Finder): Finder {
  if (array || type === 'jsonb' || type === 'vector' || type === 'bytea') return find;
  const takesBlanks = type === 'text' || type === 'boolean';
  return (hit) => {
    const value = find(hit);
    if (!isList(value)) return value;
    const leaves = leavesOf(value);
    const filled = takesBlanks ? leaves : leaves.filter((leaf) => leaf !== '');
    return filled.length === 1 ? filled : leaves.length <= 1 ? leaves : value;
  };
}

function mayBeRespelled(value: Stored | undefined): boolean {
  if (typeof value === 'number') return !Number.isSafeInteger(value);
  if (value instanceof ExactNumber) return /[.e]/i.test(value.text);
  return isList(value) && value.some(mayBeRespelled);
}

function decodeBase64(value: Stored | undefined): Stored | undefined {
  if (isList(value)) return value.map((element) => decodeBase64(element) ?? null);
  if (typeof value !== 'string') return value;
  // Unless it has doc values, a binary field takes any text. That stays as it is.
  return /^[\w+/\s-]*={0,2}\s*$/.test(value) ? Buffer.from(value, 'base64') : value;
}

function dateReader(
  column: PlacedColumn,
  name: string,
  find: Finder,
  layout: Layout,
  care: Care,
): Omit<ColumnReader, 'includes'> {
  const narrow = (timestamp: Value | undefined): Value | undefined =>
    column.type === 'date' ? dateOf(timestamp) : timestamp;
  const readPlain = plainDateReader(layout.properties(name));
  if (readPlain && care === 'quick') {
    const convert = converterFor(column, (value) => {
      const timestamp = readPlain(value);
      if (timestamp === undefined && !isList(value)) throw new NeedsCare(column.name);
      return narrow(timestamp);
    });
    const read = (hit: Hit): Value | null => {
      if (!layout.mappings.has(hit._index)) throw new NeedsCare(column.name);
      return convert(find(hit));
    };
    return { read };
  }

  const readIso = scalarConverter('timestamptz');
  const read = (hit: Hit): Value | null => {
    const value = find(hit);
    const stored = leavesOf(value);
    const readings = hit.fields?.[name] ?? [];
    // OpenSearch leaves out what it cannot read, and the rest can then not be paired up.
    const paired = new Map(readings.length === stored.length ? stored.map((each, at) => [each, readings[at]]) : []);
    return converterFor(column, (each) => {
      const reading = paired.get(each);
      const plain = layout.mappings.has(hit._index) ? readPlain?.(each) : undefined;
      return narrow(plain ?? (reading ? restoredDate(reading, each) : readIso(each)));
    })(value);
  };
  return { read, dateField: name };
}

/** Tells the members of a document that a column shows from those that belong in `_extra`. */
export function placementOf(allColumns: readonly PlacedColumn[]): (name: string) => boolean {
  const placed = namesWithColumns(allColumns);
  const objects = namesWithColumns(allColumns.filter(({ type }) => type === 'jsonb'));
  return (name) => placed.has(name) || objects.has(name.split('.', 1).join());
}

function extraReader(column: PlacedColumn, allColumns: readonly PlacedColumn[], layout: Layout): ColumnReader {
  const isPlaced = placementOf(allColumns);
  const convert = converterFor(column);
  const blankable = fieldsTakingBlanks(layout);
  const read = (hit: Hit): Value | null => {
    const source = hit._source ?? noSource;
    const rest = Object.keys(source)
      .filter((name) => !isPlaced(name))
      .map((name): [string, Stored] => [name, source[name] ?? null]);
    const ignored: [string, Stored][] = [];
    for (const name of hit._ignored ? [...hit._ignored, ...blankable] : blankable) {
      const value = valueAt(source, name.split('.'));
      if (value !== undefined && isMalformed(hit, name, value, layout)) ignored.push([name, value]);
    }
    if (ignored.length > 0) rest.push([ignoredMember, Object.fromEntries(ignored)]);
    return rest.length === 0 ? null : convert(Object.fromEntries(rest));
  };
  return { read, includes: undefined };
}
