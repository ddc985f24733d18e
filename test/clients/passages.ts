import type { Fixture } from '../../sandbox/fixture.js';

/** The same passages in both stores, with one vector column and index for each distance. */

export const probe = [0.9, 0.2, 1.5];

/** Points on a spiral, so that no two are equally far from the probe. */
export const passages = Array.from({ length: 300 }, (_, at) => {
  const point = [Math.cos(at), Math.sin(at), 1 + at / 100].map((x) => Number(x.toFixed(4)));
  return { id: `p${at}`, topic: at % 3 === 0 ? 'cups' : 'tea', cosine: point, l2: point, product: point };
});

function knn(space_type: string) {
  return { type: 'knn_vector', dimension: probe.length, method: { name: 'hnsw', engine: 'lucene', space_type } };
}

const index = { dimensions: probe.length, filters: { topic: 'S' } } as const;

export const passageData: Fixture = {
  dynamodb: {
    passages: {
      key: { id: 'S' },
      vectorIndexes: {
        byCosine: { ...index, attribute: 'cosine', distance: 'COSINE' },
        byL2: { ...index, attribute: 'l2', distance: 'EUCLIDEAN' },
        byProduct: { ...index, attribute: 'product', distance: 'DOT_PRODUCT' },
      },
      items: passages,
    },
  },
  opensearch: {
    passages: {
      fields: { topic: 'keyword', cosine: knn('cosinesimil'), l2: knn('l2'), product: knn('innerproduct') },
      settings: { 'index.knn': true },
      documents: passages.map(({ id, ...fields }) => ({ _id: id, ...fields })),
    },
  },
};

function dot(left: readonly number[], right: readonly number[]): number {
  return left.reduce((sum, element, at) => sum + element * (right[at] as number), 0);
}

const distances = {
  cosine: (left, right) => 1 - dot(left, right) / Math.hypot(...left) / Math.hypot(...right),
  l2: (left, right) => Math.hypot(...left.map((element, at) => element - right[at])),
  product: (left, right) => -dot(left, right),
} satisfies Record<string, typeof dot>;

export type Ranked = (typeof passages)[number] & { readonly distance: number };

/** All passages, nearest first. */
export function ranking(column: keyof typeof distances, vector: readonly number[] = probe): Ranked[] {
  return passages
    .map((passage) => ({ ...passage, distance: distances[column](passage[column], vector) }))
    .sort((left, right) => left.distance - right.distance);
}
