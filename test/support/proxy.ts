import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { listenOnLoopback } from '../../sandbox/loopback.js';

export interface TestProxy {
  readonly url: string;
  /** Each tunnel that was asked for, as `host:port`, with its `Proxy-Authorization`. */
  readonly log: { target: string; authorization: string | undefined }[];
  /** While set, tunnels are refused with this status. */
  refusal: number | undefined;
  close(): Promise<void>;
}

/** A CONNECT proxy that takes every host for 127.0.0.1, so that a name under `.invalid` is reached through it alone. */
export async function startProxy(): Promise<TestProxy> {
  const sockets = new Set<Duplex>();
  const server = createServer().on('connect', ({ url: target = '', headers }, near) => {
    proxy.log.push({ target, authorization: headers['proxy-authorization'] });
    sockets.add(near.on('error', () => {}));
    if (proxy.refusal) return void near.end(`HTTP/1.1 ${proxy.refusal} Refused\r\n\r\n`);
    const far = connect(Number(target.split(':').at(-1)), '127.0.0.1', () => {
      near.write('HTTP/1.1 200 OK\r\n\r\n');
      near.pipe(far).pipe(near);
    });
    far.on('error', () => near.destroy());
    near.on('close', () => far.destroy());
  });
  const proxy: TestProxy = {
    url: `http://127.0.0.1:${await listenOnLoopback(server)}`,
    log: [],
    refusal: undefined,
    async close() {
      const closed = once(server.close(), 'close');
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
  return proxy;
}

/** Sets every spelling, so that the user's own settings count for nothing. */
export function proxyEnvironment(url: string, noProxy = ''): Record<string, string> {
  const settings = Object.entries({ http_proxy: url, https_proxy: url, all_proxy: '', no_proxy: noProxy });
  return Object.fromEntries(
    settings.flatMap(([name, value]) => [name, name.toUpperCase()].map((each) => [each, value])),
  );
}
