// One vector index of the stand-in. Its search is exact and sees every write, where DynamoDB's does neither.
import { isDeepStrictEqual } from 'node:util';
import type * as sdk from '@aws-sdk/client-dynamodb';
import { canonicalDecimal } from '../../catalog/values/decimal.js';
import type { WireItem, WireValue } from './dynamo-calls.js';
import { demand, SearchCondition } from './search-condition.js';

export interface Definition extends sdk.VectorIndex {
  readonly IndexName: string;
  readonly VectorAttribute: { readonly AttributeName: string };
  readonly Dimensions: number;
}

export interface Search extends Omit<sdk.SearchVectorsInput, 'SearchVector' | 'ExpressionAttributeValues'> {
  readonly SearchVector?: WireValue[];
  readonly ExpressionAttributeValues?: WireItem;
}

interface Entry {
  /** Without the vector. */
  readonly item: WireItem;
  readonly vector: Float32Array;
}

const isWithin = (number: number | undefined, most: number): boolean =>
  number !== undefined && Number.isInteger(number) && number >= 1 && number <= most;

export class VectorIndex {
  readonly attribute: string;
  readonly #entries = new Map<string, Entry>();
  /** The types of the search schema's attributes. */
  readonly #schema = new Map<string, sdk.ScalarAttributeType>();
  readonly #hash: string | undefined;

  constructor(
    readonly definition: Definition,
    private readonly tableKeys: readonly string[],
    attributes: readonly sdk.AttributeDefinition[],
  ) {
    const { IndexName, VectorAttribute, Dimensions, DistanceFunction = '', SearchSchema = [], Projection } = definition;
    demand(/^[\w.-]{3,255}$/.test(IndexName ?? ''), 'IndexName must be 3 to 255 letters, digits, _, . or -');
    demand(VectorAttribute?.AttributeName && Projection, 'VectorAttribute and Projection must not be null');
    demand(isWithin(Dimensions, 4096), 'Number of dimensions must be between 1 and 4096');
    demand(Object.hasOwn(scores, DistanceFunction), 'DistanceFunction must be COSINE, EUCLIDEAN or DOT_PRODUCT');
    const hashes = SearchSchema.filter((element) => element.SearchSchemaElementType === 'HASH');
    demand(hashes.length <= 1 && SearchSchema.length - hashes.length <= 18, 'At most 1 HASH and 18 INLINE_FILTER');
    for (const { AttributeName = '' } of SearchSchema) {
      const type = attributes.find((each) => each.AttributeName === AttributeName)?.AttributeType;
      demand(type, 'One element in SearchSchema is not defined in attribute definitions');
      this.#schema.set(AttributeName, type);
    }
    this.attribute = VectorAttribute.AttributeName;
    this.#hash = hashes[0]?.AttributeName;
  }

