import { afterAll, describe, expect, test } from 'vitest';
import { fakeSource, startPlanner } from '../../test/support/planner.js';
import { writePlan } from '../postgres/plan/statement.js';
import { selectInserted } from './edits/bulk-insert.js';
import { withMisfitChecks } from './edits/misfit-checks.js';
import { misfitMark } from './edits/misfit-marks.js';
import { fetchPlan } from './fetch-plan.js';
import { planTemplate } from './plan-template.js';
import { withMemberGuards } from './rules/member-checks.js';

const planner = await startPlanner([
  fakeSource('customers', 100_000, { id: 'integer', tier: 'text', joined: 'timestamptz', _extra: 'jsonb' }),
  fakeSource('orders', 1_000_000, { id: 'integer', customer: 'integer', amount: 'integer', embedding: 'vector' }),
]);
afterAll(() => planner.close());
await planner.send(
  "SET app.tier = 'gold'; CREATE FUNCTION pg_temp.own() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'",
);

const { plan } = planner;
const [customers, orders] = planner.tables;
const explain = async (...given) => (await plan(...given)).text;
const byTier = "tier = current_setting('app.tier')";
const goldOrders = "SELECT amount FROM orders o JOIN customers c ON c.id = o.customer WHERE tier = 'gold'";

describe('slice pushdown', () => {
  test('moves the slice from the plan into the request', async () => {
    const { chosen, text } = await plan('SELECT id FROM orders WHERE pgspan.slice(1, 4) AND amount > 5');
    expect(text).toMatchInlineSnapshot(`
      "Scan on public.orders: all matching rows
        columns: id, amount
        pushed: amount > 5"
    `);
    expect(chosen.choices[0].access.request.slice).toEqual({ index: 1, count: 4 });
    expect(await planner.run(fetchPlan(chosen).plan)).toEqual([]);
  });

  test('leaves an aggregate over a slice to Postgres', async () => {
    expect(await explain('SELECT count(*) FROM orders WHERE pgspan.slice(1, 4)')).toContain('all matching rows');
  });

  test('refuses a slice that does not exist, and a table that is named twice', async () => {
    await expect(plan('SELECT FROM orders WHERE pgspan.slice(4, 4)')).rejects.toThrow('there is no slice 4 of 4');
    const twice = 'SELECT FROM orders WHERE pgspan.slice(0, 2) UNION ALL SELECT FROM orders';
    await expect(plan(twice)).rejects.toThrow('cannot be sliced here');
  });
});

describe('setting dependence', () => {
  const reliance = async (sql, pauses) =>
    fetchPlan((await plan(sql, { pauses })).chosen).reads.map(({ choice, reliesOn }) => [choice.kind, ...reliesOn]);

  test.each([
    ['set_config', `SELECT set_config('app.tier', 'x', true), id FROM customers WHERE ${byTier}`],
    ["a user's function and a subquery", `SELECT pg_temp.own(), (SELECT count(*) FROM customers WHERE ${byTier})`],
    ['a new time zone', "SELECT set_config('TimeZone', 'EST', true) FROM customers WHERE joined::date = '2030-01-01'"],
    ['a comparison with a date', "SELECT pg_temp.own() FROM customers, orders WHERE joined > date '2030-01-01'"],
    [
      'a name that is not known',
      "SELECT set_config('a.b', 'c', true) FROM customers WHERE tier = current_setting('app.' || now()::text, true)",
    ],
  ])('pushes nothing that reads a setting beside %s', async (_, sql) => {
    expect(await explain(sql)).toContain('not pushed:');
  });

  test.each(['joined < now()', "joined < now() - interval '1 day'", byTier])(
    'pushes %s beside set_config of another setting',
    async (condition) => {
      const sql = `SELECT set_config('a.b', 'c', true), count(*) FROM customers WHERE ${condition}`;
      expect(await explain(sql)).toContain('  pushed:');
      expect(await reliance(sql, undefined)).toEqual([['aggregate']]);
    },
  );

  test("makes a lone scan beside a user's function provisional", async () => {
    expect(await reliance(`SELECT pg_temp.own() FROM customers WHERE ${byTier}`)).toEqual([['all', 'app.tier']]);
  });

  test("makes a cursor's lookup by a subquery's setting provisional, and joins by no such keys", async () => {
    const lookup = "SELECT FROM customers WHERE tier = (SELECT current_setting('app.tier'))";
    expect(await reliance(lookup, 'before any row')).toEqual([['lookup', 'app.tier']]);
    const join = "SELECT FROM customers JOIN (VALUES ('a'), (current_setting('app.tier'))) v (tier) USING (tier)";
    expect(await reliance(join, undefined)).toEqual([['lookup']]);
    expect(await reliance(join, 'before any row')).toEqual([['all']]);
  });

  test("makes a cursor's read provisional, and the reads that take keys from it", async () => {
    const sql = `SELECT amount FROM orders o JOIN customers c ON c.id = o.customer WHERE ${byTier}`;
    expect(await reliance(sql, 'before any row')).toEqual([
      ['all', 'app.tier'],
      ['lookup', 'app.tier'],
    ]);
    expect(await reliance(sql, undefined)).toEqual([['all'], ['lookup']]);
  });

  test('pushes an aggregate that a portal works out at once, but not one that a cursor puts off', async () => {
    const sql = `SELECT count(*) FROM customers WHERE ${byTier}`;
    expect(await reliance(sql, 'between rows')).toEqual([['aggregate']]);
    expect(await reliance(sql, 'before any row')).toEqual([['all', 'app.tier']]);
  });

  test('ignores a setting that only changes how rows are shown', async () => {
    expect(await reliance("SELECT joined::text FROM customers WHERE tier = 'a'", 'before any row')).toEqual([['all']]);
  });
});

