// What DescribeTable says of a table beyond its keys. dynalite knows none of it, so the relay adds it.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { owner } from '../../../catalog/access.js';
import type { Source } from '../../../catalog/source.js';
import { RateLimiter } from '../../../connectors/dynamodb/client/rate-limiter.js';
import type { DynamoConnection } from '../../../connectors/dynamodb/index.js';
import { storeOf } from '../../../connectors/registry.js';
import { policiesFor } from '../../../src/commands/iam-policy.js';
import { parseConfig } from '../../../src/config/load.js';
import { column, declare, is, read, request, signal, text, times } from './harness.js';
import { refusal } from './stand-ins.js';
import { change, commit, insert, WritableStore, writerOf } from './write-harness.js';

const store = new WritableStore();
let tables = 0;

async function open(settings: object, connection: DynamoConnection = {}, indexSettings: object = {}) {
  const name = `orders${tables++}`;
  await store.create(name, { key: ['id:S'], global: { byCode: ['code:S'] } }, [{ id: 'a', n: 1 }]);
  store.relay.intercept = async (sent, forward) => {
    if (sent.operation !== 'DescribeTable') return store.transactions(sent, forward);
    const { Table } = JSON.parse((await forward()).body);
    Object.assign(Table.GlobalSecondaryIndexes[0], indexSettings);
    return { body: { Table: { ...Table, ...settings } } };
  };
  const declared = declare(name, { columns: [column('code', 'text')] });
  const connector = store.connect({ include: [], tables: [declared] }, connection);
  const [source] = (await connector.discover(signal)).sources as [Source];
  store.relay.reset();
  return { name, source, connector };
}

describe('an on-demand maximum', () => {
  const maximum = (MaxReadRequestUnits: number, MaxWriteRequestUnits: number) => ({
    OnDemandThroughput: { MaxReadRequestUnits, MaxWriteRequestUnits },
  });

  /** The limit of each limiter that the work waits for. */
  async function limitsOf(work: () => Promise<unknown>) {
    const acquire = vi.spyOn(RateLimiter.prototype, 'acquire');
    onTestFinished(() => acquire.mockRestore());
    acquire.mockClear();
    await work();
    return [...new Set(acquire.mock.contexts.map((limiter) => (limiter as RateLimiter).limit))];
  }

  test('limits the reads of its table or index', async () => {
    const { source } = await open(maximum(2000, -1), {}, maximum(600, -1));
    expect(await limitsOf(() => read(source, request(['id'])))).toEqual([1000]);
    expect(await limitsOf(() => read(source, request(['id'], [is(text('code'), 'x')])))).toEqual([300]);
    expect(await limitsOf(() => commit(insert(source, { id: 'b' })))).toEqual([Infinity]);
  });

  test('keeps each request of a lookup small', async () => {
    const { source } = await open(maximum(20, -1));
    await read(source, request(['id'], [is(text('id'), ...times(20, String))]));
    const sizes = store.relay.log.map(({ body }) => body.match(/"S"/g)?.length ?? 0);
    expect(Math.max(...sizes)).toBe(5);
  });

  test('limits writes, by an index too if the item is in it', async () => {
    const { source } = await open(maximum(-1, 200), {}, maximum(-1, 40));
    const limitsFor = async (pending) => {
      const made = await pending;
      return limitsOf(() => commit(made));
    };
    expect(await limitsFor(insert(source, { id: 'b' }))).toEqual([100]);
    expect(await limitsFor(insert(source, { id: 'c', code: 'x' }))).toEqual([100, 20]);
    expect(await limitsFor(change(source, ['a'], { code: 'y' }))).toEqual([100, 20]);
    expect(await limitsFor(change(source, ['c'], {}, { kind: 'delete' }))).toEqual([100, 20]);
  });
});

