import type { PlacedColumn } from '../../../catalog/columns.js';
import type { Distance } from '../../../catalog/read.js';
import type { Layout } from '../mapping/layout.js';
import { type Property, typeOf, vectorElements } from '../mapping/mapping.js';
import type { IndexLimits } from '../mapping/table-model.js';

/** What the indexes of a table agree on for one `knn_vector` field. */
export interface VectorIndex {
  /** The field's own name, since a k-NN query on an alias field finds nothing. */
  readonly name: string;
  readonly distance: Distance;
  readonly dimensions: number;
  readonly holdsBytes: boolean;
  readonly takesFilter: boolean;
  /** Set if some of the table's indexes do not map the field. */
  readonly partial: boolean;
}

const distances = new Map<string, Distance>([
  ['cosinesimil', 'cosine'],
  ['l2', 'l2'],
  ['innerproduct', 'inner product'],
]);

/** The index behind a column, or the reason why there is none. */
export function vectorIndexOf(column: PlacedColumn, layout: Layout, { knn }: IndexLimits): VectorIndex | string {
  const name = layout.fieldPath(column.path);
  const mapped = [...layout.mappings.keys()].flatMap((index) => {
    const property = layout.propertyIn(index, name);
    return property ? [{ property, settings: knn.get(index) }] : [];
  });
  const [first] = mapped;
  if (!first || column.type !== 'vector' || mapped.some(({ property }) => typeOf(property) !== 'knn_vector')) {
    return `${name} is not a knn_vector field in every index`;
  }
  if (!layout.isReachable(name)) return `${name} is nested, or not indexed everywhere`;
  if (mapped.some(({ settings }) => settings?.enabled === false))
    return 'index.knn is off, so there is no vector index';
  const { dimension: dimensions, model_id: model } = first.property;
  if (model !== undefined || dimensions === undefined) return `a trained model decides the space type of ${name}`;

  const spaceOf = ({ property, settings }: typeof first): string =>
    property.method?.space_type ?? property.space_type ?? defaultSpace(property, settings?.space);
  const signature = (each: typeof first): string =>
    [spaceOf(each), each.property.dimension, vectorElements(each.property)].join();
  if (mapped.some((each) => signature(each) !== signature(first))) return `the indexes map ${name} in different ways`;
  const distance = distances.get(spaceOf(first));
  if (!distance) return `${name} is indexed for the space type ${spaceOf(first)}`;

  return {
    name,
    distance,
    dimensions,
    holdsBytes: vectorElements(first.property) === 'byte',
    takesFilter: mapped.every(({ property, settings }) => (property.method?.engine ?? settings?.engine) !== 'nmslib'),
    partial: mapped.length < layout.mappings.size,
  };
}

function defaultSpace(property: Property, ofIndex = 'l2'): string {
  return vectorElements(property) === 'binary' ? 'hamming' : ofIndex;
}
