import { expect, test } from 'vitest';
import { isLoopback, resolveListenAddress } from '../../src/address.js';

test('knows loopback in every form that a socket reports', () => {
  const local = ['127.0.0.1', '127.8.0.3', '::1', '::ffff:127.0.0.1'];
  expect([...local, '192.0.2.1', '::ffff:192.0.2.1', '2001:db8::1', ''].filter(isLoopback)).toEqual(local);
});

test('every interface may be chosen with TLS or a waiver, and not otherwise', async () => {
  const host = '0.0.0.0';
  expect(await resolveListenAddress({ host, tls: { certFile: 'a', keyFile: 'b' } })).toBe(host);
  expect(await resolveListenAddress({ host, allowPlaintext: true })).toBe(host);
  await expect(resolveListenAddress({ host })).rejects.toThrow('server.tls');
});
