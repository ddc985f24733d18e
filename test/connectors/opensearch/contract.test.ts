import { PGlite } from '@electric-sql/pglite';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Predicate } from '../../../catalog/predicate.js';
import type { GroupKey, Measure, SortKey } from '../../../catalog/read.js';
import type { Source } from '../../../catalog/source.js';
import type { Column } from '../../../catalog/table.js';
import { aggregate, field, lookUp, oneOf, readAll, requestFor, startReading, useCluster } from './harness.js';
import { indexes, literalsOf, predicatesOn, sqlOf } from './messy-data.js';

const seed = Number(process.env.PGSPAN_TEST_SEED ?? 1);
const indexCount = Number(process.env.PGSPAN_TEST_INDEXES ?? 6);

const cluster = useCluster();
let postgres: PGlite;
beforeAll(async () => {
  postgres = await PGlite.create();
});
afterAll(() => postgres.close());

const sql = async (text: string) => (await postgres.query<unknown[]>(text, [], { rowMode: 'array' })).rows;
const where = (filter: readonly Predicate[]) => ['true', ...filter.map(sqlOf)].join(' AND ');
const idsWhere = async (condition: string) => (await sql(`SELECT _id FROM copy WHERE ${condition}`)).flat();

/** Postgres judges every other way of reading by a whole read. */
async function copyToPostgres(source: Source) {
  const { columns } = source.table;
  const { rows } = await readAll(source, { columns: columns.map(({ name }) => name) });
  const types = columns.map(({ type, array }) => (array ? `${type}[]` : type));
  await postgres.exec(
    `DROP TABLE IF EXISTS copy; CREATE TABLE copy (${columns.map(({ name }, at) => `"${name}" ${types[at]}`)})`,
  );
  for (const row of rows) {
    await postgres.query(`INSERT INTO copy VALUES (${types.map((type, at) => `$${at + 1}::text::${type}`)})`, [...row]);
  }
  return rows.length;
}

async function expectFiltered(source: Source, filter: Predicate[], delivered: unknown[], also = 'true') {
  const { verdicts } = source.planScan(requestFor({ filter }));
  expect(new Set(delivered).size).toBe(delivered.length);
  expect(delivered).toEqual(expect.arrayContaining(await idsWhere(`${where(filter)} AND ${also}`)));
  const promised = filter.filter((_, at) => verdicts[at]?.trust === 'exact');
  expect(await idsWhere(where(promised))).toEqual(expect.arrayContaining(delivered));
}

async function checkRead(source: Source, filter: Predicate[], pageSize: number | undefined) {
  const { rows } = await readAll(source, { filter }, { pageSize });
  await expectFiltered(source, filter, rows.flat());
}

async function checkOrder(
  source: Source,
  filter: Predicate[],
  order: SortKey[],
  step: number,
  pageSize: number | undefined,
) {
  const request = { filter, order, expectedRows: step };
  const keys = order.map(
    (key) => `"${key.column}" ${key.descending ? 'DESC' : ''} NULLS ${key.nullsFirst ? 'FIRST' : 'LAST'}`,
  );
  const ranks = await sql(`SELECT _id, rank() OVER (ORDER BY ${keys})::int, ${where(filter)} FROM copy`);
  const { ordered } = source.planScan(requestFor(request));
  const { reader, rows } = startReading(source, request, { pageSize });
  for (let before = 0; await reader.advance(step); before = rows.length) {
    expect(rows.length).toBeGreaterThanOrEqual(before + step);
    const delivered = new Set<unknown>(rows.flat());
    const rankOf = (some: unknown[][]) => some.map(([, rank]) => Number(rank));
    const toCome = Math.min(...rankOf(ranks.filter(([id, , matches]) => matches && !delivered.has(id))));
    if (ordered) expect(Math.max(...rankOf(ranks.filter(([id]) => delivered.has(id))))).toBeLessThanOrEqual(toCome);
  }
  await expectFiltered(source, filter, rows.flat());
}

async function checkLookup(source: Source, filter: Predicate[], columns: Column[], pageSize: number | undefined) {
  const keyFields = columns.map(({ name, type }) => field(name, type));
  const keys = keyFields
    .reduce((some, { type }) => some.flatMap((key) => literalsOf(type).map((value) => [...key, value])), [
      [],
    ] as string[][])
    .filter((_, at) => at % 3 > 0);
  const batches = [0, 1, 2].map((batch) => keys.filter((_, at) => at % 3 === batch));
  const { ids } = await lookUp(source, keyFields, batches, { filter }, { pageSize });
  const wanted = keys.map((key) => where(keyFields.map((each, at) => oneOf(each, key[at] as string))));
  await expectFiltered(source, filter, ids, `(${wanted.join(' OR ')})`);
}

