import { setTimeout as sleep } from 'node:timers/promises';
import { DeleteTableCommand } from '@aws-sdk/client-dynamodb';
import type pg from 'pg';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { type Dynalite, region, startDynalite } from '../../sandbox/dynamodb/dynalite.js';
import { loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { type RunningPgspan, startPgspan } from '../../sandbox/pgspan.js';
import { type Answer, type Relay, type RelayOptions, startRelay } from '../../sandbox/relay.js';
import { refusal, startLine, startSts } from '../connectors/dynamodb/stand-ins.js';

type Fault = NonNullable<RelayOptions['intercept']>;

const ids = Array.from({ length: 30 }, (_, n) => `i${n + 10}`);
const key = { id: 'S' } as const;
const scan = 'SELECT id FROM dynamodb.items ORDER BY id';
const batch = `SELECT id FROM dynamodb.items WHERE id IN ('${ids.join("', '")}') ORDER BY id`;
const get = (schema: string, id = 'i10') => `SELECT id FROM ${schema}.items WHERE id = '${id}'`;
const never = new Promise<never>(() => {});

let dynalite: Dynalite;
let relay: Relay;
let line: Awaited<ReturnType<typeof startLine>>;
let sts: Awaited<ReturnType<typeof startSts>>;
let pgspan: RunningPgspan;
let client: pg.Client;

const column = async (sql: string, on = client) => (await on.query({ text: sql, rowMode: 'array' })).rows.flat();
const bodiesOf = (operation: string) =>
  relay.log.filter((each) => each.operation === operation).map(({ body }) => JSON.parse(body));

/** Gives the table a global index with two partition and two sort keys, as dynalite cannot. */
const withWideIndex: Fault = async ({ operation, body }, forward) => {
  if (operation !== 'DescribeTable' || JSON.parse(body).TableName !== 'games') return undefined;
  const { Table } = JSON.parse((await forward()).body);
  const types = { league: 'S', team: 'S', year: 'N', round: 'N' };
  const keys = Object.entries(types);
  Table.AttributeDefinitions.push(...keys.map(([AttributeName, AttributeType]) => ({ AttributeName, AttributeType })));
  const KeySchema = keys.map(([AttributeName, type]) => ({ AttributeName, KeyType: type === 'S' ? 'HASH' : 'RANGE' }));
  Table.GlobalSecondaryIndexes = [
    { IndexName: 'wide', KeySchema, Projection: { ProjectionType: 'ALL' }, IndexStatus: 'ACTIVE' },
  ];
  return { body: { Table } };
};

const games = [
  { id: 'a', league: 'x', team: 'red', year: 2031, round: 1 },
  { id: 'b', league: 'x', team: 'red', year: 2031, round: 2 },
  { id: 'c', league: 'x', team: 'red', year: 2031 },
];

beforeAll(async () => {
  dynalite = await startDynalite();
  await loadDynamo(dynalite.client, {
    items: { key, items: ids.map((id) => ({ id, note: 'private' })) },
    doomed: { key, items: [{ id: 'a' }] },
    bulky: { key, items: [...'abcd'].map((id) => ({ id, pad: 'x'.repeat(300 * 1024) })) },
    games: { key, items: games },
  });
  relay = await startRelay(dynalite.endpoint, { intercept: withWideIndex });
  line = await startLine(relay.url);
  sts = await startSts('shared-word');
  vi.stubEnv('AWS_ENDPOINT_URL_STS', sts.url);
  const store = { store: 'dynamodb', region, endpoint: line.url, include: ['items'] };
  const role = { ...store, role_arn: 'arn:aws:iam::123456789012:role/reader' };
  pgspan = await startPgspan({
    version: 1,
    server: { workers: 2 },
    schemas: {
      dynamodb: { ...store, include: ['items', 'doomed', 'games'] },
      hasty: { ...store, retry_seconds: 3 },
      capped: { ...store, include: ['bulky'], max_read_units_per_second: 100 },
      assumed: { ...role, external_id: 'shared-word' },
      refused: { ...role, external_id: 'wrong-word' },
    },
  });
  client = await pgspan.connect();
  relay.reset();
});

afterEach(() => {
  relay.intercept = undefined;
  relay.reset();
});

afterAll(async () => {
  await client?.end();
  await pgspan?.close();
  sts.close();
  await line.down();
  await relay.close();
  await dynalite.close();
});

const throttled = refusal('ProvisionedThroughputExceededException');
const halved: Fault = async (_, forward) => {
  const { body } = await forward();
  return { body: body.slice(0, -5) };
};

/** Each may pass. If it does not, the statement fails with the SQLSTATE. */
const passing: [string, Fault, string][] = [
  ['throttling', () => throttled, '53000'],
  ["the account's limit", () => refusal('RequestLimitExceeded'), '53000'],
  ['status 429', () => ({ status: 429, body: 'Slow down' }), '53000'],
  ['status 500', () => refusal('InternalServerError', 'oops', 500), '58000'],
  ["a proxy's status 503", () => ({ status: 503, body: '<html>Unavailable</html>' }), '58000'],
  ['a dropped connection', () => Promise.reject(new Error('drop')), '08006'],
  ['half an answer', halved, '08006'],
  ['an empty answer', () => ({ body: '' }), '08006'],
];

describe('a passing fault doubles and loses no row, and costs no budget', () => {
  const check = async () => {
    await client.query('SET pgspan.page_size = 12; SET pgspan.max_records = 30');
    expect(await column(scan)).toEqual(ids);
    expect(await column(batch)).toEqual(ids);
    await client.query('RESET ALL');
  };
  const onEveryOther = (fault: Fault) => {
    relay.intercept = (request, forward) => (relay.log.length % 2 === 1 ? fault(request, forward) : undefined);
  };

  test.each([...passing, ['an answer without its members', () => ({ body: {} })]] as [string, Fault][])(
    '%s',
    async (_, fault) => {
      onEveryOther(fault);
      await check();
    },
  );

  test('unprocessed keys', async () => {
    relay.intercept = async ({ operation, body }, forward) => {
      if (operation !== 'BatchGetItem') return undefined;
      const { items } = JSON.parse(body).RequestItems;
      const Keys = items.Keys.slice(relay.log.length % 3 === 0 ? 0 : 4);
      const left = JSON.stringify(Keys);
      const found = JSON.parse((await forward()).body).Responses.items;
      const Responses = { items: found.filter(({ id }) => !left.includes(id.S)) };
      return { body: { Responses, UnprocessedKeys: Keys.length > 0 ? { items: { ...items, Keys } } : {} } };
    };
    await check();
  });

  test('replies cut on the wire', async () => {
    line.cuts = 3;
    await check();
    expect(line.cuts).toBe(0);
  });

  test('a restart', async () => {
    await line.down();
    await Promise.all([check(), sleep(300).then(line.up)]);
  });

  test('a hang', async () => {
    relay.intercept = () => (relay.log.length === 1 ? never : undefined);
    expect(await column(get('hasty'))).toEqual(['i10']);
    expect(relay.log).toHaveLength(2);
  });
});

test('a fault that lasts is an error that quotes no item, and never leads to a scan', async () => {
  const lasting = [...passing, ['a hang', () => never, '08006'] as const];
  relay.intercept = (request, forward) =>
    request.operation === 'BatchGetItem'
      ? throttled
      : lasting[ids.indexOf(JSON.parse(request.body).Key.id.S)]?.[1](request, forward);
  const errors = await Promise.all(
    lasting.map(async ([name], at) => {
      const own = await pgspan.connect();
      const error = await own.query(`SELECT * FROM hasty.items WHERE id = '${ids[at]}'`).catch((cause) => cause);
      await own.end();
      expect(JSON.stringify({ ...error, message: error.message })).not.toContain('private');
      return [name, error.code];
    }),
  );
  expect(errors).toEqual(lasting.map(([name, , code]) => [name, code]));
  expect(Object.keys(relay.counts().operations).filter((name) => name !== 'BatchGetItem')).toEqual(['GetItem']);
});

test('a join whose keys stay unprocessed fails, and does not scan', async () => {
  relay.intercept = ({ body }) => ({ body: { Responses: {}, UnprocessedKeys: JSON.parse(body).RequestItems } });
  const join = "SELECT note FROM (VALUES ('i10'), ('i11')) w(id) JOIN hasty.items USING (id)";
  await expect(client.query(join)).rejects.toMatchObject({ code: '53000' });
  expect(Object.keys(relay.counts().operations)).toEqual(['BatchGetItem']);
});

test('a request that hangs ends with its statement, and frees its socket', async () => {
  await line.down();
  await line.up();
  relay.intercept = () => never;
  await client.query("SET statement_timeout = '700ms'");
  await expect(client.query(get('dynamodb'))).rejects.toMatchObject({ code: '57014' });
  await client.query('RESET ALL');
  expect(relay.log).toHaveLength(1);
  await vi.waitFor(() => expect(line.sockets.size).toBe(0), 5000);
});

test('a dropped table is an error at once', async () => {
  await dynalite.client.send(new DeleteTableCommand({ TableName: 'doomed' }));
  await sleep(20);
  await expect(client.query('SELECT * FROM dynamodb.doomed')).rejects.toMatchObject({ code: '42P01' });
  expect(bodiesOf('Scan')).toHaveLength(1);
});

test("connections share a request, and one's bad key fails no other", async () => {
  const connections = await Promise.all(ids.slice(0, 12).map(() => pgspan.connect()));
  onTestFinished(async () => void (await Promise.all(connections.map((each) => each.end()))));
  relay.intercept = ({ body }) => (body.includes('"i10"') ? refusal('ValidationException') : undefined);
  const sharedWith = (id: string) => bodiesOf('BatchGetItem').some((body) => JSON.stringify(body).includes(id));
  for (let round = 0; round < 200 && !sharedWith('i10'); round++) {
    const answers = connections.map((each, at) => column(get('dynamodb', ids[at]), each).catch(() => ['failed']));
    expect((await Promise.all(answers)).flat()).toEqual(['failed', ...ids.slice(1, 12)]);
  }
  expect(sharedWith('i10')).toBe(true);
});

describe('credentials', () => {
  const signer = ({ headers }) => /Credential=(\w+)/.exec(headers.authorization)?.[1];
  const refuseWith = (type: string): Answer => refusal(type, 'The canonical request has role-token');

  test('a role is assumed once, and again when its keys are refused as expired', async () => {
    relay.intercept = (request) =>
      relay.log.length > 1 && signer(request) === 'ROLE1' ? refuseWith('ExpiredTokenException') : undefined;
    for (const id of ['i10', 'i11']) expect(await column(get('assumed', id))).toEqual([id]);
    expect(relay.log.map(signer)).toEqual(['ROLE1', 'ROLE1', 'ROLE2']);
  });

  test('a role that may not be assumed is named as the cause', async () => {
    await expect(client.query(get('refused'))).rejects.toThrow('STS denied sts:AssumeRole');
  });

  test.each(['ExpiredTokenException', 'InvalidSignatureException'])(
    '%s is soon given up, and shows no secret',
    async (type) => {
      relay.intercept = () => refuseWith(type);
      const error = await client.query(get('assumed')).catch((cause) => cause);
      expect(error.code).toBe('28000');
      expect(JSON.stringify({ ...error, message: error.message })).not.toMatch(/role-token|role-secret|shared-word/);
      expect(relay.log.length).toBeLessThanOrEqual(3);
    },
  );
});

describe('rate limits', () => {
  test('under a cap, large items are counted one to a request', async () => {
    expect(await column('SELECT count(*) FROM capped.bulky')).toEqual(['4']);
    expect(bodiesOf('Scan').map(({ Limit }) => Limit)).toEqual([1, 1, 1, 1, 1]);
  });

  test('a budget gives an error, never a smaller count', async () => {
    await client.query('SET pgspan.max_read_units = 10');
    await expect(client.query('SELECT count(*) FROM capped.bulky')).rejects.toMatchObject({ code: '53400' });
    await client.query('RESET ALL');
  });

  test('batches fit half of the capacity that a refresh finds', async () => {
    const ProvisionedThroughput = { ReadCapacityUnits: 40, WriteCapacityUnits: 1 };
    relay.intercept = async (request, forward) => {
      if (request.operation !== 'DescribeTable' || !request.body.includes('items'))
        return withWideIndex(request, forward);
      const { Table } = JSON.parse((await forward()).body);
      return {
        body: { Table: { ...Table, BillingModeSummary: { BillingMode: 'PROVISIONED' }, ProvisionedThroughput } },
      };
    };
    await client.query('SELECT pgspan.refresh()');
    expect(await column(batch)).toEqual(ids);
    const sizes = bodiesOf('BatchGetItem').map(({ RequestItems }) => RequestItems.items.Keys.length);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(10);
  });
});

describe('an index with several partition and sort keys', () => {
  const where = "SELECT id FROM dynamodb.games WHERE league = 'x' AND team = 'red' AND year = 2031";

  test('is passed over where an item may lack its last key', async () => {
    expect(await column(`${where} ORDER BY id`)).toEqual(['a', 'b', 'c']);
    expect(bodiesOf('Query')).toEqual([]);
  });

  test('is queried with a condition on each key', async () => {
    const b = { id: { S: 'b' }, league: { S: 'x' }, team: { S: 'red' }, year: { N: '2031' }, round: { N: '2' } };
    relay.intercept = (request, forward) =>
      request.operation === 'Query'
        ? { body: { Items: [b], Count: 1, ScannedCount: 1 } }
        : withWideIndex(request, forward);
    expect(await column(`${where} AND round > 1`)).toEqual(['b']);
    expect(bodiesOf('Query')).toMatchObject([
      {
        IndexName: 'wide',
        KeyConditionExpression: '#0 = :0 AND #1 = :1 AND #2 = :2 AND #3 > :3',
        ExpressionAttributeNames: { '#0': 'league', '#1': 'team', '#2': 'year', '#3': 'round' },
        ExpressionAttributeValues: { ':0': b.league, ':1': b.team, ':2': b.year, ':3': { N: '1' } },
      },
    ]);
  });
});
