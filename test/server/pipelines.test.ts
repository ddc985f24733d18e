import { serialize } from 'pg-protocol';
import { expect, test } from 'vitest';
import { bindMessage } from '../../federation/engine/wire.js';
import { int32, RawClient } from '../protocol/harness.js';
import { useServer } from './rig.js';

const rig = useServer((config) => ({ ...config, server: { workers: 1 } }));

const point = "SELECT status FROM orders WHERE orderId = 'o000100'";

/** Takes over the socket of a client that has logged in. */
async function connect() {
  const { stream } = (await rig.connect()).connection;
  return new RawClient(stream.removeAllListeners('data'));
}

function run(text, { portal = '', rows = 0 } = {}) {
  return [serialize.parse({ text }), serialize.bind({ portal }), serialize.execute({ portal, rows })];
}

async function bodies(client, type) {
  const found = [];
  for (let message = await client.next(); message.type !== 'Z'; message = await client.next()) {
    if (message.type === type) found.push(Buffer.from(message.body));
  }
  return found;
}

test('a pipeline is one transaction, and an error skips and undoes the rest of it', async () => {
  const client = await connect();
  client.send(...run("SET app.n = 'kept'"), ...run(point), serialize.sync());
  expect(await client.until()).toBe('1 2 C 1 2 D C Z:I');
  client.send(...run("SET app.n = 'lost'"), ...run('SELECT 1 / 0'), ...run(point), serialize.sync());
  expect(await client.until()).toBe('1 2 C 1 2 E:22012 Z:I');
  expect(String(await bodies(client.send(serialize.query('SHOW app.n')), 'D'))).toMatch(/kept$/);
});

test('portals take turns, and one that a rollback has dropped is gone', async () => {
  const client = await connect();
  const fetch = (portal) => serialize.execute({ portal, rows: 2 });
  client.send(...run('BEGIN'), ...run('SELECT orderId FROM orders', { portal: 'early', rows: 1 }));
  client.send(...run('SAVEPOINT s'), ...run('SELECT name FROM customers', { portal: 'late', rows: 1 }));
  client.send(fetch('early'), fetch('late'), serialize.sync());
  expect(await client.until()).toBe('1 2 C 1 2 D s 1 2 C 1 2 D s D D s D D s Z:T');
  client.send(...run('ROLLBACK TO s'), fetch('early'), fetch('late'), serialize.sync());
  expect(await client.until()).toBe('1 2 C D D s E:34000 Z:E');
  expect(await client.send(serialize.query('ROLLBACK')).until()).toBe('C Z:I');
  expect(await (await connect()).send(serialize.query(point)).until()).toBe('T D C Z:I');
});

test('a binary parameter reads by key, and each column comes in its own format', async () => {
  const client = await connect();
  client.send(
    serialize.parse({ text: 'SELECT number, number FROM customers WHERE number = $1' }),
    bindMessage('', { parameterFormats: [1], parameters: [int32(258)], resultFormats: [0, 1] }),
    serialize.execute(),
    serialize.sync(),
  );
  const row = Buffer.concat([Buffer.from([0, 2]), int32(3), Buffer.from('258'), int32(4), int32(258)]);
  expect(await bodies(client, 'D')).toEqual([row]);
  expect(rig.reads().records).toBe(1);
});

test('COPY writes binary', async () => {
  const client = await connect();
  client.send(serialize.query('COPY (SELECT number FROM customers WHERE number = 258) TO STDOUT (FORMAT binary)'));
  const header = Buffer.concat([Buffer.from('PGCOPY\n\xff\r\n\0', 'latin1'), int32(0), int32(0)]);
  expect(Buffer.concat(await bodies(client, 'd'))).toEqual(
    Buffer.concat([header, Buffer.from([0, 1]), int32(4), int32(258), Buffer.from([255, 255])]),
  );
});
