import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { transactions } from '../../sandbox/dynamodb/transactions.js';
import { times } from '../../sandbox/random.js';
import { lines, useServer, value } from '../server/rig.js';

const items = times(600, (n) => ({ id: `o#${n}`, team: `t${n % 100}`, at: n, note: 'old', email: `${n}@x` }));
const table = {
  key: { id: 'S' },
  indexes: {
    byTeam: { key: { team: 'S', at: 'N' } },
    byFlag: { key: { flag: 'S' } },
    byEmail: { key: { email: 'S' }, projection: [] },
  },
  items: items.map((item, n) => (n % 200 === 101 ? { ...item, flag: 'on' } : item)),
};
const rig = useServer(
  (config) => {
    const { dynamodb } = config.schemas;
    dynamodb.exclude = ['frozen'];
    config.schemas.second = { ...dynamodb, exclude: ['*'], tables: { renamed: { source: 'tasks' } } };
    return { ...config, server: { workers: 2, allow_writes: true } };
  },
  { dynamodb: { tasks: table, frozen: table, quiet: table } },
);
let client: Awaited<ReturnType<typeof rig.connect>>;

/** The indexes of `tasks` never catch up: they are answered from a copy that no write reaches. */
function freezeIndexes() {
  const emulate = transactions(rig.stores.dynamodb);
  rig.dynamodb.intercept = (request, forward) => {
    const input = JSON.parse(request.body);
    if (input.IndexName && input.TableName === 'tasks') {
      const body = JSON.stringify({ ...input, TableName: 'frozen' });
      Object.assign(request, { body, headers: { ...request.headers, 'content-length': String(body.length) } });
    }
    return emulate(request, forward);
  };
}

beforeAll(async () => {
  freezeIndexes();
  await (await rig.connect()).query(`
    INSERT INTO tasks (id, team, at, note, email) VALUES ('new', 't1', 150, 'new', 'new@x');
    DELETE FROM tasks WHERE id = 'o#101';
    UPDATE tasks SET team = 't2', flag = 'on' WHERE id = 'o#201';
    UPDATE tasks SET at = 999, email = NULL WHERE id = 'o#1';
    UPDATE tasks SET note = 'new' WHERE id = 'o#301'`);
});

beforeEach(async () => {
  freezeIndexes();
  client = await rig.connect();
  rig.dynamodb.reset();
});

describe.each(['dynamodb.tasks', 'second.renamed'])('through a global index that lags, %s', (name) => {
  test.each([
    ["SELECT id FROM T WHERE at > 0 AND team = 't1' ORDER BY at", 'new o#301 o#401 o#501 o#1'],
    ["SELECT id FROM T WHERE at > 0 AND team = 't1' ORDER BY at LIMIT 2", 'new o#301'],
    ["SELECT id FROM T WHERE at > 0 AND team = 't1' ORDER BY at DESC LIMIT 2", 'o#1 o#501'],
    ["SELECT id FROM T WHERE at > 0 AND team = 't1' AND at < 400 ORDER BY 1", 'new o#301'],
    ["SELECT id FROM T WHERE at > 0 AND team = 't1' AND note = 'new' ORDER BY 1", 'new o#301'],
    ["SELECT id FROM T WHERE at > 0 AND team = 't1' AND note = 'old' ORDER BY 1", 'o#1 o#401 o#501'],
    ["SELECT count(*) FROM T WHERE at > 0 AND team = 't2'", '7'],
    ["SELECT team, count(*) FROM T WHERE at > 0 AND team IN ('t1', 't2') GROUP BY 1 ORDER BY 1", 't1|5 t2|7'],
    ["SELECT id, note FROM T WHERE email IN ('new@x', '1@x', '101@x', '5@x') ORDER BY 1", 'new|new o#5|old'],
    ["SELECT id FROM unnest('{new@x,1@x}'::text[]) e JOIN T ON email = e", 'new'],
    [
      "SELECT id FROM unnest('{t1}'::text[]) k, LATERAL (SELECT id FROM T WHERE at > 0 AND team = k ORDER BY at LIMIT 1) f",
      'new',
    ],
  ])('shows what was committed: %s', async (sql, expected) => {
    for (const setting of ['RESET pgspan.page_size', 'SET pgspan.page_size = 1']) {
      await client.query(setting);
      expect((await lines(client, sql.replace(' T ', ` ${name} `))).join(' ')).toBe(expected);
    }
    expect(rig.dynamodb.log.map(({ operation }) => operation)).not.toContain('Scan');
  });
});

test('a scan of a sparse index that lags shows what was committed', async () => {
  expect(await lines(client, 'SELECT id FROM tasks WHERE flag IS NOT NULL ORDER BY 1')).toEqual([
    'o#201',
    'o#301',
    'o#501',
  ]);
  const scans = rig.dynamodb.log.filter(({ operation }) => operation === 'Scan');
  expect([...new Set(scans.map(({ body }) => JSON.parse(body).IndexName))]).toEqual(['byFlag']);
});

test('a partition that no write has touched costs one request', async () => {
  expect(await lines(client, "SELECT id FROM tasks WHERE at > 0 AND team = 't7'")).toHaveLength(6);
  const { DescribeTable: _, ...reads } = rig.dynamodb.counts().operations;
  expect(reads).toEqual({ Query: { requests: 1, records: 6 } });
});

test('a table that was just written to is read consistently under any name', async () => {
  await client.query("UPDATE tasks SET note = 'newer' WHERE id = 'o#9'");
  rig.dynamodb.reset();
  await client.query("SELECT note FROM second.renamed WHERE id = 'o#9'; TABLE second.renamed");
  const reads = rig.dynamodb.log.filter(({ operation }) => /GetItem|Scan/.test(operation));
  expect([...new Set(reads.map(({ body }) => JSON.parse(body).ConsistentRead))]).toEqual([true]);
});

describe('EXPLAIN', () => {
  const accesses = async (sql) =>
    JSON.parse(await value(client, `EXPLAIN (FORMAT json) ${sql}`))[0].Reads.map(({ Access }) => Access);
  test.each([
    ["SELECT id FROM quiet WHERE email = '7@x'", ['Query on index byEmail'], ['Query']],
    ["UPDATE quiet SET note = 'x' WHERE email = '7@x'", ['Scan'], ['Scan']],
    ["DELETE FROM quiet WHERE team = 'none'", ['Scan'], ['Scan']],
    ["UPDATE quiet SET note = 'x' WHERE id = 'o#8'", ['GetItem'], ['GetItem']],
    ["INSERT INTO quiet (id) VALUES ('x'), ('y') ON CONFLICT DO NOTHING", ['BatchGetItem'], ['BatchGetItem']],
    [
      "SELECT count(*) FROM tasks WHERE at > 0 AND team = 't1'",
      ['Query on index byTeam, then BatchGetItem of items just written'],
      ['Query', 'BatchGetItem'],
    ],
  ])('shows what is read by %s', async (sql, shown, sent) => {
    expect(await accesses(sql)).toEqual(shown);
    await client.query(sql);
    const reads = rig.dynamodb.log.map(({ operation }) => operation).filter((each) => /Get|Query|Scan/.test(each));
    expect([...new Set(reads)]).toEqual(sent);
  });
});
