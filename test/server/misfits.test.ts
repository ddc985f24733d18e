import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { PutItemCommand } from '@aws-sdk/client-dynamodb';
import { describe, expect, test } from 'vitest';
import { dynamoClient } from '../../sandbox/dynamodb/dynalite.js';
import { builtCli } from '../../sandbox/pgspan.js';
import { failure, lines, useServer, value } from './rig.js';
import { as, usersOf } from './users.js';

// Record 3 has a NUL in `msg`, and record 4 has lists in `host` and `n`.
const records = [1, 2, 3, 4, 5, 6].map((k) => ({
  k,
  level: k % 2 === 0 ? 'even' : 'odd',
  msg: k === 3 ? 'a\0b' : k === 6 ? null : `m${k}`,
  host: k === 4 ? ['x', 'y'] : 'h',
  n: k === 4 ? [40, 41] : k * 10,
}));
const fields = { k: 'integer', level: 'keyword', msg: 'keyword', host: 'keyword', n: 'integer' };
const long = Array.from({ length: 4500 }, (_, k) => ({ k, msg: k === 4400 ? 'a\0b' : 'm' }));
const inDynamo = () => ({ key: { k: 'N' }, items: records });
const inSearch = () => ({ fields, documents: records });
const method = { name: 'hnsw', engine: 'lucene', space_type: 'l2' };
const fixture = {
  dynamodb: {
    logs: inDynamo(),
    chosen: inDynamo(),
    edits: inDynamo(),
    turning: { key: { k: 'N' }, items: [{ k: 1, v: 1, w: 1 }] },
    voids: { key: { k: 'N' }, items: ['ash', 'yew', [], [null]].map((t, k) => ({ k, t })) },
    misspelt: inDynamo(),
    keyed: inDynamo(),
    picks: {
      key: { k: 'N' },
      items: [
        { k: 1, level: 'odd' },
        { k: 2, level: 'even' },
      ],
    },
  },
  opensearch: {
    logs: inSearch(),
    chosen: inSearch(),
    edits: inSearch(),
    long: { fields: { k: 'integer', msg: 'keyword' }, documents: long },
    misspelt: inSearch(),
    capped: {
      fields: { tag: { type: 'keyword', ignore_above: 4 } },
      documents: [{ tag: ['lengthy', 'b'] }, { tag: 'b' }, { tag: 'lengthy' }],
    },
    near: {
      fields: { msg: 'keyword', host: 'keyword', v: { type: 'knn_vector', dimension: 2, method } },
      settings: { 'index.knn': true },
      documents: records.map(({ k, msg, host }) => ({ msg, host, v: [k, 0] })),
    },
    pods: {
      fields: {},
      documents: [
        { k: 1, http: { request: { body: { bytes: 1 } } }, labels: { 'app.kubernetes.io/name': 'web' } },
        { k: 2, 'http.request.body.bytes': 1, 'labels.app.kubernetes.io/name': 'web' },
        { k: 3, http: { 'request.body': { bytes: 1 } } },
        { k: 4, 'http.request': { 'body.bytes': 1 } },
      ],
    },
    lenient: {
      fields: {
        at: 'date',
        n: 'long',
        note: 'keyword',
        http: { properties: { request: { properties: { method: { type: 'keyword' } } } } },
      },
      settings: { 'index.mapping.ignore_malformed': true },
      documents: [
        { at: '2031-01-05', n: 1 },
        { at: '', n: 'n/a', 'http.request.method': 'GET', 'http.request.id': 'r' },
        { at: '2031-01-06', n: '' },
        { at: 'soon', n: 4 },
      ],
    },
  },
};

