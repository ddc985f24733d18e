import { expect, test } from 'vitest';
import { cancel, failure, lines, until, useServer, value } from './rig.js';

const rig = useServer(undefined, {
  dynamodb: { parts: { key: { partId: 'S' }, items: [{ partId: 'k1', unitPrice: 2 }] } },
  opensearch: { notes: { fields: { partId: 'keyword' }, documents: [{ partId: 'k1' }, { partId: 'other' }] } },
});

const keys = (count) => Array.from({ length: count }, (_, index) => `'k${index}'`);
const lookup = `SELECT "unitPrice" FROM parts WHERE "partId" = 'k1'`;
const longest = `SELECT count(*) FROM notes WHERE "partId" IN (${keys(390_000)})`;

/** Whether the server has the connection's text, and has yet to start its first statement. */
async function isParsing(watcher, { processID }) {
  const sql = "SELECT state = 'active' AND statement IS NULL FROM pgspan.activity WHERE pid = $1";
  return (await value(watcher, sql, [processID])) === 't';
}

test('while a long text is parsed, others are answered, and a cancellation stops it', async () => {
  const [client, other] = [await rig.connect(), await rig.connect()];
  await other.query(lookup);
  const failed = failure(client, longest);
  await until(() => isParsing(other, client));
  expect(await value(other, lookup)).toBe('2');
  expect(await isParsing(other, client)).toBe(true);
  await cancel(client);
  expect((await failed).message).toBe('canceling statement due to user request');
  expect(await value(client, lookup)).toBe('2');
  expect(rig.opensearch.log).toEqual([]);
});

test('a text of middling length does not wait for the longest ones to be parsed', async () => {
  const [other, ...clients] = await Promise.all([{}, {}, {}, {}].map(rig.connect));
  const failed = clients.map((client) => failure(client, longest));
  for (const client of clients) await until(() => isParsing(other, client));
  expect(await value(other, `SELECT 7 IN (${Array.from({ length: 5000 }, (_, index) => index)})`)).toBe('t');
  for (const client of clients) expect(await isParsing(other, client)).toBe(true);
  await Promise.all(clients.map(cancel));
  expect(await Promise.all(failed)).toMatchObject(Array(3).fill({ code: '57014' }));
});

test.each([
  ['simple', undefined],
  ['extended', []],
])('statement_timeout stops the parsing of a long text in the %s protocol', async (queryMode, values) => {
  const client = await rig.connect({ statement_timeout: 50 });
  const error = await failure(client, { text: longest, values, queryMode });
  expect(error.message).toBe('canceling statement due to statement timeout');
  expect(await value(await rig.connect(), "SELECT count(*) FROM pgspan.statements WHERE statement ~ 'very long'")).toBe(
    '0',
  );
});

test('a long run of statements that wait for nothing lets others in, and can be cancelled', async () => {
  const [client, other] = [await rig.connect(), await rig.connect()];
  const begun = async () => Number(await value(other, "SELECT calls FROM pgspan.statements WHERE statement = 'BEGIN'"));
  const failed = failure(client, 'BEGIN;COMMIT;'.repeat(15_000));
  await until(begun);
  await cancel(client);
  expect((await failed).code).toBe('57014');
  expect(await begun()).toBeLessThan(15_000);
});

test('a long text means what a short one would', async () => {
  const client = await rig.connect();
  const list = keys(3000);
  const unquoted = `SELECT partId FROM ONLY notes WHERE partId IN (${list})`;
  expect([await value(client, unquoted), await value(client, unquoted.replace('k1', 'other'))]).toEqual([
    'k1',
    'other',
  ]);
  expect(await lines(client, `EXPLAIN (ANALYZE) ${unquoted}`)).toContainEqual(expect.stringContaining('notes'));
  expect(await failure(client, `${unquoted}; LISTEN news`)).toMatchObject({ code: '0A000', hint: expect.any(String) });
  const faulty = `SELECT '😀' IN (${list}); ${unquoted} AND wrong`;
  expect([...faulty].slice((await failure(client, faulty)).position - 1).join('')).toBe('wrong');
});

test('a list too long for a filter expression is read by key, or judged by Postgres', async () => {
  const client = await rig.connect();
  const count = (condition, values) => value(client, `SELECT count(*) FROM parts WHERE ${condition}`, values);
  const numbers = Array.from({ length: 2000 }, (_, index) => index);
  expect(await count(`"partId" IN (${keys(2000)}, '')`)).toBe('1');
  expect(rig.dynamodb.counts().operations).toMatchObject({ BatchGetItem: { requests: 20 } });
  expect(await count(`"partId" NOT IN (${keys(2000)})`)).toBe('0');
  expect(await count('"unitPrice" = ANY ($1)', [numbers])).toBe('1');
  expect(await count('"unitPrice" = ANY ($1)', [numbers.slice(3)])).toBe('0');
  expect(await count(`"unitPrice" = ANY ($1) OR "partId" = 'none'`, [numbers])).toBe('1');
});
