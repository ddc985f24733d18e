import { afterAll, expect, test } from 'vitest';
import { startRelay } from '../../sandbox/relay.js';
import { apiKey, startOpenAi } from '../cache/stand-ins.js';
import { failure, lines, stall, until, useServer, value } from './rig.js';

const model = await startOpenAi();
const relay = await startRelay(model.url);
const rig = useServer((config) => ({
  ...config,
  server: { workers: 1 },
  embedding: { provider: 'openai', url: `${relay.url}/v1`, model: 'stand-in', api_key: apiKey },
}));
afterAll(async () => {
  await relay.close();
  model.close();
});

test('statements that wait for an embedding hold no worker, and each asks once', async () => {
  const resume = stall(relay);
  const clients = await Promise.all([0, 1, 2].map(() => rig.connect()));
  const waiting = [
    value(clients[0], "SELECT vector_dims(pgspan.embed('a'))"),
    value(clients[1], 'SELECT vector_dims(pgspan.embed(word)) FROM unnest($1::text[]) word', [['b']]),
    value(clients[2], "SELECT vector_dims(pgspan.embed('c')) FROM orders LIMIT 1"),
  ];
  await until(() => relay.log.length === 3);
  expect(await value(await rig.connect(), 'SELECT 1')).toBe('1');
  resume();
  expect(await Promise.all(waiting)).toEqual(['3', '3', '3']);
  expect(relay.log).toHaveLength(3);
});

test('a call after rows have been sent repeats none of them', async () => {
  const sql =
    "SELECT n, repeat('x', 100), CASE WHEN n % 1000 = 0 THEN pgspan.embed(n::text) END FROM generate_series(1, 8000) n";
  const rows = await lines(await rig.connect(), sql);
  expect(rows.map((row) => Number.parseInt(row, 10))).toEqual(Array.from({ length: 8000 }, (_, at) => at + 1));
});

test("the provider's error is the statement's, and leaves its transaction failed", async () => {
  const client = await rig.connect();
  model.faults.push({ status: 400, body: { error: { message: 'too long' } } });
  await client.query('BEGIN');
  expect((await failure(client, "SELECT pgspan.embed('refused')")).message).toContain('refused to embed');
  expect((await failure(client, 'SELECT 1')).code).toBe('25P02');
});
