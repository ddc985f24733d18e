import {
  DeleteTableCommand,
  GetItemCommand,
  PutItemCommand,
  UpdateItemCommand,
  waitUntilTableNotExists,
} from '@aws-sdk/client-dynamodb';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { dynamoClient } from '../../sandbox/dynamodb/dynalite.js';
import { transactions } from '../../sandbox/dynamodb/transactions.js';
import { times } from '../../sandbox/random.js';
import { copyIn, failure, lines, useServer, value } from '../server/rig.js';

const longName = 'long'.repeat(20);
const wideNames = times(1596, (n) => `c${n}`);
const wideValues = wideNames.map((name) => `${name} is text`);
const wideRecord = Object.fromEntries(wideNames.map((name, at) => [name, wideValues[at]]));
const fixture = {
  dynamodb: {
    items: { key: { id: 'S' }, items: [{ id: 'seed', n: 1 }] },
    remade: { key: { id: 'S' }, items: [{ id: 'a', n: 1 }] },
    doomed: { key: { id: 'S' }, items: [] },
    late: { key: { id: 'S' }, items: [{ id: 'free', n: 1, [longName]: 'x', stored: 'y' }] },
    wide: { key: { id: 'S' }, items: [{ id: 'w', n: 1, ...wideRecord }] },
  },
  opensearch: {
    docs: {
      fields: { name: 'keyword', meta: { type: 'object', enabled: false } },
      documents: [{ name: 'x', meta: {} }],
    },
    wide_docs: {
      fields: Object.fromEntries(wideNames.slice(0, 900).map((name) => [name, 'keyword'])),
      documents: [Object.fromEntries(Object.entries(wideRecord).slice(0, 900))],
    },
  },
};
const rig = useServer((config) => {
  config.schemas.dynamodb.tables = { late: { columns: { shown: { type: 'text', path: 'stored' } } } };
  const views = { held: "SELECT id FROM dynamodb.late WHERE _extra ? 'hold'" };
  return { ...config, views, server: { workers: 2, allow_writes: true } };
}, fixture);

const store = () => dynamoClient(rig.stores.dynamodb);
const setAttribute = (TableName, S, name) =>
  store().send(
    new UpdateItemCommand({
      TableName,
      Key: { id: { S } },
      UpdateExpression: 'SET #0 = :0',
      ExpressionAttributeNames: { '#0': name },
      ExpressionAttributeValues: { ':0': { S: 'yes' } },
    }),
  );
const storedItem = async (TableName, S) =>
  (await store().send(new GetItemCommand({ TableName, Key: { id: { S } } }))).Item;
let client: Awaited<ReturnType<typeof rig.connect>>;

beforeEach(async () => {
  rig.dynamodb.intercept = transactions(rig.stores.dynamodb);
  client = await rig.connect();
  await store().send(new PutItemCommand({ TableName: 'items', Item: { id: { S: 'a' }, n: { N: '1' } } }));
});

