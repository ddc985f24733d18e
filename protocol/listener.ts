import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { CancelKeys } from './cancel-keys.js';
import { ClientConnection, type Service } from './connection.js';
import { fatal, ProtocolState } from './errors.js';
import { LoginBrake } from './login-brake.js';

export interface Listener {
  readonly port: number;
  /**
   * Stops accepting, and dismisses each client once its statement has finished or the time is up. Resolves when their
   * sessions have ended.
   */
  close(drainMilliseconds?: number): Promise<void>;
}

export async function listen(host: string, port: number, service: Service): Promise<Listener> {
  const keys = new CancelKeys();
  const brake = new LoginBrake();
  const connections = new Map<ClientConnection, Promise<unknown>>();
  const server = createServer((socket) => {
    const connection = new ClientConnection(socket, service, keys, brake);
    const served = connection.serve().then(() => connections.delete(connection));
    connections.set(connection, served);
    if (connections.size - keys.size > service.limits.logins) shedLogin(connections.keys(), service.limits.logins);
  });
  await once(server.listen(port, host), 'listening');
  server.on('error', (error) => service.log.error({ err: error }, 'could not accept a connection'));

  return {
    port: (server.address() as AddressInfo).port,
    async close(drainMilliseconds = 0): Promise<void> {
      const stopped = new Promise((resolve) => server.close(resolve));
      const farewell = fatal(ProtocolState.adminShutdown, 'terminating connection due to administrator command');
      for (const connection of connections.keys()) connection.terminateWhenIdle(farewell);
      const deadline = setTimeout(() => {
        for (const connection of connections.keys()) connection.terminate(farewell);
      }, drainMilliseconds);
      await Promise.all([stopped, ...connections.values()]);
      clearTimeout(deadline);
    },
  };
}

/** Drops the oldest login of the address that has the most, so that one client cannot take every place. */
function shedLogin(connections: Iterable<ClientConnection>, limit: number): void {
  const logins = [...connections].filter((connection) => connection.isLoggingIn);
  if (logins.length <= limit) return;
  const counts = new Map<string, number>();
  for (const { address } of logins) counts.set(address, (counts.get(address) ?? 0) + 1);
  const most = Math.max(...counts.values());
  logins.find(({ address }) => counts.get(address) === most)?.drop();
}
