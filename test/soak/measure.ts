import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { percentile } from '../../sandbox/percentile.js';
import { runScript } from '../../sandbox/script.js';
import { cancel, startRig } from './rig.js';

/** Prints the memory of idle connections and the time that a cancellation takes. It wants a quiet machine. */

const idleConnections = 500;
const cancellations = 20;
const headStartMs = 200;

async function timeCancelling(client: pg.Client, sql: string): Promise<string> {
  const milliseconds: number[] = [];
  while (milliseconds.length < cancellations) {
    const failed = assert.rejects(client.query(sql), { code: '57014' });
    await sleep(headStartMs);
    const start = performance.now();
    await Promise.all([cancel(client), failed]);
    milliseconds.push(performance.now() - start);
  }
  return `median ${percentile(milliseconds, 50).toFixed(1)} ms, longest ${Math.max(...milliseconds).toFixed(1)} ms`;
}

await runScript(async (cleanup) => {
  const rig = await startRig(cleanup);
  const point = "SELECT status FROM orders WHERE orderId = 'o000100'";
  console.log(`no connection: ${rig.rssMegabytes()} MB`);
  const clients: pg.Client[] = [];
  while (clients.length < idleConnections) {
    const client = await rig.pgspan.connect();
    cleanup.defer(() => client.end());
    await client.query(point);
    clients.push(client);
  }
  console.log(`${idleConnections} idle connections, after a lookup each: ${rig.rssMegabytes()} MB`);

  const client = clients[0] as pg.Client;
  const endless = 'SELECT count(*) FROM generate_series(1, 1e5) a, generate_series(1, 1e5) b';
  console.log(`cancelling a computation: ${await timeCancelling(client, endless)}`);
  rig.dynamodb.delayMs = 2000;
  console.log(`cancelling a wait for a store: ${await timeCancelling(client, point)}`);
});