describe('an attribute that another client sets', () => {
  const byName = [
    "DELETE FROM items WHERE id = 'a' AND (_extra @? '$.hold') IS NOT TRUE",
    "DELETE FROM items WHERE id = 'a' AND _extra->>'hold' IS NULL",
    "DELETE FROM items WHERE id = 'a' AND NOT coalesce(_extra, '{}') ? 'hold'",
    `UPDATE items SET n = 2 WHERE id = 'a' AND (_extra @> '{"hold": "yes"}') IS NOT TRUE`,
    "UPDATE items SET n = 2 WHERE id = 'a' AND _extra #> ARRAY[concat('ho', 'ld')] IS NULL",
    "INSERT INTO items (id) VALUES ('a') ON CONFLICT (id) DO UPDATE SET n = 2 WHERE items._extra['hold'] IS NULL",
  ];
  test.each([
    ...byName,
    "DELETE FROM items WHERE id = 'a' AND _extra IS NULL",
    "DELETE FROM items WHERE id = 'a' AND _extra ->> (id || 'x') IS NULL",
    "DELETE FROM items WHERE id = 'a' AND (_extra @? '$.*') IS NOT TRUE",
    "DELETE FROM items WHERE id = 'a' RETURNING *",
    "UPDATE items i SET n = length(i::text) WHERE id = 'a'",
    "UPDATE items SET n = n WHERE id = 'a' AND _extra IS NULL",
    `UPDATE items SET _extra = '{"x": 1}' WHERE id = 'a'`,
    "DELETE FROM items WHERE id = 'a'; INSERT INTO items (id) VALUES ('a')",
  ])('fails the commit of %s', async (sql) => {
    await client.query(`BEGIN; ${sql}`);
    await setAttribute('items', 'a', 'hold');
    expect((await failure(client, 'COMMIT')).code).toBe('40001');
    expect(await storedItem('items', 'a')).toEqual({ id: { S: 'a' }, n: { N: '1' }, hold: { S: 'yes' } });
  });

  const held = { id: { S: 'a' }, n: { N: '1' }, hold: { S: 'yes' } };
  const holdJustBefore = (operation, then = undefined) => {
    const emulate = rig.dynamodb.intercept;
    rig.dynamodb.intercept = async (request, forward) => {
      if (!operation.test(request.operation)) return emulate(request, forward);
      rig.dynamodb.intercept = then ?? emulate;
      await setAttribute('items', 'a', 'hold');
      return emulate(request, forward);
    };
  };

  test('just before a delete is sent has the item put back', async () => {
    holdJustBefore(/DeleteItem/);
    expect((await client.query("DELETE FROM items WHERE id = 'a' AND _extra IS NULL")).rowCount).toBe(0);
    expect(await storedItem('items', 'a')).toEqual(held);
  });

  test('just before a delete is returned by it, which takes no second read', async () => {
    holdJustBefore(/DeleteItem/);
    rig.dynamodb.reset();
    expect(await value(client, "DELETE FROM items WHERE id = 'a' RETURNING _extra")).toBe('{"hold": "yes"}');
    expect(rig.dynamodb.log.filter(({ operation }) => /Get/.test(operation))).toHaveLength(2);
  });

  test('is reported, and overwrites nothing, if the key is taken before the item is put back', async () => {
    holdJustBefore(/DeleteItem/, async (request, forward) => {
      if (request.operation === 'PutItem') await setAttribute('items', 'a', 'newer');
      return forward();
    });
    const error = await failure(client, "DELETE FROM items WHERE id = 'a' AND _extra IS NULL");
    expect(error).toMatchObject({ code: '40003', detail: expect.stringContaining('written since') });
    expect(await storedItem('items', 'a')).toEqual({ id: { S: 'a' }, newer: { S: 'yes' } });
  });

  test('just before a row is deleted and inserted again outlasts that', async () => {
    await client.query(`BEGIN; DELETE FROM items WHERE id = 'a' AND _extra IS NULL;
      INSERT INTO items (id, _extra) VALUES ('a', '{"x": "y"}')`);
    holdJustBefore(/PutItem|UpdateItem/);
    await client.query('COMMIT');
    expect(await storedItem('items', 'a')).toEqual({ id: { S: 'a' }, x: { S: 'y' }, hold: { S: 'yes' } });
  });

  test.each([
    '_extra IS NULL',
    "_extra ->> (id || 'x') IS NULL",
    "i::text NOT LIKE '%yes%'",
    "NOT EXISTS (SELECT FROM jsonb_each_text(_extra) WHERE value = 'yes')",
  ])('could be lost by a transaction, so several rows are deleted only one by one: %s', async (condition) => {
    await client.query("INSERT INTO items (id) VALUES ('b')");
    const sql = `DELETE FROM items i WHERE id IN ('a', 'b') AND ${condition}`;
    expect(await failure(client, sql)).toMatchObject({ code: '54000', hint: expect.stringContaining('Name the') });
    expect((await client.query(`SET pgspan.atomic_writes = off; ${sql}`))[1].rowCount).toBe(2);
  });

  test.each([
    "_extra ->> 'hold' IS NULL RETURNING *",
    "coalesce(to_jsonb(i) ->> 'hold', _extra ->> 'hold') IS NULL",
    "(_extra @? '$.hold') IS NOT TRUE",
    "id IN (WITH x AS MATERIALIZED (TABLE items) SELECT id FROM x WHERE _extra -> 'hold' IS NULL) RETURNING i",
  ])('is no obstacle to an atomic delete that names it: %s', async (rest) => {
    await client.query("INSERT INTO items (id) VALUES ('b')");
    expect((await client.query(`DELETE FROM items i WHERE id IN ('a', 'b') AND ${rest}`)).rowCount).toBe(2);
  });

  test.each(byName)('is in the condition of the write itself, and no other is: %s', async (sql) => {
    await client.query(`BEGIN; ${sql}`);
    await setAttribute('items', 'a', 'unrelated');
    rig.dynamodb.reset();
    await client.query('COMMIT');
    expect(rig.dynamodb.log.map(({ body }) => Object.values(JSON.parse(body).ExpressionAttributeNames))).toEqual([
      expect.arrayContaining(['hold']),
    ]);
  });
});

