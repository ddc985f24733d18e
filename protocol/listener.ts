import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { CancelKeys } from './cancel-keys.js';
import { Connection, type Service } from './connection.js';
import { fatal, ProtocolState } from './errors.js';

/** Room beyond the connection limit for cancel requests and for clients that are logging in. */
const spareSockets = 1000;

export interface Listener {
  readonly port: number;
  /** Tells every client that the server is going, and resolves when their sessions have ended. */
  close(): Promise<void>;
}

export async function listen(host: string, port: number, service: Service): Promise<Listener> {
  const keys = new CancelKeys();
  const connections = new Map<Connection, Promise<unknown>>();
  const server = createServer((socket) => {
    const connection = new Connection(socket, service, keys);
    const served = connection.serve().then(() => connections.delete(connection));
    connections.set(connection, served);
  });
  server.maxConnections = service.limits.connections + spareSockets;
  await once(server.listen(port, host), 'listening');
  server.on('error', (error) => service.log.error({ err: error }, 'could not accept a connection'));

  return {
    port: (server.address() as AddressInfo).port,
    async close(): Promise<void> {
      const stopped = new Promise((resolve) => server.close(resolve));
      const farewell = fatal(ProtocolState.adminShutdown, 'terminating connection due to administrator command');
      for (const connection of connections.keys()) connection.terminate(farewell);
      await Promise.all([stopped, ...connections.values()]);
    },
  };
}