describe('constant folding', () => {
  test('works out conditions and JSON paths in one visit', async () => {
    const { text, visits } = await plan(`SELECT jsonb_path_query_first(_extra, '$.a') FROM customers
      WHERE joined > now() - interval '1 day' AND ${byTier}`);
    expect(visits).toEqual([3]);
    expect(text).toMatchInlineSnapshot(`
      "Scan on public.customers: all matching rows
        columns: _extra, tier, joined
        pushed: tier = current_setting('app.tier')
        pushed: joined > now() - …"
    `);
  });

  test('needs no visit for constants, nor for the second round', async () => {
    expect((await plan(goldOrders)).visits).toEqual([]);
    const { chosen, visits } = await plan(`SELECT count(*) FROM customers WHERE ${byTier}`);
    expect((await chosen.replan([])).choices[0].access.request.filter).toMatchObject([{ values: ['gold'] }]);
    expect(visits).toEqual([1]);
  });

  test('leaves an expression that fails to the statement', async () => {
    expect(await explain("SELECT FROM customers WHERE joined::date = date '294276-12-31'")).toContain('not pushed:');
  });
});

describe('member checks', () => {
  test('refuses a member of _extra that has a column', async () => {
    await expect(plan("SELECT _extra ->> 'tier' FROM customers")).rejects.toThrow('"tier" is not in _extra');
    await expect(plan("SELECT jsonb_path_query(_extra, '$.tier') FROM customers")).rejects.toThrow('is not in _extra');
  });

  test('guards a name that varies from row to row', async () => {
    const { chosen } = await plan('SELECT _extra ->> tier FROM customers');
    planner.feed('customers', ['1\ta\t\\N\t{"a": 7}\t']);
    expect(await planner.run(fetchPlan(chosen).plan)).toEqual([['7']]);
    planner.feed('customers', ['1\tjoined\t\\N\t{}\t']);
    await expect(planner.run(fetchPlan(chosen).plan)).rejects.toThrow('"joined" is not in _extra');
  });

  test('guards a name that follows a setting in a cursor, but no constant path', async () => {
    const isGuarded = async (sql) => (await plan(sql, { pauses: 'before any row' })).chosen.isEdited;
    expect(await isGuarded("SELECT _extra -> current_setting('app.tier') FROM customers")).toBe(true);
    expect(await isGuarded("SELECT a FROM customers, JSON_TABLE(_extra, '$' COLUMNS (a int PATH '$.a'))")).toBe(false);
  });

  test("finds JSON_TABLE's paths remembered when the statement is planned anew", async () => {
    const sql = "SELECT _extra -> tier, a FROM customers, JSON_TABLE(_extra, '$' COLUMNS (a int PATH '$.a'))";
    const { values, tree } = (await plan(sql)).chosen;
    const guard = async (values) => withMemberGuards(await planner.bind(sql), tree.tableByOid, values);
    expect(writePlan(await guard(values))).toBe(writePlan(tree.plan));
    await expect(guard(new Map())).rejects.toThrow('JSON_TABLE cannot read _extra');
  });
});