const scalars = { host: 'text', n: 'integer' };
const chosen = {
  msg: { on_error: 'replace' },
  host: { type: 'text', on_error: 'first' },
  n: { type: 'integer', on_error: null },
};
const declare = (schema, more = {}) => {
  const columns = { logs: scalars, edits: scalars, chosen, misspelt: { mgs: { on_error: null } }, ...more };
  const tables = Object.entries(columns).map(([name, each]) => [name, { ...schema.tables?.[name], columns: each }]);
  return { ...schema, tables: { ...schema.tables, ...Object.fromEntries(tables) } };
};
const rig = useServer(
  (config) => ({
    ...config,
    schemas: {
      dynamodb: declare(config.schemas.dynamodb, { keyed: { k: { on_error: null } } }),
      opensearch: declare(config.schemas.opensearch, {
        lenient: { request: { type: 'jsonb', path: 'http.request' } },
        pods: { request: { type: 'jsonb', path: 'http.request' } },
        capped: { tag: { on_error: 'first' } },
        near: { host: { on_error: 'first' } },
      }),
    },
    materialized_views: {
      kept_chosen: { sql: 'SELECT k, host, n FROM dynamodb.chosen', refresh_seconds: 0 },
      kept_logs: { sql: 'SELECT k, n FROM dynamodb.logs', refresh_seconds: 0 },
    },
    ...usersOf({
      writer: {
        grants: [
          { table: 'dynamodb.*', write: true },
          { table: 'opensearch.*', write: true },
        ],
      },
      narrow: {
        grants: [
          { table: 'opensearch.logs', columns: ['msg'] },
          { table: 'opensearch.lenient', columns: ['_extra'] },
        ],
      },
    }),
  }),
  fixture,
);

async function listening(options = undefined) {
  const client = await rig.connect(options);
  const notices = [];
  client.on('notice', (notice) => notices.push(notice));
  return { client, notices };
}

