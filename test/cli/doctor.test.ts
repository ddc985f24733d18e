import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { storeOf } from '../../connectors/registry.js';
import { region } from '../../sandbox/dynamodb/dynalite.js';
import { freePort } from '../../sandbox/loopback.js';
import { doctor } from '../../src/commands/doctor.js';
import { policiesFor } from '../../src/commands/iam-policy.js';
import { parseConfig } from '../../src/config/load.js';
import { Store } from '../connectors/dynamodb/harness.js';
import { startSts } from '../connectors/dynamodb/stand-ins.js';

const store = new Store();
const arn = (name: string) => `arn:aws:dynamodb:${region}:000000000000:table/${name}`;
const actions = (...names: string[]) => names.map((name) => `dynamodb:${name}`);
const configOf = (schema: object) => parseConfig(stringify({ version: 1, schemas: { data: schema } }), {});

beforeAll(async () => {
  await store.create('orders', { key: ['id:S', 'n:N'], global: { byBuyer: ['buyer:B'] } }, [
    { id: 'a', n: 1 },
    { id: 'a', n: 2 },
  ]);
  await store.create('users', { key: ['id:S'] }, []);
  await store.create('hidden', { key: ['id:S'] }, []);
});

async function run(settings: object) {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const config = configOf({ store: 'dynamodb', region, endpoint: store.relay.url, ...settings });
  const error = await doctor(config).catch((cause) => cause);
  const [checks = '', ...policies] = write.mock.calls
    .map(([text]) => text)
    .join('')
    .split(/\nIAM policy for (.*):\n/);
  write.mockRestore();
  return { error, checks, policies: policies.map((text, at) => (at % 2 === 0 ? text : JSON.parse(text).Statement)) };
}

test('every permission is tried, and the policy holds only the tables shown and the actions used', async () => {
  const { error, checks, policies } = await run({ exclude: ['hidden'] });
  expect(error).toBeUndefined();
  expect(checks.match(/^ok {6}data: dynamodb:/gm)).toHaveLength(12);
  expect(store.relay.counts().records).toBe(1);
  expect(policies).toEqual([
    'the identity that pgspan runs as',
    [
      [actions('ListTables'), '*'],
      [actions('BatchGetItem', 'DescribeTable', 'GetItem', 'Query', 'Scan'), arn('orders')],
      [actions('Query', 'Scan'), arn('orders/index/byBuyer')],
      [actions('BatchGetItem', 'DescribeTable', 'GetItem', 'Scan'), arn('users')],
    ].map(([Action, resource]) => ({ Effect: 'Allow', Action, Resource: [resource] })),
  ]);
});

test('a missing permission or table fails, with its remedy', async () => {
  store.refuse('AccessDeniedException', (operation, body) => operation === 'Query' && body.includes('byBuyer'));
  const { error, checks } = await run({ include: ['orders', 'absent'] });
  expect(checks.match(/^FAILED.*/gm)).toEqual([
    'FAILED  data: dynamodb:DescribeTable on absent',
    'FAILED  data: dynamodb:Query on orders/index/byBuyer',
  ]);
  expect(checks).toContain("Allow dynamodb:Query on the index's own ARN");
  expect(error.message).toMatch(/^2 of 8 checks failed/);
});

test('a store that is not there fails', async () => {
  const { error, checks } = await run({ endpoint: `http://127.0.0.1:${await freePort()}` });
  expect(checks).toContain('08006: cannot reach DynamoDB');
  expect(error.message).toMatch(/^1 of 1 checks failed/);
});

test('a role gets the reads, and the own identity only leave to assume it', async () => {
  const sts = await startSts('word');
  onTestFinished(sts.close);
  vi.stubEnv('AWS_ENDPOINT_URL_STS', sts.url);
  const role = 'arn:aws:iam::123456789012:role/reader';
  expect(await run({ include: ['users'], role_arn: role, external_id: 'word' })).toMatchObject({
    error: undefined,
    policies: [
      expect.any(String),
      [{ Action: ['sts:AssumeRole'], Resource: [role] }],
      `the role ${role}`,
      [{ Resource: [arn('users')] }],
    ],
  });
});

test.each([
  ['es', `search-my-logs-${'a'.repeat(26)}.us-east-1.es.amazonaws.com`, 'es:ESHttpGet', 'domain/my-logs/*'],
  ['aoss', 'abc123.us-east-1.aoss.amazonaws.com', 'aoss:APIAccessAll', 'collection/abc123'],
])('the policy for %s follows from the host name, with nothing sent', (service, host, action, resource) => {
  const { schemas } = configOf({ store: 'opensearch', url: `https://${host}`, aws: { service, region } });
  const [policy] = policiesFor(schemas.map((schema) => storeOf(schema).permissions(schema, [], []))).values();
  expect(policy.Statement[0]).toMatchObject({
    Action: expect.arrayContaining([action]),
    Resource: [`arn:*:${service}:${region}:*:${resource}`],
  });
});