describe('predicate and projection pushdown', () => {
  test('pushes what a store understands, and asks for the columns that are used', async () => {
    expect(
      await explain("SELECT id FROM customers WHERE tier IN ('a', 'b') AND lower(tier) <> 'x'"),
    ).toMatchInlineSnapshot(`
      "Scan on public.customers: all matching rows
        columns: id, tier
        pushed: tier = ANY ('a', 'b')
        not pushed: lower(tier) <> 'x'  (opaque)"
    `);
  });

  test.each(['WHERE id = ANY (ARRAY[NULL::int])', 'LIMIT 0'])('reads nothing for %s', async (clause) => {
    expect(await explain(`SELECT id FROM customers ${clause}`)).toBe('Nothing is read');
  });

  test('reads every row and column with pushdown off', async () => {
    expect(
      await explain('SELECT id FROM customers WHERE id = 1 LIMIT 1', { settings: { pushdown: false } }),
    ).toMatchInlineSnapshot(`
      "Scan on public.customers: all matching rows
        columns: id, tier, joined, _extra"
    `);
  });
});

describe('bind join', () => {
  test('looks one table up by the keys of the other', async () => {
    expect(await explain(goldOrders)).toMatchInlineSnapshot(`
      "Scan on public.customers: all matching rows
        columns: id, tier
        pushed: tier = 'gold'
        -> Lookup on public.orders: rows for each customer from public.customers
             columns: amount, customer"
    `);
  });

  test.each([
    'SELECT (SELECT max(amount) FROM orders WHERE customer = c.id) FROM customers c WHERE id = 1',
    'SELECT FROM orders WHERE customer = ANY (ARRAY(SELECT id FROM customers WHERE id = 1))',
    'SELECT FROM customers c JOIN orders o ON o.customer IS NOT DISTINCT FROM c.id WHERE c.id = 1',
    "WITH o AS MATERIALIZED (SELECT * FROM orders) SELECT FROM o, customers c WHERE o.customer = c.id AND tier = 'a'",
  ])('finds the keys in %s', async (sql) => {
    expect(await explain(sql)).toContain('rows for each customer from');
  });

  test.each([
    "SELECT c.id FROM orders o LEFT JOIN customers c ON c.id = o.customer AND tier = 'a'",
    "SELECT FROM (SELECT * FROM orders OFFSET 5) o JOIN customers c ON c.id = o.customer WHERE tier = 'a'",
  ])('needs all orders in %s', async (sql) => {
    expect(await explain(sql)).toContain('public.orders: all matching rows');
  });
});

describe('limit pushdown', () => {
  test.each([
    ['SELECT id FROM orders ORDER BY amount DESC LIMIT 3 OFFSET 2', 'the first 5 rows by amount DESC'],
    ['SELECT id FROM orders WHERE amount % 2 = 0 LIMIT 3', 'rows until the LIMIT has 3'],
    ['SELECT id FROM orders ORDER BY -amount LIMIT 3', 'all matching rows'],
    ['SELECT rank() OVER (ORDER BY amount) FROM orders LIMIT 3', 'all matching rows'],
  ])('%s reads %s', async (sql, extent) => {
    expect(await explain(sql)).toContain(`public.orders: ${extent}\n`);
  });
});

describe('nearest-neighbour pushdown', () => {
  test('asks the index for an order by distance, or by similarity', async () => {
    expect(await explain("SELECT id FROM orders ORDER BY embedding <=> '[1,0]' LIMIT 3")).toMatchInlineSnapshot(`
      "Nearest on public.orders: the first 3 rows by cosine distance on embedding
        columns: id, embedding
        vector search: approximate"
    `);
    const similar = "SELECT id FROM orders ORDER BY 1 - (embedding <=> '[1,0]') DESC NULLS LAST LIMIT 3";
    expect(await explain(similar)).toContain('vector search: approximate');
  });

  test('reads all rows for the furthest', async () => {
    expect(await explain("SELECT id FROM orders ORDER BY embedding <=> '[1,0]' DESC LIMIT 3")).toContain(
      'all matching rows',
    );
  });
});

