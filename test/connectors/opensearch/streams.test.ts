import { expect, test } from 'vitest';
import { times } from '../../../sandbox/random.js';
import { call, startReading, useCluster } from './harness.js';

const cluster = useCluster();
const each = 90;

test.each([[[1]], [[3]], [[7]], [[1, 1]], [[1, 2, 5]]])(
  'a stream that splits part-way gives each document once, over indexes of %j shards',
  async (shards) => {
    const indexes: string[] = [];
    for (const [at, count] of shards.entries()) {
      const documents = times(each, (n) => ({ n: at * each + n }));
      indexes.push(await cluster.create({}, documents, { number_of_shards: count }));
    }
    const alias = `${indexes[0]}-all`;
    await call('POST', '_aliases', { actions: [{ add: { indices: indexes, alias } }] });
    const source = await cluster.open(alias);
    const cases = [
      { pageSize: 2, steps: [1, 2, 3, 9, 1, 30], slices: 1 },
      { pageSize: 7, steps: [5, 20, 1, Infinity], slices: 1 },
      { pageSize: 7, steps: [40], slices: 1 },
      { pageSize: 7, steps: [3, 20], slices: 3 },
    ];
    for (const { pageSize, steps, slices } of cases) {
      const found: number[] = [];
      for (let index = 0; index < slices; index++) {
        const { reader, rows } = startReading(
          source,
          { columns: ['n'], slice: { index, count: slices } },
          { pageSize },
        );
        for (let turn = 0; await reader.advance(steps[turn % steps.length] as number); turn++);
        found.push(...rows.map(([n]) => Number(n)));
      }
      expect(found.sort((a, b) => a - b)).toEqual(times(each * shards.length, (n) => n));
    }
  },
);