describe('a member of _extra that has a column', () => {
  const byParameter = "SELECT id FROM late WHERE id = 'kept' AND _extra ? $1";
  beforeAll(async () => {
    const early = await rig.connect();
    await setAttribute('late', 'kept', 'hold');
    expect(await value(early, 'TABLE held')).toBe('kept');
    for (const _ of times(3, String)) expect(await value(early, byParameter, ['hold'])).toBe('kept');
    await early.query('SELECT pgspan.refresh()');
  });

  test.each([
    "DELETE FROM late WHERE _extra->>'hold' IS NULL",
    'DELETE FROM late WHERE id NOT IN (TABLE held)',
    "DELETE FROM late USING (VALUES ('hold'), ('x')) v(k) WHERE _extra -> k IS NULL",
    'DELETE FROM late WHERE _extra IS NULL',
    "UPDATE late SET _extra = _extra - 'hold'",
    "EXPLAIN DELETE FROM late WHERE _extra->>'hold' IS NULL",
    'TABLE held',
    "SELECT _extra #>> '{hold,x}' FROM late",
    "SELECT _extra['hold'] FROM late",
    'SELECT r.hold FROM late, jsonb_to_record(_extra) r(hold text)',
    "PREPARE p(text) AS SELECT _extra -> $1 FROM late; EXECUTE p('hold')",
    "SELECT jsonb_extract_path(_extra, 'hold') FROM late",
    "SELECT 1 FROM late WHERE _extra ?| '{x,hold}'",
    `SELECT 1 FROM late WHERE _extra @> '{"hold": "yes"}'`,
    `SELECT 1 FROM late WHERE '{"hold": "yes"}' <@ _extra`,
    `SELECT 1 FROM late WHERE _extra @? '$ ? (@.hold == "yes")'`,
    "SELECT JSON_VALUE(_extra, '$.hold') FROM late",
    "SELECT coalesce(_extra, '{}')::json ->> 'hold' FROM late",
    "SELECT l._extra ->> 'hold' FROM items LEFT JOIN late l USING (id)",
    "WITH w AS MATERIALIZED (SELECT _extra e FROM items UNION ALL SELECT _extra FROM late) SELECT e -> 'hold' FROM w",
    "SELECT (SELECT l._extra -> 'hold' FROM items LIMIT 1) FROM late l",
    "SELECT _extra -> k FROM late, unnest('{x,hold}'::text[]) k",
    "SELECT h FROM late, JSON_TABLE(_extra, '$' COLUMNS (h text PATH '$.hold'))",
    "SELECT j.hold FROM late, JSON_TABLE(_extra, '$' COLUMNS (hold text)) j",
    "SELECT h FROM late, JSON_TABLE(_extra, '$' COLUMNS (NESTED '$.hold' COLUMNS (h text PATH '$')))",
    "SELECT h FROM late, JSON_TABLE(_extra, '$.hold' COLUMNS (h text PATH '$'))",
    "SELECT _extra @? ('$.' || k)::jsonpath FROM late, unnest('{x,hold}'::text[]) k",
    "SELECT _extra - k FROM late, unnest('{x,hold}'::text[]) k",
    "SELECT id FROM late WHERE NOT EXISTS (SELECT FROM jsonb_each(_extra) WHERE key = 'hold')",
    "SELECT max(value) FILTER (WHERE key IN ('x', 'hold')) FROM late, jsonb_each_text(_extra)",
    "SELECT id FROM late WHERE 'hold' IN (SELECT jsonb_object_keys(_extra))",
    "DELETE FROM late WHERE NOT EXISTS (SELECT FROM jsonb_object_keys(_extra) k WHERE k = 'hold')",
    "DO $$ DECLARE r record; BEGIN FOR r IN SELECT id FROM late WHERE _extra ? 'hold' LOOP END LOOP; END $$",
    "DO $$ BEGIN PERFORM FROM late WHERE _extra ->> 'hold' IS NULL; END $$",
    `DO $$ BEGIN PERFORM FROM late WHERE NOT coalesce(_extra @> '{"hold": "yes"}', false); END $$`,
    "DO $$ BEGIN EXECUTE 'SELECT count(_extra -> k) FROM late, unnest($1) k' USING ARRAY['hold']; END $$",
    `CREATE FUNCTION pg_temp.holds(k text) RETURNS bigint LANGUAGE sql AS 'SELECT count(_extra -> k) FROM late';
      DELETE FROM items WHERE pg_temp.holds('hold') = 0`,
    "SELECT query_to_xml('SELECT _extra @? ''$.hold'' FROM late', true, true, '')",
    "SET pgspan.pushdown = off; SELECT _extra -> 'hold' FROM late",
  ])('fails and names the column: %s', async (sql) => {
    expect(await failure(client, sql)).toMatchObject({ code: '55000', message: expect.stringMatching(/ hold$/) });
    expect(await value(client, 'SELECT count(*) FROM late')).toBe('2');
  });

  test('cannot be checked in JSON_TABLE within a function, which is refused', async () => {
    const sql = "DO $$ BEGIN PERFORM FROM late, JSON_TABLE(_extra, '$.hold' COLUMNS (h text PATH '$')); END $$";
    expect((await failure(client, sql)).code).toBe('0A000');
  });

  test.each(['force_custom_plan', 'force_generic_plan'])('is refused in EXECUTE with %s', async (mode) => {
    await client.query(`PREPARE p(text) AS SELECT _extra -> $1 FROM late; SET plan_cache_mode = ${mode}`);
    expect(await lines(client, "EXECUTE p('other')")).toEqual(['NULL', 'NULL']);
    expect((await failure(client, "EXECUTE p('hold')")).code).toBe('55000');
  });

  test('is refused as a parameter of a statement that has often run', async () => {
    for (const _ of times(3, String)) expect(await value(client, byParameter, ['other'])).toBe('');
    expect((await failure(client, byParameter, ['hold'])).code).toBe('55000');
  });

  test.each([
    ['late', longName, /column (long)+lo_\w+$/],
    ['late', 'stored', /column (stored|shown)$/],
    ['docs', 'name', /column name$/],
    ['docs', 'meta.city', /column meta$/],
  ])('is known under the name that %s stores: %s', async (table, member, column) => {
    expect((await failure(client, `SELECT _extra ->> $1 FROM ${table}`, [member])).message).toMatch(column);
  });

  test.each([
    "SELECT coalesce(hold, _extra ->> 'hold') FROM late l",
    "SELECT coalesce(to_jsonb(l) ->> 'hold', l._extra ->> 'hold') FROM late l",
    "SELECT coalesce(l._extra ->> 'hold', hold, i.id) FROM late l LEFT JOIN items i ON i.id = l.id",
  ])('may be sought beside its column: %s', async (sql) => {
    expect(await value(client, `${sql} WHERE l.id = 'kept'`)).toBe('yes');
  });

  test('leaves other members and other values alone', async () => {
    await setAttribute('late', 'free', 'note');
    const others = `SELECT k, _extra ->> k, _extra -> 'x' -> 'hold', _extra #> '{x,hold}', '{"hold": 1}'::jsonb -> 'hold'
      FROM late, jsonb_object_keys(_extra) k`;
    expect(await lines(client, others)).toEqual(['note|yes|NULL|NULL|1']);
    const nested = "SELECT j.hold FROM late, JSON_TABLE(_extra, '$.note' COLUMNS (hold text)) j";
    expect(await lines(client, nested)).toEqual(['NULL']);
    for (const key of ['a', 'b', 'c', 'note'])
      await client.query(`SELECT FROM late, jsonb_each(_extra) WHERE key = '${key}'`);
    expect((await failure(client, "SELECT FROM late, jsonb_each(_extra) WHERE key = 'hold'")).code).toBe('55000');
    await client.query(`DO $$ BEGIN ASSERT (SELECT count(*) FROM late WHERE _extra @> '{"note": "yes"}') = 1; END $$`);
    expect((await client.query('DELETE FROM late WHERE _extra IS NULL AND hold IS NULL')).rowCount).toBe(0);
  });
});