describe.each(['dynamodb', 'opensearch'])('in %s', (store) => {
  const on = (sql, table = 'logs') => sql.replaceAll('@', `${store}.${table}`);

  test.each([
    ["SELECT msg FROM @ WHERE level = 'even' ORDER BY k", 'm2 m4 NULL'],
    ['SELECT msg, host, n FROM @ WHERE k % 4 = 1 ORDER BY k', 'm1|h|10 m5|h|50'],
    ["SELECT k FROM @ WHERE upper(msg) LIKE 'M%' AND n > 0 AND abs(k) NOT IN (3, 4) ORDER BY k", '1 2 5'],
    ['SELECT count(msg), count(host), count(n) FILTER (WHERE msg IS NOT NULL) FROM @', '5|6|5'],
    ['SELECT level, count(msg) FROM @ GROUP BY 1 ORDER BY 1', 'even|2 odd|3'],
    ['SELECT k FROM @ WHERE msg IS NULL', '6'],
    ['SELECT k FROM @ WHERE host IS NOT NULL AND k = 4', '4'],
    ['SELECT msg, n FROM @ ORDER BY -k LIMIT 2', 'NULL|60 m5|50'],
    ['SELECT upper(msg), n + 1 FROM @ ORDER BY -k LIMIT 2 OFFSET 4', 'M2|21 M1|11'],
    ['SELECT l.msg, l.n FROM @ l JOIN picks p ON l.k % 100 = p.k % 100 ORDER BY l.k', 'm1|10 m2|20'],
    ['SELECT p.k, l.msg IS NULL FROM picks p LEFT JOIN @ l ON l.k % 100 = p.k * 3 ORDER BY 1', '1|f 2|t'],
    ['SELECT DISTINCT ON (level) msg, host FROM @ ORDER BY level, k', 'm2|h m1|h'],
    ['SELECT msg FROM (SELECT msg, row_number() OVER (ORDER BY k) r FROM @) t WHERE r % 4 = 1', 'm1 m5'],
    [
      'SELECT m FROM (SELECT k, msg m FROM @ UNION ALL SELECT 0, level FROM picks WHERE k = 1) t ORDER BY k LIMIT 2',
      'odd m1',
    ],
    ["SELECT CASE WHEN k <> 3 THEN msg ELSE '?' END FROM @ WHERE level = 'odd' ORDER BY k", 'm1 ? m5'],
    ['WITH d AS (SELECT * FROM @) SELECT msg FROM d WHERE k = 1 UNION ALL SELECT count(n)::text FROM d', 'm1 6'],
    ['SELECT (SELECT msg FROM @ l WHERE l.k = p.k) FROM picks p ORDER BY 1', 'm1 m2'],
    ['SELECT count(*) FROM @ WHERE abs(k) > 9 HAVING count(msg) = 0 AND max(host) IS NULL', '0'],
    ["SELECT to_jsonb(l) ->> 'n' FROM @ l WHERE abs(k) = 1", '10'],
  ])('a misfit that is not needed fails nothing: %s', async (sql, rows) => {
    const client = await rig.connect();
    // The third run has its plan from the cache.
    for (const pushdown of ['on', 'on', 'on', 'off']) {
      await client.query(`SET pgspan.pushdown = ${pushdown}`);
      expect((await lines(client, on(sql))).join(' ')).toBe(rows);
    }
  });

  test.each([
    ['SELECT msg FROM @', 'msg'],
    ['SELECT msg, n FROM @ ORDER BY -k LIMIT 3', 'n'],
    ['SELECT upper(msg) IS NULL FROM @ ORDER BY abs(k - 3) LIMIT 1', 'msg'],
    ["SELECT k FROM @ WHERE upper(msg) = 'M1' AND abs(k) < 4", 'msg'],
    ['SELECT k FROM @ ORDER BY lower(host) LIMIT 1', 'host'],
    ['SELECT count(*) FROM @ GROUP BY msg', 'msg'],
    ['SELECT count(DISTINCT host) FROM @', 'host'],
    ['SELECT sum(n) FROM @', 'n'],
    ['SELECT coalesce(n, 0) FROM @', 'n'],
    ['SELECT 1 FROM @ l JOIN picks p ON lower(l.host) = lower(p.level)', 'host'],
    ['SELECT l.msg FROM picks p JOIN @ l ON l.k = p.k + 1', 'msg'],
    ['SELECT msg FROM @ UNION SELECT level FROM picks', 'msg'],
    ['SELECT k FROM picks WHERE level NOT IN (SELECT msg FROM @)', 'msg'],
    ['WITH d AS MATERIALIZED (SELECT * FROM @) SELECT msg FROM d WHERE k = 3', 'msg'],
    ['SELECT l FROM @ l WHERE k = 3', 'msg'],
    ['COPY (SELECT msg FROM @) TO STDOUT', 'msg'],
    ['CREATE TEMP TABLE kept AS SELECT n FROM @', 'n'],
  ])('a misfit that is needed names its record: %s', async (sql, column) => {
    expect(await failure(await rig.connect(), on(sql))).toMatchObject({
      code: column === 'msg' ? '22021' : '22000',
      message: expect.stringMatching(
        new RegExp(`^${store}.logs, record \\w+ = "?${column === 'msg' ? 3 : 4}"?: attribute "${column}"`),
      ),
      hint: expect.stringContaining('In pgspan.yaml'),
    });
  });

  test.each([
    ['SELECT msg, host, n FROM @ WHERE k IN (3, 4) ORDER BY k', 'a\ufffdb|h|30 m4|x|NULL'],
    ['SELECT k FROM @ WHERE n IS NULL', '4'],
    ['SELECT count(n), sum(n), max(n) FROM @', '5|170|60'],
    ['SELECT count(*) FROM @ WHERE n > 35', '2'],
    ['SELECT k FROM @ ORDER BY n DESC LIMIT 2', '4 6'],
    ["SELECT k FROM @ WHERE host <> 'y' AND host <> 'h'", '4'],
    ["SELECT count(*) FROM @ WHERE host = 'y'", '0'],
    ['SELECT host, count(*) FROM @ GROUP BY 1 ORDER BY 1', 'h|5 x|1'],
    ["SELECT k FROM @ WHERE msg = U&'a\\FFFDb'", '3'],
    ["SELECT l.k FROM (VALUES ('x'), ('y')) v (host) JOIN @ l USING (host)", '4'],
  ])("a column's on_error holds, whatever is pushed down: %s", async (sql, rows) => {
    const { client, notices } = await listening();
    await client.query('SET pgspan.batch_size = 1');
    expect((await lines(client, on(sql, 'chosen'))).join(' ')).toBe(rows);
    expect(notices).toHaveLength(1);
  });

  test('a connection chooses on_error, and its notice says how to list the records', async () => {
    const { client, notices } = await listening();
    await client.query('SET pgspan.on_error = null');
    expect(await value(client, on('SELECT count(msg), count(host) FROM @'))).toBe('4|5');
    expect(notices).toMatchObject([{ message: expect.stringContaining('2 values') }]);
    const key = store === 'dynamodb' ? 'k' : '_id';
    expect((await lines(client, notices[0].hint.replace('List them with', ''))).sort()).toEqual([
      `{"${key}": "3"}|1|msg|text with a NUL character`,
      `{"${key}": "4"}|1|host|2 values`,
    ]);
    await client.query('SET pgspan.on_error = first');
    expect((await failure(client, on('SELECT msg FROM @'))).code).toBe('22021');
    await client.query('SET pgspan.on_error = error');
    expect((await failure(client, on('SELECT n FROM @', 'chosen'))).code).toBe('22000');
    expect((await failure(client, 'SET pgspan.on_error = skip')).code).toBe('22023');
  });

  test('on_error for a column that does not exist is refused', async () => {
    const error = await failure(await rig.connect(), on('SELECT k FROM @', 'misspelt'));
    expect(`${error.message} ${error.detail}`).toContain('has on_error for "mgs", but no such column was found');
  });

  test('a write keeps the misfits that it does not need, and acts on no substitute', async () => {
    const client = await rig.connect(as('writer'));
    const run = (sql) => value(client, on(sql, 'edits'));
    const refusal = async (sql) => (await failure(client, on(sql, 'edits'))).code;
    expect(await refusal('UPDATE @ SET msg = upper(msg) WHERE k = 3 RETURNING msg')).toBe('22021');
    await run('SET pgspan.atomic_writes = off');
    await run("BEGIN; UPDATE @ SET level = 'seen' WHERE k = 3");
    expect(await run('SELECT level, msg IS NULL FROM @ WHERE k = 3')).toBe('seen|f');
    await run(`UPDATE @ e SET level = l.level FROM ${store}.logs l WHERE l.k % 100 = e.k AND e.k = 4`);
    expect(await run('UPDATE @ SET msg = upper(msg) WHERE k % 4 = 1 AND k < 5 RETURNING msg, n')).toBe('M1|10');
    await run('UPDATE @ SET msg = NULL, n = NULL WHERE k IN (3, 4)');
    expect(await run('SELECT count(msg), sum(n) FROM @ WHERE k IN (3, 4)')).toBe('0|NULL');
    expect(await refusal('DELETE FROM @ WHERE k % 4 = 0 RETURNING host')).toBe('22000');
    await run("ROLLBACK; UPDATE @ SET level = 'seen' WHERE k = 3");
    await run('SET pgspan.on_error = null');
    expect(await refusal('DELETE FROM @ WHERE k = 3 AND msg IS NULL RETURNING msg')).toBe('22021');
    expect(await refusal('UPDATE @ SET level = msg WHERE k = 3')).toBe('22021');
    await run("SET pgspan.on_error = replace; BEGIN; UPDATE @ SET level = 'again' WHERE k = 3");
    expect(await run('SELECT msg FROM @ WHERE k = 3')).toBe('a\ufffdb');
    await run('COMMIT');
    expect(await run('SELECT level, msg FROM @ WHERE k = 3')).toBe('again|a\ufffdb');
    await run("UPDATE @ SET msg = 'mended' WHERE k = 3");
    await run('DELETE FROM @ WHERE k = 4');
    await run('RESET pgspan.on_error');
    expect(await run("SELECT string_agg(msg || host, ' ' ORDER BY k) FROM @")).toBe('m1h m2h mendedh m5h');
  });
});

