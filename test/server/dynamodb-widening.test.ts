import { expect, test } from 'vitest';
import { failure, lines, useServer } from './rig.js';

/** The sample holds the first items of the one partition, and so misses the last. */
const endingIn = (usual: unknown, last: unknown) => ({
  key: { pk: 'S', k: 'N' },
  items: [...Array.from({ length: 30 }, (_, k) => ({ pk: 'p', k, v: usual })), { pk: 'p', k: 30, v: last }],
});

const cases: [string, ReturnType<typeof endingIn>, string][] = [
  ['SELECT max(v), pg_typeof(max(v)) FROM @', endingIn(1, 'two'), 'two|text'],
  ["SELECT v::text FROM @ WHERE pk = 'p' AND k = 30", endingIn('a', new Set(['b', 'c'])), '{b,c}'],
  ['SELECT v::text FROM @ ORDER BY k DESC LIMIT 1', endingIn(true, [1, 2]), '[1, 2]'],
  ["SELECT v::text FROM (VALUES ('p', 30)) wanted (pk, k) JOIN @ USING (pk, k)", endingIn(null, { n: 1 }), '{"n": 1}'],
  ["SELECT k FROM @ WHERE v = '2'", endingIn(1, 'two'), ''],
  ['SELECT count(v), count(DISTINCT v) FROM @', endingIn(1, true), '31|2'],
  ['SELECT v::text FROM @ WHERE k = 30', endingIn(new Set([1, 2]), new Set(['a'])), '{a}'],
  ['SELECT v::text FROM @ WHERE k = 30', endingIn('a', Buffer.from([255])), '"/w=="'],
  ["UPDATE @ SET v = v WHERE pk = 'p' AND k = 30 RETURNING v", endingIn(1, 'two'), 'two'],
  ["DELETE FROM @ WHERE pk = 'p' AND k = 30 RETURNING v", endingIn(1, 'two'), 'two'],
];
const named = { declared: endingIn(1, 'two'), replaced: endingIn(1, 'two'), nested: endingIn({ n: 1 }, { n: 'two' }) };

const rig = useServer(
  (config) => {
    const { dynamodb } = config.schemas;
    dynamodb.sample_size = 4;
    dynamodb.tables = {
      ...dynamodb.tables,
      declared: { ...dynamodb.tables?.declared, columns: { v: 'numeric' } },
      nested: { ...dynamodb.tables?.nested, flatten: true },
    };
    return { ...config, server: { ...config.server, allow_writes: true } };
  },
  {
    dynamodb: { ...named, ...Object.fromEntries(cases.map(([, table], at) => [`table${at}`, table])) },
    opensearch: {},
  },
);

test.each(cases.map(([sql, , rows], at) => [sql, `table${at}`, rows]))(
  'an item beyond the sample widens its column: %s',
  async (sql, table, rows) => {
    expect((await lines(await rig.connect(), sql.replace('@', table))).join(' ')).toBe(rows);
  },
);

test('the column of a member widens too, and a refresh whose sample misses the item keeps it so', async () => {
  const client = await rig.connect();
  expect(await lines(client, 'SELECT max(v_n) FROM nested')).toEqual(['two']);
  await client.query('SELECT pgspan.refresh()');
  expect(await lines(client, 'SELECT pg_typeof(v_n) FROM nested LIMIT 1')).toEqual(['text']);
});

test('a declared type stays, and so does one whose misfit has a substitute', async () => {
  const client = await rig.connect();
  expect((await failure(client, 'SELECT sum(v) FROM declared')).code).toBe('22000');
  await client.query("SET pgspan.on_error = 'null'");
  expect(await lines(client, 'SELECT sum(v) FROM replaced')).toEqual(['30']);
});
