// Whatever the items and conditions, each way of reading gives the rows that filtering a whole copy gives.
import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import type { TableDeclaration } from '../../../catalog/declarations.js';
import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { Source } from '../../../catalog/source.js';
import type { Row } from '../../../catalog/table.js';
import { type Comparator, comparatorFor } from '../../../catalog/values/compare.js';
import { type RowTest, rowTest } from '../../../catalog/values/evaluate.js';
import { column, count, instant, lookUp, numeric, read, recorder, request, Store, text } from './harness.js';

const seed = Number(process.env.PGSPAN_TEST_SEED ?? 1);
const numRuns = Number(process.env.PGSPAN_TEST_RUNS ?? 60);
const store = new Store();
const one = fc.constantFrom;

const words = ['a', 'ab', 'a b', 'a~', 'b', '5', 'true', '～', '😀'];
const numbers = ['-1', '0', '0.5', '5', '10', '9007199254740993'];
const spellings = ['2031-01-05T10:00:00Z', '2031-01-04T23:00:00-11:00', '2031-01-06', '2031-01-08T01:00:00+14:00'];
const instants = ['2031-01-05T10:00:00.000000Z', '2031-01-06T00:00:00.000000Z', '2031-01-07T11:00:00.000000Z'];

const word = one(...words).map((S) => ({ S }));
const number = one(...numbers).map((N) => ({ N }));
const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 4 });
const messy = (value: fc.Arbitrary<AttributeValue>) =>
  maybe(
    fc.oneof(
      { arbitrary: value, weight: 5 },
      value.map((only) => ({ L: [only] })),
      one<AttributeValue>({ NULL: true }, { L: [] }),
    ),
  );

const item = fc.record({
  pk: one(...words.slice(0, 3)).map((user) => `U#${user}`),
  sk: fc.tuple(one('O#', 'O#', 'P#'), one(...words), one('#a', '#b')).map((pieces) => pieces.join('')),
  g: maybe(one(...words).map((state) => `S#${state}`)),
  h: maybe(number),
  l: maybe(word),
  s: messy(fc.oneof(word, number, one({ BOOL: true }, { SS: ['a'] }))),
  n: messy(fc.oneof(number, one({ S: '5.0' }, { NS: ['10'] }))),
  f: messy(number),
  iso: messy(one(...spellings).map((S) => ({ S }))),
  epoch: messy(one(...instants).map((at) => ({ N: `${Date.parse(at) / 1000}` }))),
  tags: maybe(fc.oneof(word, one<AttributeValue>({ SS: ['a', 'b'] }, { SS: ['ab'] }, { L: [{ N: '5' }, { S: 'b' }] }))),
});

const columns = [
  column('s', 'text'),
  column('n', 'numeric'),
  column('f', 'double precision'),
  column('iso', 'timestamptz'),
  column('epoch', 'timestamptz', { format: 'epoch_seconds' }),
  column('tags', 'text', { array: true }),
];

type Domain = readonly [Field, string[]];

const withEmpty = [...words, ''];
const common: Domain[] = [
  [text('l'), withEmpty],
  [text('s'), withEmpty],
  [numeric('n'), numbers],
  [{ column: 'f', path: [], type: 'double precision' }, numbers.map((each) => String(Number(each)))],
  [instant('iso'), instants],
  [instant('epoch'), instants],
];
const subjects: { name: string; keys: TableDeclaration['keys']; domains: Domain[] }[] = [
  {
    name: 'table',
    keys: {},
    domains: [
      [text('pk'), ['U#a', 'U#ab', 'U#a b', '']],
      [text('sk'), ['O#', 'O#a#a', 'O#ab#b', 'O#b#a', 'P#5#b', 'O#😀#a', '']],
      [text('g'), ['S#a', 'S#b', 'S#5']],
      [numeric('h'), [...numbers, `4.${'9'.repeat(40)}`]],
    ],
  },
  {
    name: 'entity',
    keys: { pk: 'U#{user}', sk: 'O#{day}#{id}', g: 'S#{state}', h: '{rank}' },
    domains: [
      [text('user'), ['a', 'ab', 'a b', '']],
      [text('day'), [...withEmpty, 'a#a']],
      [text('id'), ['a', 'b']],
      [text('state'), words.slice(0, 3)],
      [numeric('rank'), numbers],
    ],
  },
];

function leafOn([field, values]: Domain): fc.Arbitrary<Predicate> {
  const [value, negated] = [one(...values), one(false, false, false, true)];
  const base = { field: fc.constant(field) };
  const plain = { noNullPrototype: true };
  const pattern = fc.tuple(one('', '', '%', '_'), value, one('%', '%', '', '%b')).map((pieces) => pieces.join(''));
  return fc.oneof(
    {
      weight: 3,
      arbitrary: fc.record(
        { ...base, kind: one('in'), values: fc.array(value, { minLength: 1, maxLength: 2 }), negated },
        plain,
      ),
    },
    {
      weight: 2,
      arbitrary: fc.record({ ...base, kind: one('compare'), operator: one('<', '<=', '>', '>='), value }, plain),
    },
    fc.record({ ...base, kind: one('null'), negated: fc.boolean() }, plain),
    ...(field.type === 'text' ? [fc.record({ ...base, kind: one('like'), pattern, negated }, plain)] : []),
  );
}

