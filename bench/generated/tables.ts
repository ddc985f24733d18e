// Tables whose every value is a function of the record's number, so that they need no loading and no memory.
import type { SearchIndex } from '../../sandbox/fixture.js';
import { times } from '../../sandbox/random.js';

export type Value = string | number | object;

/** Plain data, since it is sent to the process that serves the table. */
export type TableSpec = { readonly name: string; readonly items: number; readonly seed: number } & (
  | { readonly kind: 'orders'; readonly customers: number; readonly noteBytes?: number }
  | { readonly kind: 'wide'; readonly attributes: number }
  | { readonly kind: 'nested'; readonly depth: number }
);

type Attributes = Record<string, (at: number) => Value>;

export const keyAttribute = 'id';
export const keyOf = (at: number): string => `k${String(at).padStart(8, '0')}`;
export const numberOf = (key: string): number => Number(key.slice(1));

const countries = ['BR', 'CA', 'DE', 'ES', 'FR', 'GB', 'IN', 'JP', 'KE', 'MX', 'NO', 'US'];
const statuses = ['placed', 'shipped', 'delivered', 'returned'];
/** Bulky values are drawn from so many, which the stand-in encodes once each. */
const variants = 1000;

/** A number below `bound` that looks random, by MurmurHash3's finaliser. */
function scatter(seed: number, stream: number, at: number, bound: number): number {
  let bits = at + Math.imul(seed * 4099 + stream, 0x9e3779b9);
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) % bound;
}

function oneOf<T>(choices: readonly T[], seed: number, stream: number): (at: number) => T {
  return (at) => choices[scatter(seed, stream, at, choices.length)] as T;
}

export function attributesOf(spec: TableSpec): Attributes {
  return { [keyAttribute]: keyOf, ...otherAttributes(spec) };
}

export function itemOf(spec: TableSpec): (at: number) => Record<string, Value> {
  const attributes = Object.entries(attributesOf(spec));
  return (at) => Object.fromEntries(attributes.map(([name, valueAt]) => [name, valueAt(at)]));
}

function otherAttributes(spec: TableSpec): Attributes {
  const { seed } = spec;
  switch (spec.kind) {
    case 'orders': {
      const notes = times(variants, (at) => `note ${at} `.padEnd(spec.noteBytes ?? 0, 'leave it at the door '));
      const days = times(365, (day) => new Date(Date.UTC(2030, 0, 1 + day)).toISOString());
      const shippings = times(27, (at) => ({ carrier: ['air', 'rail', 'road'][at % 3], days: 1 + Math.floor(at / 3) }));
      return {
        customer: (at) => keyOf(scatter(seed, 1, at, spec.customers)),
        amount: (at) => (100 + scatter(seed, 2, at, 49_900)) / 100,
        status: oneOf(statuses, seed, 3),
        placed: oneOf(days, seed, 4),
        shipping: oneOf(shippings, seed, 5),
        note: oneOf(notes, seed, 6),
      };
    }
    case 'wide': {
      const words = times(variants, (at) => `word ${at}`);
      const attribute = (stream: number): Attributes[string] =>
        stream % 2 ? oneOf(words, seed, stream) : (at) => scatter(seed, stream, at, 1_000_000);
      return Object.fromEntries(times(spec.attributes, (stream) => [`a${stream}`, attribute(stream)]));
    }
    case 'nested': {
      const trees = times(variants, (at) => tree(at, spec.depth));
      return { tree: oneOf(trees, seed, 1) };
    }
  }
}

/** Maps and lists in turn. */
function tree(label: number, depth: number): Value {
  if (depth === 0) return `leaf ${label}`;
  const inner = tree(label, depth - 1);
  return depth % 2 ? { label, inner } : [depth, inner];
}

export type Customer = { id: string; name: string; country: string; points: number; zip: string };

export function customer(seed: number, at: number): Customer {
  return {
    id: keyOf(at),
    name: `Customer ${at}`,
    country: oneOf(countries, seed, 7)(at),
    points: scatter(seed, 8, at, 1_000_000),
    zip: String(10_000 + scatter(seed, 9, at, 500)),
  };
}

/** For a real OpenSearch to hold. */
export function customerIndex(seed: number, documents: number): SearchIndex {
  return {
    settings: { number_of_shards: 2 },
    fields: { id: 'keyword', name: 'text', country: 'keyword', points: 'long', zip: 'keyword' },
    documents: times(documents, (at) => ({ _id: keyOf(at), ...customer(seed, at) })),
  };
}
