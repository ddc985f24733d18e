import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cleanup } from '../../../sandbox/cleanup.js';
import { freePort } from '../../../sandbox/loopback.js';
import { joinParameters, joinRows, joinSql } from '../drivers/contract.js';
import { expectLookups, expectNoReads, orders, tables } from '../expected.js';
import { fromDebian, useShop } from '../harness.js';
import { connect, librariesOf, reachable, scratchFolder, startServer } from './server.js';

const shop = useShop();
const cleanup = new Cleanup();
let url: string;

beforeAll(async () => {
  const scratch = scratchFolder(cleanup);
  const root = await reachable(await fromDebian('pgbouncer', ['pgbouncer', 'libc-ares2', 'libevent-2.1-7']), scratch);
  const { PGHOST, PGPORT, PGUSER, PGPASSWORD, PGDATABASE } = shop.env;
  const port = await freePort();
  const [settings, users] = [join(scratch, 'pgbouncer.ini'), join(scratch, 'users.txt')];
  writeFileSync(users, `"${PGUSER}" "${PGPASSWORD}"\n`);
  writeFileSync(
    settings,
    `[databases]
${PGDATABASE} = host=${PGHOST} port=${PGPORT}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${users}
pool_mode = transaction
default_pool_size = 2
`,
  );
  await startServer([join(root, 'usr/sbin/pgbouncer'), settings], 'process up', cleanup, librariesOf(root));
  url = shop.url.replace(`:${PGPORT}/`, `:${port}/`);
});
afterAll(() => cleanup.run());

test('lists the tables', async () => {
  const client = await connect(url, cleanup);
  const { result, reads } = await shop.measure(() =>
    client.query(
      "SELECT schemaname || '.' || tablename AS name FROM pg_tables WHERE schemaname = ANY (current_schemas(false))",
    ),
  );
  expect(result.rows.map(({ name }) => name).sort()).toEqual(tables);
  expectNoReads(reads);
});

test('serves twenty clients, each with its own time zone, over two connections', async () => {
  const zones = Array.from({ length: 20 }, (_, at) => `Etc/GMT+${(at % 9) + 1}`);
  async function visit(zone: string) {
    const client = await connect(url, cleanup);
    await client.query(`SET TimeZone = '${zone}'`);
    const joined = await client.query(joinSql, [...joinParameters]);
    const shown = await client.query('SHOW TimeZone');
    return [shown.rows[0].TimeZone, joined.rows.map((row) => row.joinedAt.toISOString())];
  }
  const { result, reads } = await shop.measure(() => Promise.all(zones.map(visit)));
  expect(result).toEqual(zones.map((zone) => [zone, joinRows.map((row) => row.at(-1))]));
  expectLookups(reads, 20 * zones.length);
});

test('keeps a cursor for the length of a transaction', async () => {
  const client = await connect(url, cleanup);
  await client.query('BEGIN; DECLARE everything CURSOR FOR SELECT "orderId" FROM dynamodb.orders');
  const ids = [];
  for (let page = 0; page < orders.length / 500; page++) {
    ids.push(...(await client.query('FETCH 500 FROM everything')).rows.map(({ orderId }) => orderId));
  }
  await client.query('COMMIT');
  expect(ids.sort()).toEqual(orders.map(({ orderId }) => orderId));
});

test('gets its connections back after failed transactions', async () => {
  for (let attempt = 0; attempt < 3; attempt++) {
    const client = await connect(url, cleanup);
    await client.query('BEGIN');
    await expect(client.query('SELECT status::integer FROM orders')).rejects.toMatchObject({ code: '22P02' });
    await client.query('ROLLBACK');
    expect((await client.query('SELECT count(*) FROM customers')).rows).toEqual([{ count: '1000' }]);
  }
});