test('a commit fails if a refresh has dropped its table', async () => {
  await client.query("BEGIN; INSERT INTO doomed (id) VALUES ('a')");
  await store().send(new DeleteTableCommand({ TableName: 'doomed' }));
  await waitUntilTableNotExists(
    { client: store(), minDelay: 0.01, maxDelay: 0.1, maxWaitTime: 10 },
    { TableName: 'doomed' },
  );
  await (await rig.connect()).query('SELECT pgspan.refresh()');
  rig.dynamodb.reset();
  expect(await failure(client, 'COMMIT')).toMatchObject({ code: '40001', message: expect.stringContaining('gone') });
  expect(rig.dynamodb.log.map(({ operation }) => operation)).not.toContain('PutItem');
});

test('a commit fails if a refresh has given a column of its table another type', async () => {
  await client.query("BEGIN; INSERT INTO remade (id, n) VALUES ('b', 2)");
  await setAttribute('remade', 'a', 'n');
  await (await rig.connect()).query('SELECT pgspan.refresh()');
  expect(await failure(client, 'COMMIT')).toMatchObject({ code: '40001', message: expect.stringContaining('types') });
  expect(await storedItem('remade', 'b')).toBeUndefined();
});

test('a document of 900 fields is updated and deleted', { timeout: 120_000 }, async () => {
  expect(await value(client, "UPDATE wide_docs SET c1 = c2 || '!' RETURNING c1, c899")).toBe(
    'c2 is text!|c899 is text',
  );
  expect(await value(client, 'SELECT c1, c2, _extra FROM wide_docs')).toBe('c2 is text!|c2 is text|NULL');
  expect((await client.query('DELETE FROM wide_docs RETURNING *')).rows).toMatchObject([{ c5: 'c5 is text' }]);
  expect(await value(client, 'SELECT count(*) FROM wide_docs')).toBe('0');
});

