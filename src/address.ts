import { lookup } from 'node:dns/promises';
import { BlockList, isIPv6 } from 'node:net';
import type { ServerConfig } from './config/config.js';
import { UserError } from './user-error.js';

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

export function isLoopback(address: string): boolean {
  return loopback.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
}

/** The server binds the very address that was checked, so a name cannot mean one thing here and another there. */
export async function resolveListenAddress({ host, tls, allowPlaintext }: ServerConfig): Promise<string> {
  const { address } = await lookup(host).catch(() => {
    throw new UserError(`cannot listen on "${host}": no such host. Give an address of this machine, without a port.`);
  });
  if (tls || allowPlaintext || isLoopback(address)) return address;
  throw new UserError(
    `refusing to listen on ${host} without TLS: statements and results would cross the network unencrypted. ` +
      'Set server.tls or, on a network that you trust, pass --allow-plaintext or set server.allow_plaintext.',
  );
}

export function explainListenFailure(error: NodeJS.ErrnoException, { host, port }: ServerConfig): UserError {
  const cause =
    error.code === 'EADDRINUSE' ? 'the port is in use, perhaps by Postgres or another pgspan' : error.message;
  const remedy =
    error.code === 'EADDRNOTAVAIL' ? 'host with --host' : 'port with --port, or any free one with --port 0';
  return new UserError(`cannot listen on ${host}:${port}: ${cause}. Choose another ${remedy}.`);
}
