import { serialize } from 'pg-protocol';
import { expect, test, vi } from 'vitest';
import { cancelRequest, frame, int32, sslRequest, startScripted, startup } from './harness.js';

const gssRequest = frame('', int32(80877104));

test('declines GSS and TLS, then logs in', async () => {
  const client = await (await startScripted()).raw();
  for (const request of [gssRequest, sslRequest]) {
    expect(String((await client.send(request).chunks.next()).value)).toBe('N');
  }
  expect(await client.logIn()).toBe('R R S K Z:I');
});

test.each([
  ['a wrong password', { password: 'wrong' }, '28P01'],
  ['an unknown user', { user: 'nobody' }, '28P01'],
  ['another database', { database: 'postgres' }, '3D000'],
  ['another database without the password', { database: 'postgres', password: 'wrong' }, '28P01'],
  ['replication', { replication: 'database' }, '0A000'],
  ['an unknown switch', { options: '-B 10' }, '42601'],
  ['a setting without a value', { options: '-c work_mem' }, '42601'],
])('refuses %s', async (_, options, code) => {
  const server = await startScripted();
  await expect(server.pg(options)).rejects.toMatchObject({ code, severity: 'FATAL' });
  expect(server.sessions).toEqual([]);
});

test.each([
  ['protocol 2', frame('', int32(2 << 16)), '0A000'],
  ['no user', startup({ user: '' }), '28000'],
  ['a packet without its terminator', frame('', int32(3 << 16), 'user\0pgspan\0'), '08P01'],
  ['a length below four', int32(3), '08P01'],
  ['an oversized packet, by its length alone', int32(10_001), '54000'],
])('refuses %s', async (_, packet, code) => {
  const client = await (await startScripted()).raw();
  expect(await client.send(packet).until()).toBe(`E:${code} closed`);
});

test.each([
  ['a query in place of a password', serialize.query('select 1')],
  ['another mechanism', serialize.sendSASLInitialResponseMessage('PLAIN', 'n,,n=,r=abc')],
  ['channel binding', serialize.sendSASLInitialResponseMessage('SCRAM-SHA-256', 'p=tls-unique,,n=,r=abc')],
])('refuses %s', async (_, response) => {
  const client = await (await startScripted()).raw();
  expect(await client.send(startup(), response).until()).toBe('R E:08P01 closed');
});

test("refuses another connection's proof", async () => {
  const server = await startScripted();
  const [first, second] = [await server.loggedIn(), await server.raw()];
  await second.challenge(startup());
  expect(await second.send(serialize.sendSCRAMClientFinalMessage(first.scram.response)).until()).toBe('E:08P01 closed');
});

test("an unknown user's challenge looks like a real one", async () => {
  const server = await startScripted();
  const saltOf = async (user) => (await (await server.raw()).challenge(startup({ user }))).split(',s=')[1];
  expect(await saltOf('nobody')).toBe(await saltOf('nobody'));
  expect(await saltOf('nobody')).not.toBe(await saltOf('somebody'));
  expect(await saltOf('nobody')).toHaveLength((await saltOf('pgspan')).length);
});

test.each([
  ['I\u00adX\u00a0\u2168', 'IX IX'],
  ['bell\u0007', 'bell\u0007'],
])('the password %j is proven by %j', async (password, typed) => {
  const server = await startScripted({ password });
  await server.pg({ password: typed });
  expect(server.sessions).toHaveLength(1);
});

test('spells out options, which explicit settings override', async () => {
  const server = await startScripted();
  const options = String.raw` -c search_path=a,\ b  -cwork_mem=1MB --statement-timeout=5 -c x.y=a=\\ -c application_name=a`;
  await (await server.raw()).logIn(startup({ options, application_name: 'b', replication: 'off' }));
  expect(Object.fromEntries(server.sessions[0].login.settings)).toEqual({
    search_path: 'a, b',
    work_mem: '1MB',
    statement_timeout: '5',
    'x.y': 'a=\\',
    application_name: 'b',
  });
});

test.each([
  [9999, {}, [int32(0x30002), int32(0)]],
  [0, { '_pq_.x': '1' }, [int32(0x30000), int32(1), Buffer.from('_pq_.x\0')]],
])('negotiates from protocol 3.%i with %j', async (minor, parameters, body) => {
  const client = await (await startScripted()).raw();
  expect(await client.send(startup(parameters, minor)).next()).toEqual({ type: 'v', body: Buffer.concat(body) });
});

test.each([
  [0, 4],
  [2, 32],
])('protocol 3.%i cancels by a secret of %i bytes, also when the server is full', async (minor, secretBytes) => {
  const server = await startScripted({ limits: { connections: 1 } });
  const client = await server.raw();
  await client.logIn(startup({}, minor));
  expect(client.key).toHaveLength(4 + secretBytes);
  client.send(serialize.query('hang'));
  await vi.waitFor(() => expect(server.sessions[0].interrupt).toBeDefined());

  const flipped = client.key.map((byte, index) => (index === 5 ? ~byte : byte));
  for (const key of [flipped, client.key.subarray(0, 4), client.key]) {
    expect(server.sessions[0].calls).toEqual(['query']);
    expect(await (await server.raw()).send(cancelRequest(key)).until()).toBe('closed');
  }
  expect(await client.until()).toBe('T E:57014 Z:I');
});

test('limits connections, and frees the place of one that leaves', async () => {
  const server = await startScripted({ limits: { connections: 1 } });
  const first = await server.pg();
  await expect(server.pg()).rejects.toMatchObject({ code: '53300' });
  await first.end();
  await server.pg();
  expect(server.sessions).toHaveLength(2);
});

test('limits the time to log in', async () => {
  const client = await (await startScripted({ limits: { loginMilliseconds: 20 } })).raw();
  expect(await client.until()).toBe('E:57014 closed');
});

test('an error in opening the session is fatal', async () => {
  const beforeOpen = () => Promise.reject({ code: '22023', message: 'bad setting', fields: { severity: 'ERROR' } });
  await expect((await startScripted({ beforeOpen })).pg()).rejects.toMatchObject({ code: '22023', severity: 'FATAL' });
});

test('ends a session that opens after its client has left', async () => {
  const server = await startScripted({
    beforeOpen: () => new Promise((resolve) => client.socket.end().on('close', resolve)),
  });
  const client = await server.raw();
  expect(await client.logIn()).toMatch(/closed$/);
  await vi.waitFor(() => expect(server.sessions[0].calls).toEqual(['end']));
});
