import { once } from 'node:events';
import { connect } from 'node:tls';
import { serialize } from 'pg-protocol';
import { expect, test, vi } from 'vitest';
import { createTlsIdentity } from '../../protocol/tls.js';
import { ecdsa, makeCertificate } from './certificate.js';
import { cancelRequest, RawClient, sslRequest, startScripted, startup } from './harness.js';

async function startWithTls(algorithm = ecdsa, change = {}) {
  const { cert, key } = makeCertificate(algorithm);
  const tls = { ...createTlsIdentity(cert, key), ...change };
  const server = await startScripted({ tls, allowsPlaintext: () => false });
  async function accepted() {
    const { socket } = (await server.raw()).send(sslRequest);
    expect(String(await once(socket, 'data'))).toBe('S');
    return socket;
  }
  async function encrypted() {
    const socket = connect({ socket: await accepted(), host: '127.0.0.1', ca: cert });
    await once(socket, 'secureConnect');
    return new RawClient(socket);
  }
  return { ...server, ssl: { ca: cert }, accepted, encrypted };
}

test.each([
  [ecdsa, true],
  [`${ecdsa} -sha384`, true],
  ['-newkey rsa:2048 -sha512', true],
  ['-newkey ed25519', false],
])('pg logs in over TLS with %s; channel binding: %s', async (algorithm, binds) => {
  const server = await startWithTls(algorithm);
  const client = await server.pg({ ssl: server.ssl, enableChannelBinding: true });
  const long = 'x'.repeat(3_000_000);
  expect((await client.query(long)).rows[0].echo === long).toBe(true);
  const offer = await (await server.encrypted()).send(startup()).next();
  expect(offer.body.includes('SCRAM-SHA-256-PLUS')).toBe(binds);
});

test('a login that is bound to another certificate fails', async () => {
  const server = await startWithTls(ecdsa, { endPoint: Buffer.alloc(32) });
  await expect(server.pg({ ssl: server.ssl, enableChannelBinding: true })).rejects.toMatchObject({ code: '08P01' });
});

test.each([
  ['SCRAM-SHA-256', 'y'],
  ['SCRAM-SHA-256', 'p=tls-server-end-point'],
  ['SCRAM-SHA-256-PLUS', 'n'],
])('refuses %s with the binding flag %s', async (mechanism, flag) => {
  const client = await (await startWithTls()).encrypted();
  const response = serialize.sendSASLInitialResponseMessage(mechanism, `${flag},,n=,r=abc`);
  expect(await client.send(startup(), response).until()).toBe('R E:08P01 closed');
});

test('refuses a plaintext login before it asks for a password', async () => {
  const client = await (await startWithTls()).raw();
  expect(await client.send(startup()).until()).toBe('E:28000 closed');
});

test('refuses bytes that come before the handshake, with the request or after its answer', async () => {
  const server = await startWithTls();
  expect(await (await server.raw()).send(sslRequest, startup()).until()).toBe('E:08P01 closed');
  const socket = await server.accepted();
  socket.resume().write(startup());
  await once(socket, 'close');
  expect(server).toMatchObject({ sessions: [], errors: [] });
});

test('refuses a second request for TLS', async () => {
  const client = await (await startWithTls()).encrypted();
  expect(await client.send(sslRequest).until()).toBe('E:0A000 closed');
});

test.each(['encrypted', 'raw'])('takes a cancel request on a %s socket', async (kind) => {
  const server = await startWithTls();
  const client = await server.encrypted();
  await client.logIn();
  client.send(serialize.query('hang'));
  await vi.waitFor(() => expect(server.sessions[0].interrupt).toBeDefined());
  expect(await (await server[kind]()).send(cancelRequest(client.key)).until()).toBe('closed');
  expect(await client.until()).toBe('T E:57014 Z:I');
});

test.each([ecdsa, '-newkey ed25519'])("refuses another certificate's key (%s)", (algorithm) => {
  expect(() => createTlsIdentity(makeCertificate().cert, makeCertificate(algorithm).key)).toThrow('does not belong');
});