/** Whether the store gave the aggregate. */
async function checkSummary(
  source: Source,
  filter: Predicate[],
  groups: GroupKey[],
  measures: Measure[],
  pageSize: number | undefined,
) {
  const { rows } = await aggregate(source, { filter, groups, measures }, { pageSize });
  if (!rows) return false;
  const keys = groups.map(({ column, truncate }) =>
    truncate ? `date_trunc('${truncate.unit}', "${column}", '${truncate.timeZone}')` : `"${column}"`,
  );
  const outputs = [
    ...keys,
    ...measures.map((each) => (each.kind === 'rows' ? 'count(*)' : `${each.kind}("${each.column}")`)),
  ];
  await postgres.exec(`
    DROP TABLE IF EXISTS wanted, given;
    CREATE TABLE wanted (${outputs.map((_, at) => `c${at}`)}) AS SELECT ${outputs} FROM copy WHERE ${where(filter)} GROUP BY ${keys.join() || '()'};
    CREATE TABLE given (LIKE wanted)`);
  const records = rows.map((row) => Object.fromEntries(row.map((value, at) => [`c${at}`, value])));
  await postgres.query('INSERT INTO given SELECT * FROM json_populate_recordset(NULL::given, $1)', [records]);
  expect(await sql('(TABLE wanted EXCEPT ALL TABLE given) UNION ALL (TABLE given EXCEPT ALL TABLE wanted)')).toEqual(
    [],
  );
  return true;
}

let aggregates = 0;

test.each(fc.sample(indexes, { seed, numRuns: indexCount, unbiased: true }).map((index, at) => ({ ...index, at })))(
  'reads, lookups and aggregates of messy index $at agree with Postgres',
  async ({ properties, shards, documents, at }) => {
    const source = await cluster.open(await cluster.create({ properties }, documents, { number_of_shards: shards }));
    expect(await copyToPostgres(source)).toBe(documents.length);

    const scalars = source.table.columns.filter(({ type, array }) => type !== 'jsonb' && !array);
    const column = fc.constantFrom(...scalars.map(({ name }) => name));
    const predicate = predicatesOn(source.table.columns);
    const filter = fc.array(predicate, { maxLength: 1 });
    const pageSize = fc.constantFrom(undefined, undefined, 1, 4);
    const sortKey = fc.record({ column, descending: fc.boolean(), nullsFirst: fc.boolean() });
    const truncate = fc.record({
      unit: fc.constantFrom('second', 'hour', 'day', 'week', 'month', 'quarter', 'year'),
      timeZone: fc.constantFrom('UTC', 'Europe/Oslo', 'Asia/Kolkata'),
    });
    const group = fc.oneof(fc.record({ column }), fc.record({ column: fc.constant('at'), truncate }));
    const measure = fc.oneof(
      fc.constant({ kind: 'rows' } as const),
      fc.record({ kind: fc.constant('count'), column }),
      fc.record({ kind: fc.constantFrom('sum', 'min', 'max'), column: fc.constantFrom('n', 'big') }),
      fc.record({ kind: fc.constantFrom('min', 'max'), column: fc.constantFrom('f', 'at') }),
    );
    const some = <Item>(item: fc.Arbitrary<Item>, minLength = 1) => fc.array(item, { minLength, maxLength: 2 });
    const holds = <Inputs extends unknown[]>(
      numRuns: number,
      inputs: fc.Arbitrary<Inputs>,
      check: (source: Source, ...inputs: Inputs) => Promise<unknown>,
    ) =>
      fc.assert(
        fc.asyncProperty(inputs, async (each) => void (await check(source, ...each))),
        { seed: seed + at, numRuns, endOnFailure: true, unbiased: true },
      );

    await holds(25, fc.tuple(some(predicate), pageSize), checkRead);
    await holds(8, fc.tuple(filter, some(sortKey), fc.integer({ min: 1, max: 6 }), pageSize), checkOrder);
    await holds(
      4,
      fc.tuple(filter, fc.shuffledSubarray(scalars, { minLength: 1, maxLength: 2 }), pageSize),
      checkLookup,
    );
    await holds(30, fc.tuple(filter, some<GroupKey>(group, 0), some<Measure>(measure), pageSize), async (...inputs) => {
      if (await checkSummary(...inputs)) aggregates++;
    });
  },
);

test('a fair share of those aggregates ran in the store', () => {
  expect(aggregates).toBeGreaterThan(indexCount * 4);
});
