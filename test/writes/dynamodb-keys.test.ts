import { PutItemCommand, ScanCommand } from '@aws-sdk/client-dynamodb';
import { beforeEach, expect, test } from 'vitest';
import { dynamoClient } from '../../sandbox/dynamodb/dynalite.js';
import { transactions } from '../../sandbox/dynamodb/transactions.js';
import { copyIn, failure, lines, useServer, value } from '../server/rig.js';

const at = '2031-01-05T10:00:00.000Z';
const uuid = (n: number) => `0000000${n}-abcd-4000-a000-00000000000f`;
const fixture = {
  dynamodb: {
    events: {
      key: { id: 'S' },
      indexes: { byKind: { key: { kind: 'S', at: 'S' } } },
      items: [{ id: 'a', kind: 'k', at, day: '2031-01-05', seen: new Set([at]), note: 'free text' }],
    },
    readings: { key: { id: 'S', at: 'S' }, items: [{ id: uuid(1), at, n: 1 }] },
    codes: { key: { id: 'S' }, items: [{ id: '1' }] },
    visits: { key: { id: 'S' }, indexes: { byUser: { key: { g: 'S' } } }, items: [{ id: 'V#1', g: 'USER#u' }] },
    app: {
      key: { pk: 'S', sk: 'S' },
      indexes: { gsi1: { key: { GSI1PK: 'S' } } },
      items: [
        { pk: 'ORDER#1', sk: `AT#${at}`, GSI1PK: 'USER#u', userId: 'u', total: 1 },
        { pk: 'ORDER#2', sk: `AT#${at}`, userId: 'u', total: 2 },
      ],
    },
  },
};
const rig = useServer((config) => {
  config.schemas.dynamodb.tables = {
    timed_events: { source: 'events', columns: { at: 'timestamptz', day: 'text' } },
    readings: { columns: { id: 'uuid', at: 'timestamptz' } },
    codes: { columns: { id: 'integer' } },
    user_visits: { source: 'visits', keys: { id: 'V#{n}', g: 'USER#{userId}' } },
    orders: { source: 'app', keys: { pk: 'ORDER#{id}', sk: 'AT#{at}', GSI1PK: 'USER#{userId}' } },
  };
  return { ...config, server: { workers: 2, allow_writes: true } };
}, fixture);

beforeEach(() => {
  rig.dynamodb.intercept = transactions(rig.stores.dynamodb);
});

async function stored(TableName: string, attribute: string) {
  const { Items } = await dynamoClient(rig.stores.dynamodb).send(new ScanCommand({ TableName }));
  return Items.map((item) => item[attribute]?.S).sort();
}

test.each([
  ['UPDATE events SET at = now()', []],
  ['UPDATE events SET at = localtimestamp', []],
  ['UPDATE events SET at = current_date', []],
  ['UPDATE events SET day = now()', []],
  ['UPDATE events SET seen = ARRAY[now()]', []],
  ['UPDATE events SET at = $1', [new Date()]],
  ['UPDATE events SET at = $1::timestamptz', [at]],
  ['UPDATE events SET at = $1::timestamp', [at]],
  ['UPDATE events SET at = $1', ['2031-01-05 10:00:00.000 +00:00']],
  ['UPDATE events SET at = $1', ['2031-01-05 10:00:00.123456+00:00']],
  ['UPDATE events SET at = $1', ['2031-01-05 10:00:00 UTC']],
  ['UPDATE events SET at = $1', ['2031-01-05 10:00:00.123456789Z']],
  ["INSERT INTO events (id, at) VALUES ('a', $1) ON CONFLICT (id) DO UPDATE SET at = now()", [at]],
  ["INSERT INTO orders (id, at) VALUES ('3', $1)", [new Date()]],
  ["SET DateStyle = 'German'; UPDATE events SET at = now()", []],
  ["INSERT INTO events (id, at) SELECT 'n' || n, now() FROM generate_series(1, 2) n", []],
  ["INSERT INTO orders (id, at) VALUES ('3', now())", []],
])('a time in another form than its text column has is refused: %s', async (sql, values) => {
  const error = await failure(await rig.connect(), sql, values.length > 0 ? values : undefined);
  expect(error).toMatchObject({
    code: '22000',
    hint: expect.stringMatching(/declare the column .*(timestamptz|date)/),
  });
  expect(await stored('events', 'at')).toEqual([at]);
});

test('so is one that is copied, while its own form, other text and a declared column pass', async () => {
  const client = await rig.connect();
  expect(await copyIn(client, 'COPY events (id, at) FROM STDIN', 'c\t2031-01-05 11:00:00+00\n')).toBe('22000');
  await client.query("INSERT INTO events (id, at, day, note) VALUES ('b', $1, current_date, now())", [at]);
  await client.query("INSERT INTO timed_events (id, at, day) VALUES ('c', '2031-01-05 13:00+02', now())");
  await client.query("UPDATE events SET day = 'not yet' WHERE id = 'b'");
  expect(await stored('events', 'at')).toEqual([at, at, '2031-01-05T11:00:00.000Z']);
});

test('keys that are declared uuid and timestamptz are written and found without a scan', async () => {
  const client = await rig.connect();
  const upsert = `INSERT INTO readings (id, at, n) VALUES ($1, '2031-01-05 12:00+02', 5)
    ON CONFLICT (id, at) DO UPDATE SET n = readings.n + excluded.n RETURNING n`;
  expect([await value(client, upsert, [uuid(1)]), await value(client, upsert, [uuid(2)])]).toEqual(['6', '5']);
  await client.query('BEGIN');
  await client.query('UPDATE readings SET n = 7 WHERE id = $1 AND at = $2', [uuid(2), at]);
  expect(await lines(client, 'SELECT n FROM readings WHERE id = $1', [uuid(2).toUpperCase()])).toEqual(['7']);
  await client.query('COMMIT');
  const joined = 'SELECT n FROM unnest($1::uuid[]) wanted(id) JOIN readings USING (id) ORDER BY n';
  expect(await lines(client, joined, [[uuid(1), uuid(2), uuid(3)]])).toEqual(['6', '7']);
  expect((await client.query('DELETE FROM readings WHERE id = $1', [uuid(1)])).rowCount).toBe(1);
  expect(rig.reads().operations.Scan).toBeUndefined();
  expect(await stored('readings', 'at')).toEqual([at]);
});

test("an order without the keys of its user's index counts for that user", async () => {
  expect(await value(await rig.connect(), "SELECT sum(total) FROM orders WHERE userId = 'u'")).toBe('3');
});

test.each([
  ['codes', { id: { S: '007' } }, 'SELECT id FROM codes', 'id = 7', ['7']],
  ['visits', { id: { S: 'V#2' }, userId: { S: 'v' } }, 'SELECT userId FROM user_visits', "userId = 'v'", ['v']],
])('a later item of %s that lookups would pass over is an error once, and is then found', async (...given) => {
  const [TableName, Item, select, condition, rows] = given;
  const client = await rig.connect();
  await dynamoClient(rig.stores.dynamodb).send(new PutItemCommand({ TableName, Item }));
  expect(await failure(client, select)).toMatchObject({ code: '22000', message: expect.stringContaining(Item.id.S) });
  expect(await lines(client, `${select} WHERE ${condition}`)).toEqual(rows);
  expect(await lines(client, select)).toHaveLength(2);
});
