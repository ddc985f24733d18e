// What dynalite lacks, played by the relay from AWS's documentation.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import type { Source } from '../../../catalog/source.js';
import { compare, is, lookUp, numeric, read, request, Store, signal, text, times } from './harness.js';
import { refusal } from './stand-ins.js';

const store = new Store();
const byId = { ...request(['id']), keyFields: [text('id')] };
const keys = times(6, (n) => [`i${n}`]);
let source: Source;

beforeAll(async () => {
  await store.create(
    'items',
    { key: ['id:S'] },
    times(6, (n) => ({ id: `i${n}`, a: 'x', b: 'y', c: n, d: n, odd: n ? 'text' : 1 })),
  );
  source = await store.open('items');
});

function withIndex(hash: string[], range: string[], more: object = {}) {
  store.relay.intercept = async ({ operation }, forward) => {
    if (operation === 'Query') return { body: { Items: [], Count: 0, ScannedCount: 0 } };
    if (operation !== 'DescribeTable') return undefined;
    const { Table } = JSON.parse((await forward()).body);
    const KeySchema = [...hash, ...range].map((name) => ({
      AttributeName: name,
      KeyType: hash.includes(name) ? 'HASH' : 'RANGE',
    }));
    Table.AttributeDefinitions.push(
      ...KeySchema.map(({ AttributeName, KeyType }) => ({
        AttributeName,
        AttributeType: KeyType === 'HASH' ? 'S' : 'N',
      })),
    );
    Table.GlobalSecondaryIndexes = [
      { IndexName: 'multi', KeySchema, Projection: { ProjectionType: 'ALL' }, IndexStatus: 'ACTIVE', ...more },
    ];
    return { body: { Table } };
  };
  return store.open('items');
}

test('a multi-attribute index takes equality on every partition key, and a range last', async () => {
  const indexed = await withIndex(['a', 'b'], ['c', 'd']);
  const [a, b, c, d] = [is(text('a'), 'x'), is(text('b'), 'y'), is(numeric('c'), '1'), compare(numeric('d'), '>', '0')];
  const sent = async (...filter: (typeof a)[]) => (await read(indexed, request(['id'], filter))).usage[0]?.request;
  expect(await sent(a, b, c, d)).toMatchObject({
    KeyConditionExpression: '#0 = :0 AND #1 = :1 AND #2 = :2 AND #3 > :3',
  });
  expect(await sent(a, b, compare(numeric('c'), '<', '9'), d)).toMatchObject({
    KeyConditionExpression: '#0 = :0 AND #1 = :1 AND #2 < :2',
    FilterExpression: undefined,
  });
  expect(indexed.planScan(request(['id'], [a, c, d])).path).toBe('Scan');
  expect(indexed.planScan(request(['id'], [a, b, c])).path).toBe('Scan');
});

test('an index is not used while it is built, or if older items do not fit its key', async () => {
  const path = (indexed: Source, name: string) => indexed.planScan(request(['id'], [is(text(name), '1')])).path;
  expect(path(await withIndex(['a'], []), 'a')).toBe('Query on index multi');
  expect(path(await withIndex(['a'], [], { IndexStatus: 'CREATING', Backfilling: true }), 'a')).toBe('Scan');
  expect(path(await withIndex(['odd'], []), 'odd')).toBe('Scan, as items are missing from index multi');
});

test('an index that left an item out stays unused when a later sample misses the item', async () => {
  await withIndex(['odd'], []);
  const connector = store.connect({ include: ['items'] });
  await connector.discover(signal);
  const describe = store.relay.intercept;
  store.relay.intercept = (sent, forward) =>
    sent.operation === 'Scan'
      ? { body: { Items: [{ id: { S: 'i1' } }], Count: 1, ScannedCount: 1 } }
      : describe?.(sent, forward);
  const [refreshed] = (await connector.discover(signal)).sources;
  expect(refreshed?.planScan(request(['id'], [is(text('odd'), '1')]), false).path).toBe(
    'Scan, as items are missing from index multi',
  );
});

test('expressions stay within 100 operands of IN and 4 KB', async () => {
  const among = (length: number) =>
    read(source, request(['id'], [is(numeric('c'), ...times(length, (n) => `${n + 5}`))]));
  const { lines, usage } = await among(250);
  const { FilterExpression } = (usage[0]?.request ?? {}) as { FilterExpression: string };
  expect(lines).toEqual(['i5']);
  expect(FilterExpression.match(/IN \(.*?\)/g)?.map((list) => list.split(',').length)).toEqual([100, 100, 50]);
  expect(await among(2000)).toMatchObject({
    lines: ['i5'],
    usage: [{ request: { FilterExpression: undefined } }],
    plan: { verdicts: [{ trust: 'local' }] },
  });
});

test('a denied action is named', async () => {
  store.refuse('AccessDeniedException', () => true);
  await expect(lookUp(source, byId, [keys])).rejects.toMatchObject({
    code: '42501',
    fields: { hint: expect.stringContaining('Allow dynamodb:BatchGetItem') },
  });
});

test('a credentials file is read again when its keys have expired', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-keys-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'credentials');
  const writeKeys = (id: string) =>
    writeFileSync(file, `[reader]\naws_access_key_id=${id}\naws_secret_access_key=dummy\n`);
  vi.stubEnv('AWS_SHARED_CREDENTIALS_FILE', file);
  vi.stubEnv('AWS_ACCESS_KEY_ID', undefined);
  writeKeys('OLD');
  const connector = store.connect({ include: ['items'] }, { credentials: undefined, profile: 'reader' });
  const [items] = (await connector.discover(signal)).sources;
  writeKeys('NEW');
  store.relay.intercept = ({ headers }) =>
    headers.authorization?.includes('=OLD/') ? refusal('ExpiredTokenException') : undefined;
  expect((await lookUp(items as Source, byId, [keys])).lines).toEqual(keys.flat());
});
