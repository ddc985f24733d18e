// Reads that are started together stand for the statements of several connections.
import { beforeAll, expect, test, vi } from 'vitest';
import type { ReadContext } from '../../../catalog/read.js';
import type { Source } from '../../../catalog/source.js';
import { is, read, request, Store, signal, text, times } from './harness.js';

const store = new Store();

beforeAll(async () => {
  const items = times(10, (n) => ({ id: `k${n}`, name: `name${n}`, secret: `secret${n}` }));
  await store.create('people', { key: ['id:S'] }, [...items, { id: 'big', name: 'big', pad: 'x'.repeat(40_000) }]);
  await store.create('pets', { key: ['id:S'] }, [{ id: 'k1', name: 'rex' }]);
});

async function open(retrySeconds = 20) {
  const connector = store.connect({}, { retrySeconds });
  const { sources } = await connector.discover(signal);
  const [people, pets] = sources as [Source, Source];
  store.relay.reset();
  return { people, pets, connector };
}

const get = (source: Source, ids: string, settings: Partial<ReadContext> = {}, columns = ['name']) =>
  read(source, request(columns, [is(text('id'), ...ids.split(' '))]), settings);
const outcomes = (...reads: ReturnType<typeof get>[]) =>
  Promise.all(
    reads.map((each) => each.then(({ lines }) => lines.join()).catch((error) => error.code ?? error.message)),
  );
const operations = () => store.relay.log.map(({ operation }) => operation);
const gate = () => {
  let open = () => {};
  const opened = new Promise<undefined>((resolve) => {
    open = () => resolve(undefined);
  });
  return { opened, open };
};

test('lookups of any tables share a request, and each gets and pays what it would alone', async () => {
  const { people, pets } = await open();
  const lookups = [
    () => get(people, 'k1'),
    () => get(people, 'k1', {}, ['secret', '_extra']),
    () => get(people, 'k1 k2 none'),
    () => get(people, 'none'),
    () => get(people, 'big'),
    () => get(pets, 'k1'),
  ];
  const seen = ({ lines, usage }) => [lines, usage.map(({ bytes, ...rest }) => rest)];
  const together = await Promise.all(lookups.map((start) => start()));
  expect(store.relay.counts()).toMatchObject({ requests: 1, records: 4 });
  for (const [at, start] of lookups.entries()) expect(seen(together[at])).toEqual(seen(await start()));
  expect(together.map(({ usage }) => usage[0]?.readUnits)).toEqual([0.5, 0.5, 1.5, 0.5, 5, 0.5]);
});

test('a lookup without company is a GetItem of its columns', async () => {
  await get((await open()).people, 'k1');
  expect(store.relay.log).toMatchObject([{ operation: 'GetItem', body: expect.stringContaining('Projection') }]);
});

test('a batch holds at most 100 keys, of one consistency', async () => {
  const { people } = await open();
  const reads = times(150, (n) => get(people, `k${n}`, { consistentRead: n < 30 }));
  expect((await outcomes(...reads)).filter(Boolean)).toEqual(times(10, (n) => `name${n}`));
  const sent = store.relay.log.map(({ body }) => JSON.parse(body).RequestItems.people);
  expect(sent.map(({ Keys, ConsistentRead }) => `${Keys.length} ${ConsistentRead}`).sort()).toEqual([
    '100 false',
    '20 false',
    '30 true',
  ]);
});

test('a read never takes the answer of a request that was sent before it began', async () => {
  const { people } = await open();
  const [answered, release] = [gate(), gate()];
  store.relay.intercept = async (_, forward) => {
    store.relay.intercept = undefined;
    const answer = await forward();
    answered.open();
    await release.opened;
    return answer;
  };
  const pair = () => outcomes(...['new', 'k1'].map((id) => get(people, id, { consistentRead: true })));
  const early = pair();
  await answered.opened;
  await store.put('people', [{ id: 'new', name: 'fresh' }]);
  expect(await pair()).toEqual(['fresh', 'name1']);
  release.open();
  expect(await early).toEqual(['', 'name1']);
});

test('lookups that wait for a socket leave together', async () => {
  const { people } = await open();
  const hold = gate();
  store.relay.intercept = () => hold.opened;
  const reads = [];
  for (let n = 0; n < 266; n++) {
    reads.push(get(people, `k${n % 10}`));
    // A lookup leaves after a turn of the event loop that brings no other.
    for (let turn = 0; turn < 4; turn++) await new Promise(setImmediate);
  }
  hold.open();
  expect(await outcomes(...reads)).toEqual(times(266, (n) => `name${n % 10}`));
  expect(store.relay.counts().operations).toMatchObject({ GetItem: { requests: 256 }, BatchGetItem: { requests: 1 } });
});

