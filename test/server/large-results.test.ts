import { expect, test } from 'vitest';
import { times } from '../../sandbox/random.js';
import { failure, lines, useServer, value } from './rig.js';

const count = 6000;
const text = 'x'.repeat(4000);
const items = times(count, (at) => ({ id: String(at), text }));
const rig = useServer(undefined, { dynamodb: { notes: { key: { id: 'S' }, items } }, opensearch: {} });

test('rows far past what a feed keeps in memory all arrive, and serve a second scan', async () => {
  const client = await rig.connect();
  expect(new Set(await lines(client, 'SELECT id, length(text) FROM notes')).size).toBe(count);
  await rig.resetRelays();
  const twice = 'SELECT sum(length(text)) FROM (TABLE notes UNION ALL TABLE notes) both_copies';
  expect(await value(client, twice)).toBe(String(2 * count * text.length));
  expect(rig.reads().records).toBe(count);
});

test.each([
  ['read first', 'SELECT max(text) FROM notes', 1],
  ['streamed', 'SELECT length(text) FROM notes', 1],
  ['read ahead', 'SELECT length(text) FROM notes', 12],
  [
    'read ahead of a slow statement',
    "SELECT length(text), pg_sleep(CASE id WHEN '7' THEN 2 ELSE 0 END) FROM notes",
    12,
  ],
  ['read ahead for a function', "SELECT query_to_xml('SELECT max(text) FROM notes', true, true, '')", 12],
])('rows that are %s stop at pgspan.max_disk_mb', async (_, sql, megabytes) => {
  const client = await rig.connect();
  await client.query(`SET pgspan.max_disk_mb = ${megabytes}`);
  expect(await failure(client, sql)).toMatchObject({ code: '53400', hint: expect.stringContaining('max_disk_mb') });
});
