import type { FoundColumn } from '../../../catalog/columns.js';
import { wideningNumbers } from '../../../catalog/retyping.js';
import type { ScalarType } from '../../../catalog/table.js';
import { isList, type Stored } from '../../../catalog/values/stored.js';
import { fittingType, storedValues } from '../decode/decoder.js';
import { leavesOf } from '../decode/source-path.js';
import type { Layout } from '../mapping/layout.js';
import { isInSource, type Property, typeOf, vectorElements } from '../mapping/mapping.js';
import type { Survey } from './survey.js';

const mappingTypes: [ScalarType, string[]][] = [
  [
    'text',
    ['keyword', 'text', 'constant_keyword', 'wildcard', 'match_only_text', 'search_as_you_type', 'ip', 'version'],
  ],
  ['smallint', ['byte', 'short']],
  ['integer', ['integer']],
  ['bigint', ['long']],
  ['numeric', ['unsigned_long']],
  // `_source` keeps 19.99 as it was written, and as a real that would not equal 19.99.
  ['double precision', ['double', 'float', 'half_float', 'scaled_float']],
  ['boolean', ['boolean']],
  ['timestamptz', ['date', 'date_nanos']],
  ['bytea', ['binary']],
];
const columnTypes = new Map(mappingTypes.flatMap(([type, names]) => names.map((name) => [name, type])));

/** The mapped fields, typed by their mappings and by what the survey saw in them. */
export function foundColumns(layout: Layout, survey: Survey): FoundColumn[] {
  const children = new Map<string, string[]>();
  for (const path of layout.paths()) {
    if (![...layout.mappings.values()].some((mapping) => isInSource(mapping, layout.fieldPath([path])))) continue;
    const parent = path.slice(0, path.lastIndexOf('.') + 1);
    const siblings = children.get(parent) ?? [];
    children.set(parent, siblings);
    siblings.push(path);
  }

  const membersOf = (prefix: string, inList: boolean): FoundColumn[] =>
    (children.get(prefix) ?? []).flatMap((path): FoundColumn | [] => {
      const target = layout.fieldPath([path]);
      const mapped = [...new Set(layout.properties(target).map(typeOf))];
      const named = { name: path.slice(prefix.length), comment: mapped.join(' or ') };
      if (mapped.join() === 'knn_vector') {
        const vector = vectorType(layout.properties(target));
        // The vectors of a list of objects would run together in one column, so they stay in their objects.
        return inList ? [] : { ...named, ...vector, definition: JSON.stringify(vector) };
      }
      const common = commonType(mapped);
      const values = storedValues(survey.sample, target, common, layout);
      const type = fittingType(common, values);
      const several = inList || survey.multiValued.has(target) || areLists(values);
      return {
        ...named,
        type,
        array: several && type !== 'jsonb',
        definition: common,
        sample: () => values,
        members: membersOf(`${path}.`, several || mapped.includes('nested')),
      };
    });
  return membersOf('', false);
}

/** A scalar column holds a list of one value too, so such lists count only where no value stands bare. */
function areLists(values: readonly Stored[]): boolean {
  return values.some((value) => leavesOf(value).length > 1) || (values.length > 0 && values.every(isList));
}

function vectorType(properties: readonly Property[]): Pick<FoundColumn, 'type' | 'array' | 'dimensions'> {
  // Each number of a binary vector is eight of its dimensions, so pgvector's distances would mean nothing.
  if (properties.every((property) => vectorElements(property) === 'binary')) return { type: 'smallint', array: true };
  const lengths = new Set(properties.map((each) => (vectorElements(each) === 'binary' ? undefined : each.dimension)));
  const [dimensions] = lengths.size === 1 ? lengths : [];
  return { type: 'vector', array: false, ...(dimensions !== undefined && { dimensions }) };
}

function commonType(mapped: readonly string[]): ScalarType {
  const types = [...new Set(mapped.map((type) => columnTypes.get(type) ?? 'jsonb'))];
  if (types.length === 1 || types.includes('jsonb')) return types.length === 1 ? (types[0] ?? 'jsonb') : 'jsonb';
  const widths = types.map((type) => wideningNumbers.indexOf(type === 'double precision' ? 'numeric' : type));
  return widths.includes(-1) ? 'text' : (wideningNumbers[Math.max(...widths)] ?? 'numeric');
}
