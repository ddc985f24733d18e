import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { region } from '../../sandbox/environment.js';
import { builtCli } from '../../sandbox/pgspan.js';
import { makeCertificate } from '../protocol/certificate.js';
import { startOrders } from './store.js';

const patiently = { timeout: 60_000, interval: 100 };
const passwd = (input) =>
  execFileSync(process.execPath, [builtCli, 'passwd'], { input, encoding: 'utf8', stdio: 'pipe' });

/** `pgspan serve` as in production: with a user, TLS and metrics. */
async function serve() {
  const store = await startOrders(25);
  onTestFinished(() => store.close());
  const { cert, certFile } = makeCertificate();
  const file = join(dirname(certFile), 'pgspan.yaml');
  const config = {
    version: 1,
    server: { port: 0, metrics_port: 0, workers: 2, tls: { cert_file: 'cert.pem', key_file: 'key.pem' } },
    schemas: { dynamodb: { store: 'dynamodb', region, endpoint: store.endpoint } },
    roles: { analyst: { grants: ['dynamodb'] } },
    users: { ida: { role: 'analyst', password: passwd('hunter2\n').trim() } },
  };
  writeFileSync(file, stringify(config));
  const child = spawn(process.execPath, [builtCli, 'serve', '--config', file]);
  onTestFinished(() => void child.kill('SIGKILL'));
  const printed = { stdout: '', stderr: '' };
  for (const name of Object.keys(printed)) {
    child[name].on('data', (text) => {
      printed[name] += text;
    });
  }
  await vi.waitFor(() => expect(printed.stdout, printed.stderr).toContain('/metrics'), patiently);
  const port = Number(/listening on .*:(\d+)/.exec(printed.stdout)[1]);
  const get = (path) => fetch(new URL(path, /http:\S+/.exec(printed.stdout)[0]));
  async function connect(user) {
    const client = new pg.Client({
      host: '127.0.0.1',
      port,
      user,
      password: 'hunter2',
      database: 'pgspan',
      ssl: { ca: cert },
    });
    await client.on('error', () => {}).connect();
    return client;
  }
  return { child, printed, get, connect };
}

test('a user logs in over TLS, is logged and counted without values, and outlasts SIGTERM', async () => {
  const { child, printed, get, connect } = await serve();
  expect(printed.stdout).toContain('postgresql://ida@');
  await expect(connect('pgspan')).rejects.toMatchObject({ code: '28P01' });
  const client = await connect('ida');
  await client.query("SELECT total FROM orders WHERE id = $1 AND cardNumber <> 'private-a' -- private-b", ['o7']);
  await expect(client.query('SELECT $1::int', ['private-c'])).rejects.toMatchObject({ code: '22P02' });

  const metrics = (await (await get('/metrics')).text()).split('\n');
  expect(metrics).toEqual(
    expect.arrayContaining([
      'pgspan_statements_total{outcome="ok"} 1',
      'pgspan_statements_total{outcome="error"} 1',
      'pgspan_store_records_total 1',
      'pgspan_connections 1',
    ]),
  );
  expect(await (await get('/health')).json()).toMatchObject({ status: 'ready', tables: 1 });
  expect((await get('/other')).status).toBe(404);

  const running = client.query('SELECT 1 AS done FROM pg_sleep(3)');
  await vi.waitFor(async () => expect((await (await get('/health')).json()).busyWorkers).toBe(1), patiently);
  const closed = once(child, 'close');
  child.kill('SIGTERM');
  await vi.waitFor(async () => expect((await get('/health')).status).toBe(503), patiently);
  expect((await running).rows).toEqual([{ done: 1 }]);
  expect(await closed).toEqual([0, null]);

  const lines = printed.stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines).toMatchObject([
    { level: 'warn', code: '28P01', client: '127.0.0.1' },
    { level: 'info', user: 'ida', records: 1, statement: expect.stringContaining('FROM orders') },
    { level: 'info', code: '22P02' },
    { level: 'info', records: 0 },
  ]);
  expect(printed.stdout + printed.stderr).not.toMatch(/private|o7|hunter2|SCRAM/);
}, 120_000);

test.each(['', 'two\nlines\n'])('passwd refuses %j', (input) => {
  expect(() => passwd(input)).toThrow('a password is one line');
});
