import { GetItemCommand } from '@aws-sdk/client-dynamodb';
import { beforeEach, expect, test } from 'vitest';
import { dynamoClient } from '../../sandbox/dynamodb/dynalite.js';
import { transactions } from '../../sandbox/dynamodb/transactions.js';
import { copyIn, failure, lines, useServer, value } from '../server/rig.js';
import { openSearchUrl } from '../support/opensearch.js';

/** No real is spelled so, so a vector that had been through Postgres would differ. */
const v = [0.123456789012, -2];
const typed = { tags: new Set(['a', 'b']), bytes: Buffer.from([0, 255]), at: 1_900_000_000 };
const knn = { type: 'knn_vector', dimension: 2, method: { name: 'hnsw', engine: 'lucene' } };
const index = (settings) => ({
  settings: { knn: true, ...settings },
  fields: { id: 'keyword', n: 'double', v: knn, doc: { type: 'object', enabled: false } },
  mappings: { dynamic: 'strict' },
  documents: [{ _id: 'old', id: 'old', n: 0, v }],
});
const fixture = {
  dynamodb: {
    items: {
      key: { id: 'S' },
      items: [
        { id: 'old', n: 0, v },
        { id: 'typed', ...typed },
      ],
    },
  },
  opensearch: { plain: index({ 'knn.derived_source.enabled': false }), derived: index({}) },
};
const rig = useServer((config) => {
  config.schemas.dynamodb.tables = {
    items: { columns: { v: 'vector(2)', at: { type: 'timestamptz', format: 'epoch_seconds' } } },
  };
  return { ...config, server: { workers: 2, allow_writes: true } };
}, fixture);

beforeEach(() => {
  rig.dynamodb.intercept = transactions(rig.stores.dynamodb);
});

async function storedItem(S) {
  const get = new GetItemCommand({ TableName: 'items', Key: { id: { S } } });
  return (await dynamoClient(rig.stores.dynamodb).send(get)).Item;
}

async function storedVector(table) {
  if (table !== 'items')
    return (await (await fetch(`${openSearchUrl()}/${rig.stores.prefix}${table}/_source/old`)).json()).v;
  return (await storedItem('old')).v.L.map(({ N }) => Number(N));
}

test.each(['items', 'plain', 'derived'])('vectors are written to %s on every path', async (table) => {
  const client = await rig.connect();
  const insert = `INSERT INTO ${table} (id, v)`;
  expect(await value(client, `${insert} VALUES ('a', $1) RETURNING v`, ['[0.1,-2e-7]'])).toBe('[0.1,-2e-07]');
  await client.query('SET pgspan.atomic_writes = off');
  await client.query(`${insert} SELECT 'b' || n, ARRAY[n, 1 / 3.0] FROM generate_series(1, 2) n`);
  expect(await copyIn(client, `COPY ${table} (id, v) FROM STDIN`, 'c\t[3,1e20]\nd\t[4,4]\n')).toBe('COPY 2');
  await client.query(`BEGIN; UPDATE ${table} SET v = v + '[1,0]' WHERE id = 'b1'`);
  await client.query(`UPDATE ${table} SET v = nullif(v + v, '[8,8]') WHERE id IN ('b1', 'd'); COMMIT`);
  expect((await failure(client, `${insert} SELECT 'e', ARRAY[n] FROM generate_series(1, 2) n`)).code).toBe('22000');
  expect(await lines(client, `SELECT id, v FROM ${table} WHERE id < 'f' ORDER BY id`)).toEqual([
    'a|[0.1,-2e-07]',
    'b1|[4,0.6666667]',
    'b2|[2,0.33333334]',
    'c|[3,1e+20]',
    'd|NULL',
  ]);
});

test.each(['items', 'plain', 'derived'])('an UPDATE of %s leaves the stored vector as it is', async (table) => {
  const client = await rig.connect();
  const before = await storedVector(table);
  await client.query(`UPDATE ${table} SET n = 1, v = v WHERE id = 'old'`);
  expect(await value(client, `SELECT n FROM ${table} WHERE id = 'old'`)).toBe('1');
  expect(await storedVector(table)).toEqual(before);
  if (table !== 'derived') expect(before).toEqual(v);
});

test('an UPDATE keeps stored types, and NULL leaves an attribute out', async () => {
  const client = await rig.connect();
  const before = await storedItem('typed');
  await client.query("UPDATE items SET n = 1, at = at + interval '1 s' WHERE id = 'typed'");
  expect(await storedItem('typed')).toEqual({ ...before, n: { N: '1' }, at: { N: '1900000001' } });
  await client.query("INSERT INTO items (id, n, tags) VALUES ('null', NULL, '{x}')");
  expect(await storedItem('null')).toEqual({ id: { S: 'null' }, tags: { SS: ['x'] } });
});

test('a fraction that the index would round is refused', async () => {
  const client = await rig.connect();
  const put = (table) => `UPDATE ${table} SET doc = $1 WHERE id = 'old'`;
  const holds = async (table, doc) => {
    await client.query(put(table), [doc]);
    return value(client, `SELECT doc = $1 FROM ${table} WHERE id = 'old'`, [doc]);
  };
  const long = '{"a": [12345678901234567890.1]}';
  expect((await failure(client, put('derived'), [long])).code).toBe('22003');
  expect(await holds('plain', long)).toBe('t');
  expect(await holds('derived', '{"a": [1.50, 123456789012345678901234567890, "0.12345678901234567890"]}')).toBe('t');
});

test('a zero that changes its sign is written', async () => {
  const client = await rig.connect();
  await client.query("INSERT INTO plain (_id, n) VALUES ('zero', 0)");
  await client.query("UPDATE plain SET n = -n WHERE _id = 'zero'");
  expect(await value(client, "DELETE FROM plain WHERE _id = 'zero' RETURNING n")).toBe('-0');
});