describe('a row of 1,599 columns', () => {
  const columns = `(id, ${wideNames})`;
  test('is inserted, copied, updated and deleted', { timeout: 120_000 }, async () => {
    const insert = `INSERT INTO wide ${columns} VALUES ('v', ${wideValues.map((text) => `'${text}'`)})`;
    expect(await value(client, `${insert} RETURNING c1595, n`)).toBe('c1595 is text|NULL');
    expect(await copyIn(client, `COPY wide ${columns} FROM STDIN`, `u\t${wideValues.join('\t')}\n`)).toBe('COPY 1');
    const upsert = `${insert} ON CONFLICT (id) DO UPDATE SET c1 = wide.c2 || excluded.c3, c4 = NULL RETURNING old.c1, c1`;
    expect(await value(client, upsert)).toBe('c1 is text|c2 is textc3 is text');
    await client.query(`BEGIN; UPDATE wide SET n = n + 1, _extra = '{"x": 1}' WHERE c4 > ''; COMMIT`);
    expect(await lines(client, 'SELECT id, n, c4, c1000, _extra FROM wide ORDER BY 1')).toEqual([
      'u|NULL|c4 is text|c1000 is text|{"x": 1}',
      'v|NULL|NULL|c1000 is text|NULL',
      'w|2|c4 is text|c1000 is text|{"x": 1}',
    ]);
    expect(Object.keys(await storedItem('wide', 'w'))).toHaveLength(1599);
    expect(await value(client, "DELETE FROM wide WHERE c1 LIKE 'c2%' RETURNING c9")).toBe('c9 is text');
    expect((await failure(client, 'DELETE FROM wide RETURNING *')).code).toBe('54000');
    expect((await client.query("DELETE FROM wide WHERE id = 'u' RETURNING *")).rows[0]).toMatchObject(wideRecord);
    expect((await client.query('DELETE FROM wide')).rowCount).toBe(1);
    expect(await value(client, `${insert} RETURNING to_jsonb(wide) ->> 'c7'`)).toBe('c7 is text');
  });
});
