import type { DynamoTable, SearchIndex, SearchTable, StoredRecord } from '../../sandbox/fixture.js';
import { type Random, times } from '../../sandbox/random.js';
import type { Suite } from '../../sandbox/reference/suite.js';
import { fractions, instants, largeIntegers, smallIntegers, texts } from './values.js';

type Declarations = Record<string, string | { type: string; format: string }>;
type Makers = Record<string, () => unknown>;

const keyword = { type: 'keyword' };
const textMappings = [
  keyword,
  keyword,
  keyword,
  { ...keyword, ignore_above: 3 },
  { ...keyword, normalizer: 'lowercase' },
  { ...keyword, null_value: 'a' },
  { ...keyword, index: false },
  { ...keyword, doc_values: false },
  { ...keyword, index: false, doc_values: false },
  { type: 'text' },
  { type: 'text', fields: { keyword: { ...keyword, ignore_above: 3 } } },
];
const integerMappings = [{ type: 'integer' }, { type: 'long' }, { type: 'short' }, { type: 'long', null_value: 1 }];
const floatMappings = [
  { type: 'double' },
  { type: 'float' },
  { type: 'half_float' },
  { type: 'scaled_float', scaling_factor: 10 },
];
const dynamoKeys: DynamoTable['key'][] = [{ k: 'S' }, { n: 'N' }, { k: 'S', n: 'N' }, { n: 'N', k: 'S' }];
const indexKeys: DynamoTable['key'][] = [
  { s: 'S' },
  { m: 'N' },
  { s: 'S', m: 'N' },
  { m: 'N', k: 'S' },
  { k: 'S', m: 'N' },
];

/** Two tables in each store, with random keys, indexes and mappings, and records as messy as their columns allow. */
export function randomWorld(random: Random): Suite {
  const [first, second] = [dynamoTable(random), dynamoTable(random)];
  return {
    dynamodb: { first: first.table, second: second.table },
    opensearch: { third: searchTable(random), fourth: searchTable(random) },
    config: { dynamodb: { tables: { first: { columns: first.columns }, second: { columns: second.columns } } } },
    tiny: { page: random.integer(1, 5), batch: random.integer(1, 3) },
    cases: [],
  };
}

function dynamoTable(random: Random): { table: DynamoTable; columns: Declarations } {
  const key = random.pick(dynamoKeys);
  const indexes = times(random.integer(0, 2), () => ({
    key: random.pick(indexKeys),
    projection: random.pick([undefined, undefined, [], ['b', 't']]),
  }));
  const keyAttributes = new Set([key, ...indexes.map((index) => index.key)].flatMap(Object.keys));
  const format = random.pick(['iso', 'epoch_seconds', 'epoch_millis']);
  const messy = random.chance(50);

  // A key attribute has one type and is never empty; any other may be stored as the other type.
  const text = (name: string) => (): unknown => {
    if (keyAttributes.has(name)) return random.pick(texts) || 'a';
    return messy && random.chance(15) ? random.pick(smallIntegers) : random.pick(texts);
  };
  const number = (name: string) => (): unknown => {
    const value = random.pick([...smallIntegers, ...smallIntegers, ...fractions, ...largeIntegers]);
    return messy && !keyAttributes.has(name) && random.chance(15) ? String(value) : value;
  };
  const makers: Makers = {
    ...commonMakers(random),
    k: text('k'),
    s: text('s'),
    n: number('n'),
    m: number('m'),
    t: () => storedInstant(random, format),
    tags: () => (messy && random.chance(20) ? random.pick(texts) : new Set([random.pick(texts), '😀😀😀'])),
  };
  const items = records(random, makers, Object.keys(key), keyAttributes);
  const byKey = new Map(
    items.map((item) => [
      Object.keys(key)
        .map((name) => item[name])
        .join('\n'),
      item,
    ]),
  );
  return {
    table: {
      key,
      indexes: Object.fromEntries(indexes.map((index, at) => [`index${at}`, index])),
      items: [...byKey.values()],
    },
    columns: {
      t: { type: 'timestamptz', format },
      ...(messy && { k: 'text', s: 'text', n: 'numeric', m: 'numeric', tags: 'text[]' }),
    },
  };
}

function searchTable(random: Random): SearchTable {
  const format = random.pick(['iso', 'epoch_millis']);
  const fields = {
    n: random.pick(integerMappings),
    m: 'long',
    f: random.pick(floatMappings),
    b: 'boolean',
    t: format === 'iso' ? 'date' : { type: 'date', format },
    tags: keyword,
    doc: { properties: { a: random.pick(textMappings), c: { type: 'integer' } } },
  };
  const large = random.chance(40) ? largeIntegers : [];
  const makers: Makers = {
    ...commonMakers(random),
    k: () => random.pick(texts),
    s: () => (random.chance(10) ? random.pick(smallIntegers) : random.pick(texts)),
    n: () => (random.chance(10) ? String(random.pick(smallIntegers)) : random.pick(smallIntegers)),
    m: () => random.pick([...smallIntegers, ...large]),
    f: () => random.pick([...smallIntegers, ...fractions]),
    t: () => storedInstant(random, format),
    tags: () => (random.chance(30) ? random.pick(texts) : [random.pick(texts), random.pick(texts)]),
  };
  const index = (): SearchIndex => ({
    settings: { number_of_shards: random.integer(1, 2) },
    fields: { ...fields, k: random.pick(textMappings), s: random.pick(textMappings) },
    documents: [{ tags: ['a', 'b'] }, ...records(random, makers, [], new Set())],
  });
  return random.chance(25) ? { indexes: [index(), index()] } : index();
}

function commonMakers(random: Random): Makers {
  return {
    b: () => random.chance(50),
    doc: () => ({
      ...(random.chance(80) && { a: random.pick(texts) }),
      ...(random.chance(80) && { c: random.pick([...smallIntegers, '2', null]) }),
    }),
  };
}

function storedInstant(random: Random, format: string): string | number {
  const instant = Date.parse(random.pick(instants));
  if (format === 'epoch_millis') return instant;
  if (format === 'epoch_seconds') return Math.floor(instant / 1000);
  const offsetHours = random.pick([0, 0, 2]);
  const local = new Date(instant + offsetHours * 3_600_000).toISOString();
  return offsetHours === 0 ? local : local.replace('Z', `+0${offsetHours}:00`);
}

/** Attributes go missing or are null at random. The first record has them all. */
function records(random: Random, makers: Makers, required: string[], neverNull: Set<string>): StoredRecord[] {
  return times(random.integer(8, 28), (at) => {
    const entries = Object.entries(makers).flatMap(([name, make]) => {
      if (at === 0 || required.includes(name) || random.chance(80)) return [[name, make()]];
      return neverNull.has(name) || random.chance(60) ? [] : [[name, null]];
    });
    return Object.fromEntries(entries);
  });
}