describe('a customer managed key', () => {
  const key = 'arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab';
  const encrypted = { SSEDescription: { Status: 'ENABLED', SSEType: 'KMS', KMSMasterKeyArn: key } };
  const denial = (reason: string) =>
    refusal(
      'AccessDeniedException',
      `KMS key access denied error: com.amazonaws.services.kms.model.AWSKMSException: ${reason}`,
    );
  const naming = `User: reader is not authorized to perform: kms:Decrypt on resource: ${key} because no policy allows it`;

  async function statementsOf(connector) {
    const [schema] = parseConfig('{ version: 1, schemas: { data: { store: dynamodb } } }', {}).schemas;
    const findings = await connector.diagnose(signal);
    const [policy] = policiesFor([storeOf(schema).permissions(schema, findings, [owner.role])]).values();
    return policy.Statement.filter(({ Action }) => Action.includes('kms:Decrypt'));
  }

  test("is in doctor's policy, also when it keeps the table from being described", async () => {
    const decrypt = [{ Effect: 'Allow', Action: ['kms:Decrypt'], Resource: [key] }];
    expect(await statementsOf((await open({})).connector)).toEqual([]);
    const { connector } = await open(encrypted);
    expect(await statementsOf(connector)).toEqual(decrypt);
    store.relay.intercept = () => denial(naming);
    expect(await statementsOf(connector)).toEqual(decrypt);
  });

  test.each([
    [naming, `Allow kms:Decrypt on ${key} `],
    ['The ciphertext refers to a customer master key that does not exist', "Allow kms:Decrypt on the table's KMS key"],
  ])('is named when it denies a read or a write (%#)', async (reason, hint) => {
    const { source } = await open(encrypted);
    store.relay.intercept = () => denial(reason);
    const error = {
      code: '42501',
      message: expect.stringContaining('kms:Decrypt'),
      fields: { hint: expect.stringContaining(hint) },
    };
    await expect(read(source, request(['id'], [is(text('id'), 'a')]))).rejects.toMatchObject(error);
    await expect(commit(insert(source, { id: 'b' }))).rejects.toMatchObject(error);
  });
});

describe('a global table', () => {
  const global = { GlobalTableVersion: '2019.11.21', Replicas: [{ RegionName: 'eu-west-1', ReplicaStatus: 'ACTIVE' }] };
  const pair = (source: Source) => [insert(source, { id: 'b' }), insert(source, { id: 'c' })];

  test.each([global, { ...global, MultiRegionConsistency: 'EVENTUAL' }, { GlobalTableVersion: '2017.11.29' }])(
    'that is eventually consistent is read, and not written (%#)',
    async (settings) => {
      const { source } = await open(settings, { singleWriterTables: ['other*'] });
      expect((await read(source, request(['id']))).lines).toEqual(['a']);
      const refused = { code: '0A000', fields: { hint: expect.stringContaining('single_writer_tables') } };
      await expect(commit(change(source, ['a'], { n: '2' }))).rejects.toMatchObject(refused);
      expect(await writerOf(source).apply(pair(source), { signal })).toMatchObject([refused, refused]);
      expect(store.writes).toEqual([]);
    },
  );

  test.each([
    ['is declared to have one writer', global, ['orders*']],
    ['has lost its other replicas', { ...global, Replicas: [{ RegionName: 'us-east-1' }] }, []],
  ])('that %s is written', async (_, settings, singleWriterTables) => {
    const { name, source } = await open(settings, { singleWriterTables });
    await commit(...pair(source));
    expect(await store.items(name)).toHaveLength(3);
  });

  test('is noticed without a refresh, by one description for many writes', async () => {
    const settings = { TableArn: 'arn:aws:dynamodb:us-east-1:123456789012:table/orders' };
    const { source } = await open(settings);
    Object.assign(settings, global);
    expect(await writerOf(source).apply(pair(source), { signal })).toMatchObject(times(2, () => ({ code: '0A000' })));
    expect(store.relay.log.map(({ operation }) => operation)).toEqual(['DescribeTable']);
  });

  test('that is strongly consistent takes single writes, and no transaction', async () => {
    const { source } = await open({ ...global, MultiRegionConsistency: 'STRONG' });
    const refused = { code: '54000', fields: { hint: expect.stringContaining('atomic_writes') } };
    await expect(commit(...pair(source))).rejects.toMatchObject(refused);
    expect(await writerOf(source).apply(pair(source), { signal })).toEqual([]);
    expect(store.writes).toEqual(['PutItem', 'PutItem']);
    store.refuse('ReplicatedWriteConflictException', (operation) => operation === 'UpdateItem');
    await expect(commit(change(source, ['a'], { n: '2' }))).rejects.toMatchObject({ code: '40001' });
  });
});