describe('aggregate pushdown and substitution', () => {
  test("has Postgres add up the store's finer groups", async () => {
    const { chosen, text } = await plan(
      'SELECT customer % 2, count(*), avg(amount), max(amount) FROM orders GROUP BY 1',
    );
    expect(text).toMatchInlineSnapshot(`
      "Aggregate on public.orders: count(*), sum(amount), count(amount), max(amount) by customer
        columns: customer, amount"
    `);
    const groups = [
      [1, 2, 30, 2, 20],
      [3, 1, 60, 1, 60],
    ];
    planner.feed(
      'orders',
      groups.map(([key, ...measures]) => `\\N\t${key}\t\\N\t\\N\t${JSON.stringify([...measures, 't'])}`),
    );
    const second = await chosen.replan([{ choice: chosen.choices[0], tag: 't', rows: 2 }]);
    expect(second.choices).toEqual([]);
    expect(await planner.run(fetchPlan(second).plan)).toEqual([['1', '3', '30.0000000000000000', '60']]);
  });

  test.each(['sum(amount * id)', 'array_agg(amount)'])('reads rows for %s', async (aggregate) => {
    expect(await explain(`SELECT ${aggregate} FROM orders`)).toContain('all matching rows');
  });
});

describe('cost-based choice and cardinality feedback', () => {
  test('makes one read of two references that each need the whole table', async () => {
    expect((await plan('SELECT id FROM orders UNION ALL SELECT amount FROM orders')).chosen.choices).toHaveLength(1);
  });

  test('starts with the table that a count shows to be the smaller', async () => {
    const sql = `${goldOrders} AND amount > 5`;
    expect(await explain(sql)).toMatch(/^Scan on public.customers/);
    expect(await explain(sql, {}, { customers: 50_000, orders: 3 })).toMatch(/^Scan on public.orders/);
  });
});

describe('plan edits', () => {
  test('row marks give each of two limits its own rows', async () => {
    const { chosen } = await plan(
      `(SELECT id FROM orders ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM orders ORDER BY id DESC LIMIT 2)`,
    );
    const { reads, plan: marked } = fetchPlan(chosen);
    const markFor = (descending) => reads.find(({ choice }) => choice.limit.order[0].descending === descending).mark;
    planner.feed('orders', [`1\t\\N\t\\N\t\\N\t${markFor(false)}`, `9\t\\N\t\\N\t\\N\t${markFor(true)}`]);
    expect(await planner.run(marked)).toEqual([['1'], ['9']]);
  });

  test('misfit checks fail only where the value is used', async () => {
    planner.feed('orders', ['1\t1\t5\t\\N\t', `2\t1\t\\N\t\\N\t${misfitMark(3, 'token', false)}`]);
    const suspects = [{ feedOid: orders.feedOid, filler: 5, columns: [3] }];
    const run = async (sql) => planner.run(withMisfitChecks(await planner.bind(sql), suspects));
    expect(await run('SELECT amount FROM orders ORDER BY id LIMIT 1')).toEqual([['5']]);
    expect(await run('SELECT count(amount) FROM orders')).toEqual([['2']]);
    await expect(run('SELECT sum(amount) FROM orders')).rejects.toThrow('token');
  });

  test('a bulk insert becomes a SELECT of its rows, unless it does more', async () => {
    const edit = async (sql) => selectInserted(await planner.bind(sql), customers.source.table, 'UTC');
    const insert = "INSERT INTO customers (id, tier) VALUES (1, 'a')";
    expect(await planner.run(await edit(insert))).toEqual([['1', 'a', null, null]]);
    expect(await edit(`${insert} RETURNING id`)).toBeUndefined();
    expect(await edit('INSERT INTO customers (id) VALUES (pg_temp.own())')).toBeUndefined();
  });
});

describe('plan templates', () => {
  test('fills in compared parameters, and takes no others', async () => {
    planner.feed('orders', ['1\t1\t5\t\\N\t', '2\t1\t6\t\\N\t']);
    const template = planTemplate(await planner.bind('SELECT amount FROM orders WHERE id = $1'));
    expect(await planner.run(template(() => '2'))).toEqual([['6']]);
    expect(template(() => '02')).toBeUndefined();
    expect(planTemplate(await planner.bind('SELECT amount + $1 FROM orders'))).toBeUndefined();
  });
});