  /** Why DynamoDB would refuse to write these attributes. */
  objectionTo(item: WireItem): string | undefined {
    const vector = item[this.attribute];
    if (vector && !this.#isVector(vector.L)) {
      return `Invalid type or size for parameter ${this.attribute}, expected ${this.definition.Dimensions} numbers`;
    }
    const misfit = [...this.#schema].find(([name, type]) => item[name] && !item[name][type]);
    return misfit && `Type mismatch or empty value for Index Key ${misfit[0]}, expected ${misfit[1]}`;
  }

  /** An item that lacks the vector or the HASH attribute, or that was written wrongly before the index, is left out. */
  update(id: string, stored: WireItem | undefined): void {
    this.#entries.delete(id);
    const numbers = stored?.[this.attribute]?.L;
    if (!stored || !numbers || (this.#hash && !stored[this.#hash]) || this.objectionTo(stored)) return;
    const { ProjectionType, NonKeyAttributes = [] } = this.definition.Projection ?? {};
    const projected = [...this.tableKeys, ...this.#schema.keys(), ...NonKeyAttributes];
    const holds = (name: string): boolean =>
      name !== this.attribute && (ProjectionType === 'ALL' || projected.includes(name));
    this.#entries.set(id, { item: pick(stored, holds), vector: floatsOf(numbers) });
  }

  clear(): void {
    this.#entries.clear();
  }

  search(input: Search): object {
    const { TopK, SearchVector, ReturnConsumedCapacity = 'NONE' } = input;
    demand(isWithin(TopK, 100), 'Provided TopK value is out of valid range');
    demand(this.#isVector(SearchVector), `SearchVector must have ${this.definition.Dimensions} dimensions`);
    const { condition, wanted } = this.#expressionsOf(input);
    const query = floatsOf(SearchVector);
    const distanceFunction = this.definition.DistanceFunction as sdk.VectorDistanceFunction;
    const sign = distanceFunction === 'DOT_PRODUCT' ? -1 : 1;
    const SearchResults = [...this.#entries.values()]
      .filter(({ item }) => condition.holds(item))
      .map((entry) => ({ entry, Score: Math.fround(scores[distanceFunction](query, entry.vector)) }))
      .sort((a, b) => sign * (a.Score - b.Score))
      .slice(0, TopK)
      .map(({ entry, Score }) => ({ Item: this.#shown(entry, wanted), Score }));

    const bytes = JSON.stringify(SearchResults).length;
    demand(bytes <= 16 * 2 ** 20, 'The response would be larger than 16 MB');
    // AWS gives no formula for the bytes examined, only their minimum.
    const VectorSearchRequestBytes = Math.max(1024, query.byteLength * SearchResults.length + bytes);
    return {
      SearchResults,
      ...(ReturnConsumedCapacity !== 'NONE' && { ConsumedCapacity: { VectorSearchRequestBytes } }),
    };
  }

  #shown({ item, vector }: Entry, wanted: readonly string[] | undefined): WireItem {
    if (!wanted) return item;
    const shown = pick(item, (name) => wanted.includes(name));
    if (!wanted.includes(this.attribute)) return shown;
    return { ...shown, [this.attribute]: { L: Array.from(vector, (number) => ({ N: number.toPrecision(9) })) } };
  }

  #expressionsOf(input: Search): { condition: SearchCondition; wanted: string[] | undefined } {
    const { SearchConditionExpression: text, ProjectionExpression: projection } = input;
    const { ExpressionAttributeNames: names = {}, ExpressionAttributeValues: values = {} } = input;
    const used = new Set(`${text} ${projection}`.match(/[#:]\w+/g));
    const given = new Set([...Object.keys(names), ...Object.keys(values)]);
    demand(isDeepStrictEqual(used, given), 'A placeholder is unused or undefined');

    const condition = new SearchCondition(text, names, values, { types: this.#schema, hash: this.#hash });
    return { condition, wanted: projection?.split(',').map((name) => names[name.trim()] ?? name.trim()) };
  }

  #isVector(elements: WireValue[] | undefined): elements is WireValue[] {
    const isFloat = ({ N }: WireValue): boolean => N !== undefined && Number.isFinite(Math.fround(Number(N)));
    return Array.isArray(elements) && elements.length === this.definition.Dimensions && elements.every(isFloat);
  }
}

const scores: Record<sdk.VectorDistanceFunction, (a: Float32Array, b: Float32Array) => number> = {
  DOT_PRODUCT: dot,
  COSINE: (a, b) => Math.max(0, 1 - (dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)) || 0)),
  EUCLIDEAN: (a, b) => Math.sqrt(Math.max(0, dot(a, a) + dot(b, b) - 2 * dot(a, b))),
};

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += (a[at] as number) * (b[at] as number);
  return sum;
}

function floatsOf(elements: readonly WireValue[]): Float32Array {
  return new Float32Array(elements.map(({ N }) => Number(N)));
}

/** A key's value, with one spelling for each number. */
export function spellingOf(value: WireValue | undefined): string | undefined {
  return value?.N === undefined ? (value?.S ?? value?.B) : canonicalDecimal(value.N);
}

export function pick(item: WireItem, wants: (name: string) => boolean): WireItem {
  return Object.fromEntries(Object.entries(item).filter(([name]) => wants(name)));
}