test.each([
  ['a bad key', 'ValidationException', '"k2"', '58000'],
  ['a key that IAM denies', 'AccessDeniedException', '"k2"', '42501'],
  ['a table that IAM denies', 'AccessDeniedException', '"pets"', '42501'],
  ['a table that is gone', 'ResourceNotFoundException', '"pets"', expect.stringMatching(/42P01|40001/)],
  ['a table that is throttled', 'ThrottlingException', '"pets"', '53000'],
])('%s fails no other lookup, and spoils no further batch', async (_, type, culprit, code) => {
  const { people, pets } = await open(0);
  store.refuse(type, (_, body) => body.includes(culprit));
  const round = () => outcomes(get(people, 'k1'), get(pets, 'k2'), get(people, 'k3 k4'));
  expect(await round()).toEqual(['name1', code, 'name3,name4']);
  store.relay.reset();
  expect(await round()).toEqual(['name1', code, 'name3,name4']);
  expect(store.relay.log.filter(({ body }) => body.includes('people'))).toMatchObject([{ status: 200 }]);
});

test.each([
  ['BatchGetItem', (operation: string) => operation === 'BatchGetItem'],
  ['whole items', (_: string, body: string) => !body.includes('Projection')],
])('an identity that is denied %s meets the denial once', async (_, isDenied) => {
  const { people } = await open();
  store.refuse('AccessDeniedException', isDenied);
  for (const _ of [1, 2]) expect(await outcomes(get(people, 'k1'), get(people, 'k2'))).toEqual(['name1', 'name2']);
  expect(operations()).toEqual(['BatchGetItem', ...times(4, () => 'GetItem')]);
});

test('an unprocessed key is asked for again by its own lookup, and is not taken for a missing item', async () => {
  const { people, pets } = await open();
  store.relay.intercept = async (_, forward) => {
    store.relay.intercept = undefined;
    const { Responses } = JSON.parse((await forward()).body);
    const UnprocessedKeys = { pets: { Keys: [{ id: { S: 'k1' } }] }, people: { Keys: [{ id: { S: 'k3' } }] } };
    return { body: { Responses: { people: Responses.people.filter(({ id }) => id.S !== 'k3') }, UnprocessedKeys } };
  };
  expect(await outcomes(get(people, 'k1'), get(pets, 'k1'), get(people, 'k2 k3'))).toEqual([
    'name1',
    'rex',
    'name2,name3',
  ]);
  expect(store.relay.log.map(({ body }) => body.match(/k\d/g)?.length)).toEqual([4, 1, 1]);
});

test('a cancellation, before or after the batch leaves, and a spent budget end only their own lookups', async () => {
  const { people } = await open();
  const [before, after, release] = [new AbortController(), new AbortController(), gate()];
  store.relay.intercept = () => release.opened;
  const overBudget = () => {
    throw new Error('budget');
  };
  const cancelled = outcomes(get(people, 'k1', { signal: before.signal }), get(people, 'k2', { signal: after.signal }));
  const others = outcomes(get(people, 'k3', { meter: overBudget }), get(people, 'k2'));
  setImmediate(() => before.abort(new Error('before')));
  await vi.waitFor(() => expect(store.relay.log).toHaveLength(1));
  after.abort(new Error('after'));
  expect(await cancelled).toEqual(['before', 'after']);
  release.open();
  expect(await others).toEqual(['budget', 'name2']);
  expect(store.relay.log.map(({ body }) => body.match(/k\d/g))).toEqual([['k2', 'k3']]);
});

test('a table of large items keeps its projections', async () => {
  const { people } = await open();
  await get(people, 'big');
  await outcomes(get(people, 'big'), get(people, 'k1'));
  expect(operations()).toEqual(times(3, () => 'GetItem'));
});

test('doctor tries GetItem itself on every table', async () => {
  const { connector } = await open();
  store.refuse('AccessDeniedException', (operation) => operation === 'GetItem');
  const failed = (await connector.diagnose(signal)).filter(({ problem }) => problem).map(({ subject }) => subject);
  expect(failed).toEqual(['dynamodb:GetItem on people', 'dynamodb:GetItem on pets']);
});
