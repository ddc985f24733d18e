import { afterAll, expect, test } from 'vitest';
import { fakeSource, startPlanner } from '../../test/support/planner.js';
import { buildPlanTree, isScan } from '../plan/plan-tree.js';
import { StagingChoice } from './choose.js';

const columns = { id: 'integer', kind: 'text', at: 'integer', instant: 'timestamptz' } as const;
const postgres = await startPlanner([fakeSource('a', 1000, columns), fakeSource('b', 1000, columns)]);
afterAll(() => postgres.close());

/** Each staged table with its indexes. Half the rows share a `kind`, and all other columns are unique. */
async function staged(sql: string, { outerRows = 10_000, misfitColumns = [], ...circumstances } = {}) {
  const tree = buildPlanTree(await postgres.bind(sql), (oid) =>
    postgres.tables.find((table) => table.oid === oid || table.feedOid === oid),
  );
  const relations = postgres.tables.map(({ device, feedOid, oid, source }) => ({
    name: source.table.name,
    device,
    feedOid,
    parentOid: oid,
    rows: source.table.name === 'a' ? outerRows : 10_000,
    isComplete: true,
    misfitColumns,
    agreement: (numbers) => (numbers.every((number) => number === 2) ? 0.5 : 0),
  }));
  const relationOf = (node) =>
    isScan(node) ? relations.find(({ device }) => device === node.table.device) : undefined;
  const choice = new StagingChoice({ tree, relationOf, isFixed: false, isCursor: false, ...circumstances });
  const nameOf = ({ expression }) => Object.keys(columns)[expression.number - 1] ?? 'expression';
  const feeds = choice.isWorthIt ? choice.feeds() : [];
  return feeds
    .map(({ relation, indexes }) => relation.name + indexes.map(({ keys }) => `(${keys.map(nameOf)})`).join(''))
    .sort();
}

const each = (condition: string) => `SELECT (SELECT count(*) FROM b WHERE ${condition}) FROM a`;

test('a subquery is staged for many outer rows, and not for a few', async () => {
  expect(await staged(each('b.at = a.at'))).toEqual(['b(at)']);
  expect(await staged(each('b.at = a.at'), { outerRows: 5 })).toEqual([]);
});

test('a join is staged only if many rows share its key', async () => {
  const join = (key) => `SELECT FROM a LEFT JOIN b ON b.${key} = a.${key} AND b.id IN (a.id + 1, a.id + 2)`;
  expect(await staged(join('at'))).toEqual([]);
  expect(await staged(join('kind'))).toEqual(['a', 'b(kind,id)']);
});

test('equalities come before the range, and each arm of an OR has its own index', async () => {
  expect(await staged(each('b.at < a.at AND b.kind = a.kind'))).toEqual(['b(kind,at)']);
  expect(await staged(each('b.at = a.at OR b.id = a.at'))).toEqual(['b(at)(id)']);
});

test('a column with a misfit gets no index', async () => {
  expect(await staged(each('b.at = a.at'), { misfitColumns: [3] })).toEqual(['b']);
});

test('under a cursor, a key that depends on the time zone gets no index', async () => {
  const sql = each('b.instant::date = a.instant::date');
  expect(await staged(sql)).toEqual(['b(expression)']);
  expect(await staged(sql, { isCursor: true })).toEqual(['b']);
});