test('a misfit that comes late in a streamed read, or to a cursor, fails only where it is needed', async () => {
  const { client, notices } = await listening();
  expect(await lines(client, 'SELECT msg FROM long WHERE k % 2 = 1')).toHaveLength(2250);
  expect((await failure(client, 'SELECT msg FROM long')).message).toContain('record _id = "4401"');
  await client.query('BEGIN; DECLARE c CURSOR FOR SELECT msg FROM long; FETCH 10 FROM c');
  expect((await failure(client, 'FETCH ALL FROM c')).code).toBe('22021');
  await client.query("ROLLBACK; BEGIN; SET LOCAL pgspan.on_error = 'null'; DECLARE c CURSOR FOR SELECT msg FROM long");
  expect(await lines(client, 'FETCH ALL FROM c')).toContain('NULL');
  await client.query('COMMIT');
  expect(notices).toHaveLength(1);
});

test('a bulk INSERT stores no NULL for a misfit of its source', async () => {
  const client = await rig.connect(as('writer'));
  await client.query('SET pgspan.atomic_writes = off');
  const copy = 'INSERT INTO voids (k, t) SELECT k, msg FROM long WHERE k % 5000 = 4400';
  expect((await failure(client, copy)).code).toBe('22021');
  expect(await lines(client, 'SELECT k FROM voids WHERE k = 4400')).toEqual([]);
});