beforeAll(async () => {
  const items = new Map(fc.sample(item, { seed, numRuns: 90 }).map((each) => [each.pk + each.sk, each]));
  const shape = {
    key: ['pk:S', 'sk:S'],
    global: { sparse: ['g:S', 'h:N'], thin: ['h:N'], inverted: ['sk:S', 'pk:S'] },
    local: { local: ['pk:S', 'l:S'] },
    keysOnly: ['thin'],
  };
  await store.create('messy', shape, [...items.values()]);
});

describe.each(subjects)('the $name', ({ name, keys, domains }) => {
  const all = [...domains, ...common];
  const names = ['tags', ...new Set(['pk', 'sk', ...all.map(([field]) => field.column)])];
  const overlaps = one(...words).map(
    (value): Predicate => ({ kind: 'overlaps', field: text('tags'), values: [value] }),
  );
  const leaf = fc.oneof(...[...domains, ...all].map(leafOn), overlaps);
  const junction = (kind: 'and' | 'or', operand: fc.Arbitrary<Predicate>) =>
    fc.array(operand, { minLength: 2, maxLength: 3 }).map((operands): Predicate => ({ kind, operands }));
  const onPartition = leafOn(domains[0] as Domain);
  const keyed = fc.tuple(onPartition, leaf).map((operands): Predicate => ({ kind: 'and', operands }));
  const filter = fc.array(fc.oneof(onPartition, leaf, leaf, junction('or', leaf), junction('or', keyed)), {
    maxLength: 3,
  });
  const order = fc.array(
    fc.record({
      column: one(...all.slice(0, 6).map(([field]) => field.column)),
      descending: fc.boolean(),
      nullsFirst: fc.boolean(),
    }),
    { maxLength: 1 },
  );
  const settings = fc.record({
    pageSize: one(undefined, undefined, undefined, undefined, 7, 7, 1),
    consistentRead: one(false, false, true),
  });
  let source: Source;
  let whole: Row[];

  const passing = (operands: Predicate[]) => whole.filter(rowTest({ kind: 'and', operands }, names) as RowTest);
  const spelled = (rows: readonly Row[]) => rows.map((row) => row.join('|')).sort();
  const compareBy = ({ column: by, descending }: { column: string; descending: boolean }) => {
    const compare = comparatorFor(all.find(([field]) => field.column === by)?.[0].type ?? 'text') as Comparator;
    const at = names.indexOf(by);
    return (a: Row, b: Row) => compare(a[at] as string, b[at] as string) * (descending ? -1 : 1);
  };

  beforeAll(async () => {
    source = await store.open(name, { source: 'messy', columns, keys });
    whole = (await read(source, request(names))).rows;
    expect(whole.length).toBeGreaterThan(30);
  });

  test('reads and counts', async () => {
    const property = fc.asyncProperty(
      filter,
      order,
      settings,
      one(3, 40, Infinity),
      async (filter, order, settings, step) => {
        const wanted = request(names, filter, { order, identify: true, expectedRows: step === 3 ? 3 : undefined });
        const result = recorder(settings);
        const reader = source.read(source.planScan(wanted, result.context.consistentRead), result.context, result.sink);
        for (let goal = step; await reader.advance(step); goal = result.rows.length + step) {
          expect(result.rows.length).toBeGreaterThanOrEqual(goal);
        }
        const expected = passing(filter);
        expect(spelled(result.rows)).toEqual(spelled(expected));
        expect(new Set(result.ids).size).toBe(expected.length);
        if (order[0] && source.planScan(wanted).ordered && !settings.consistentRead) {
          expect(result.rows).toEqual(result.rows.toSorted(compareBy(order[0])));
        }
        expect((await count(source, filter)) ?? expected.length).toBe(expected.length);
      },
    );
    await fc.assert(property, { seed, numRuns });
  });

  test('looks up', async () => {
    const keysOf = fc.uniqueArray(one(...domains, ...all), { minLength: 1, maxLength: 3 }).chain((chosen) =>
      fc.record({
        keyFields: fc.constant(chosen.map(([field]) => field)),
        keys: fc.uniqueArray(fc.tuple(...chosen.map(([, values]) => one(...values))), {
          selector: String,
          minLength: 1,
        }),
      }),
    );
    const property = fc.asyncProperty(
      keysOf,
      filter,
      order,
      settings,
      maybe(one(1)),
      async ({ keyFields, keys }, filter, order, settings, rowsPerKey) => {
        const wanted = { ...request(names, filter, { order }), keyFields, rowsPerKey };
        fc.pre(source.lookups?.plan(wanted, keys.length, settings.consistentRead) !== undefined);
        const { rows } = await lookUp(source, wanted, [keys.slice(0, 2), keys.slice(2)], settings);
        expect(spelled(rows)).toEqual([...new Set(spelled(rows))]);
        expect(spelled(passing(filter))).toEqual(expect.arrayContaining(spelled(rows)));
        for (const key of keys) {
          const ofKey = (row: Row) => keyFields.every((field, at) => row[names.indexOf(field.column)] === key[at]);
          const [expected, delivered] = [passing(filter).filter(ofKey), rows.filter(ofKey)];
          if (delivered.length === expected.length) continue;
          expect(delivered.length).toBeGreaterThanOrEqual(rowsPerKey ?? Infinity);
          const compare = order[0] && compareBy(order[0]);
          if (compare)
            expect(Math.abs(compare(delivered.sort(compare)[0] as Row, expected.sort(compare)[0] as Row))).toBe(0);
        }
      },
    );
    await fc.assert(property, { seed, numRuns });
  });
});
