import { once } from 'node:events';
import { mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { startMonitor } from '../../src/monitoring/endpoint.js';
import { failure, useServer, value } from './rig.js';

const folder = mkdtempSync(join(tmpdir(), 'health-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const probe = createServer().listen(0, '127.0.0.1');
await once(probe, 'listening');
const { port } = probe.address();
probe.close();

const rig = useServer(
  (config) => {
    vi.stubEnv('TMPDIR', folder);
    return { ...config, server: { workers: 1, max_dedicated_workers: 1, max_memory_mb: 2048, metrics_port: port } };
  },
  { dynamodb: { items: { key: { id: 'S' }, items: [{ id: 'a' }] } } },
);

async function health() {
  const response = await fetch(`http://127.0.0.1:${port}/health`);
  return { http: response.status, ...(await response.json()) };
}

test('a server whose dedicated workers are all in use refuses one more, answers others, and says that it is full', async () => {
  const [holder, other] = [await rig.connect(), await rig.connect()];
  expect(await health()).toMatchObject({ http: 200, status: 'ready', dedicatedWorkers: 0, maxMemoryBytes: 2 ** 31 });
  await holder.query('CREATE TEMP TABLE kept ()');
  expect((await failure(other, 'CREATE TEMP TABLE kept ()')).code).toBe('53300');
  expect(await value(other, 'SELECT id FROM items')).toBe('a');
  expect(await health()).toMatchObject({ http: 200, status: 'degraded', dedicatedWorkers: 1 });
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  expect(metrics).toMatch(/^pgspan_dedicated_workers 1$/m);
  expect(metrics).toMatch(/^pgspan_memory_bytes \d{9}$/m);
  await holder.query('DISCARD ALL');
  expect(await health()).toMatchObject({ status: 'ready', dedicatedWorkers: 0 });
});

test('a server whose memory is all in use says that it is full', async () => {
  const { status, ...ready } = await health();
  expect(status).toBe('ready');
  const full = { ...ready, memoryBytes: ready.maxMemoryBytes };
  const monitor = await startMonitor('127.0.0.1', 0, () => ({ phase: 'ready', health: full }));
  const response = await fetch(`http://127.0.0.1:${monitor.port}/health`);
  expect([response.status, (await response.json()).status]).toEqual([200, 'degraded']);
  await monitor.close();
});

test('a server that can start no worker is unavailable until it can again', async () => {
  const child = (parent, pattern) =>
    join(
      parent,
      readdirSync(parent).find((name) => pattern.test(name)),
    );
  const image = child(child(folder, /^pgspan-(?!config-)/), /^image-/);
  renameSync(image, `${image}.away`);
  const client = await rig.connect();
  while (!(await health()).obstacle) await failure(client, 'SET LOCAL exit_on_error = on; SELECT 1 / 0');
  expect((await failure(client, 'SELECT 1')).code).toBe('XX000');
  expect(await health()).toMatchObject({ http: 503, status: 'unavailable', obstacle: 'no worker can be started' });
  renameSync(`${image}.away`, image);
  expect(await value(client, 'SELECT 1')).toBe('1');
  expect(await health()).toMatchObject({ http: 200, status: 'ready' });
});