test('a role with some columns is not told the record, by an error that it catches or by the list', async () => {
  const { client, notices } = await listening(as('narrow'));
  expect((await failure(client, 'SELECT msg FROM opensearch.logs')).message).toBe(
    'a record of opensearch.logs has a value that does not fit the column "msg"',
  );
  expect((await failure(client, "SELECT * FROM pgspan.misfits('opensearch.logs', 'msg')")).code).toBe('42501');
  await client.query(`BEGIN; DECLARE c CURSOR FOR SELECT msg FROM opensearch.logs;
    DO $$ DECLARE c refcursor := 'c'; BEGIN MOVE ALL FROM c; EXCEPTION WHEN others THEN RAISE NOTICE '%', SQLERRM; END $$`);
  expect(JSON.parse(Buffer.from(/=([\w-]+)/.exec(notices[0].message)[1], 'base64url'))).toMatchObject({ message: '' });
});

test('a read or a refresh retypes the columns of attributes that have turned, and keeps their places', async () => {
  const client = await rig.connect();
  const Item = { k: { N: '2' }, v: { S: 'two' }, w: { M: { n: { N: '2' } } } };
  await dynamoClient(rig.stores.dynamodb).send(new PutItemCommand({ TableName: 'turning', Item }));
  expect(await lines(client, 'SELECT v, pg_typeof(v) FROM turning ORDER BY k')).toEqual(['1|text', 'two|text']);
  await client.query('SELECT pgspan.refresh()');
  expect(await lines(client, 'SELECT *, pg_typeof(v), pg_typeof(w) FROM turning ORDER BY k')).toEqual([
    '1|1|1|NULL|text|jsonb',
    '2|two|{"n": 2}|NULL|text|jsonb',
  ]);
});

test('what ignore_malformed lets in is NULL to sorts and aggregates, which the cluster still does', async () => {
  const client = await rig.connect();
  await value(client, 'SELECT count(at), count(n), sum(n), max(at) FROM lenient');
  await rig.resetRelays();
  expect(await value(client, 'SELECT count(at), count(n), sum(n), max(at)::date FROM lenient')).toBe(
    '2|2|5|2031-01-06',
  );
  expect(rig.reads().records).toBe(0);
  expect(await lines(client, 'SELECT _id FROM lenient ORDER BY at DESC NULLS LAST LIMIT 1')).toEqual(['3']);
  expect(await lines(client, "SELECT _id FROM lenient WHERE at < '2031-01-06' OR n <> 1 ORDER BY at")).toEqual([
    '1',
    '4',
  ]);
  expect(await lines(client, 'SELECT * FROM lenient')).toHaveLength(4);
  expect(await lines(client, 'SELECT _id FROM lenient WHERE at IS NULL ORDER BY 1')).toEqual(['2', '4']);
});

test("a grant of _extra shows no other column's malformed value", async () => {
  const client = await rig.connect(as('narrow'));
  expect(await lines(client, 'SELECT _extra FROM lenient WHERE _extra IS NULL')).toEqual(Array(4).fill('NULL'));
});

test('an UPDATE keeps malformed values, and replaces an object that is spelled with dots', async () => {
  const client = await rig.connect(as('writer'));
  await client.query(
    `UPDATE lenient SET note = 'seen', request = '{"method": "PUT"}', _extra = _extra || '{"x": 1}' WHERE _id = '2'`,
  );
  expect(await value(client, "SELECT at, _extra -> '_ignored', http FROM lenient WHERE note = 'seen'")).toBe(
    'NULL|{"n": "n/a", "at": ""}|{"request": {"method": "PUT"}}',
  );
});

test('on_error for a key column is refused', async () => {
  const error = await failure(await rig.connect(), 'SELECT k FROM keyed');
  expect(`${error.message} ${error.detail}`).toContain('part of the primary key');
});

test.each([
  ["SELECT _id FROM capped WHERE tag = 'lengthy' ORDER BY 1", '1 3'],
  ["SELECT count(*) FROM capped WHERE tag = 'lengthy'", '2'],
  ['SELECT tag, count(*) FROM capped GROUP BY 1 ORDER BY 1', 'b|1 lengthy|2'],
  ["SELECT _id FROM (VALUES ('lengthy'), ('b')) v (tag) JOIN capped USING (tag) ORDER BY 1", '1 2 3'],
])('on_error: first finds a first value that is longer than ignore_above: %s', async (sql, rows) => {
  const client = await rig.connect();
  await client.query('SET pgspan.batch_size = 1');
  expect((await lines(client, sql)).join(' ')).toBe(rows);
});

test("a materialized view has its columns' substitutes, and not those of a connection", async () => {
  const client = await rig.connect();
  await client.query("SET pgspan.on_error = 'null'");
  expect(await value(client, 'SELECT host, n FROM kept_chosen WHERE k = 4')).toBe('x|NULL');
  const error = await failure(client, 'SELECT n FROM kept_logs');
  expect(`${error.message} ${error.detail}`).toContain('attribute "n" holds 2 values');
});

test('a vector search has substitutes, and fails only for a misfit that it shows', async () => {
  const { client, notices } = await listening();
  const nearest = (columns, limit) => `SELECT ${columns} FROM near ORDER BY v <-> '[3.9,0]' LIMIT ${limit}`;
  expect((await lines(client, `EXPLAIN ${nearest('host', 1)}`)).join()).toMatch(/k-NN/i);
  expect(await lines(client, nearest('msg, host', 1))).toEqual(['m4|x']);
  expect(notices).toHaveLength(1);
  expect((await failure(client, nearest('msg', 2))).code).toBe('22021');
  await client.query('SET pgspan.on_error = replace');
  expect(await lines(client, nearest('msg', 2))).toEqual(['m4', 'a\ufffdb']);
});

test('pgspan query prints the notice apart from the rows', async () => {
  const sql = 'SELECT host FROM dynamodb.chosen WHERE k = 4';
  const args = [builtCli, 'query', sql, '--format', 'csv', '--config', rig.pgspan.configFile];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args);
  expect(stdout).toBe('host\nx\n');
  expect(stderr).toContain('on_error stood in for 1 value');
});

test('an empty list in DynamoDB leaves a column of strings text, and is NULL there', async () => {
  const rows = await lines(await rig.connect(), "SELECT t = 'ash' FROM voids ORDER BY k");
  expect(rows).toEqual(['t', 'f', 'NULL', 'NULL']);
});

test('an object is the same however dots and objects are mixed, and a key with a slash stays whole', async () => {
  const client = await rig.connect(as('writer'));
  expect(await lines(client, 'SELECT DISTINCT request, http FROM pods')).toEqual([
    '{"body": {"bytes": 1}}|{"request": {"body": {"bytes": 1}}}',
  ]);
  const named = "SELECT k FROM pods WHERE labels ->> 'app.kubernetes.io/name' = 'web' ORDER BY k";
  expect(await lines(client, named)).toEqual(['1', '2']);
  await client.query('SET pgspan.atomic_writes = off');
  await client.query(
    `UPDATE pods SET request = jsonb_set(request, '{body,bytes}', '2'), labels = labels || '{"x": "y"}'`,
  );
  expect(await lines(client, "SELECT DISTINCT http #> '{request,body}' FROM pods")).toEqual(['{"bytes": 2}']);
  expect(await lines(client, "SELECT count(*) FROM pods WHERE (request #>> '{body,bytes}')::int = 2")).toEqual(['4']);
  expect(await lines(client, named)).toEqual(['1', '2']);
});

test.each([
  "SELECT request ->> 'body.bytes' FROM pods",
  "SELECT k FROM pods WHERE http -> 'request' ? 'body.bytes'",
  "SELECT http #> '{request,body.bytes}' FROM (SELECT http FROM pods ORDER BY k LIMIT 3) p",
  `SELECT k FROM pods WHERE http @> '{"request": {"body.bytes": 1}}'`,
  `SELECT jsonb_path_query(request, '$."body.bytes"') FROM pods`,
  "UPDATE pods SET request = request - 'body.bytes'",
  `UPDATE pods SET request = request || '{"body.bytes": 3}'`,
  "DELETE FROM pods WHERE request['body.bytes'] IS NULL",
])('a dotted key that a column shows as objects is refused, not NULL: %s', async (sql) => {
  expect(await failure(await rig.connect(as('writer')), sql)).toMatchObject({
    code: '55000',
    hint: expect.stringContaining("'body' -> 'bytes'"),
  });
});

test('a dotted value, or a dotted key of an object that keeps its keys, is not refused', async () => {
  const sql = `SELECT count(*) FROM pods WHERE labels ? 'a.b' OR http @> '{"host": "a.b"}' OR http ->> 'host' = 'a.b'
    OR http @? '$.host ? (@ == "a.b")' OR http -> 'hosts' @> '["a.b"]'`;
  expect(await value(await rig.connect(), sql)).toBe('0');
});
