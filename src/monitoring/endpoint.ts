import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Health, StatementReport } from '../../federation/observer.js';
import { UserError } from '../user-error.js';
import { createMetrics } from './metrics.js';

export interface ServerState {
  readonly phase: 'starting' | 'ready' | 'draining';
  readonly health: Health | undefined;
}

export interface Monitor {
  readonly port: number;
  count(report: StatementReport): void;
  close(): Promise<void>;
}

type Answer = readonly [status: number, type: string, body: string];

/** A store that is down fails no health check: a restart would not help, and the other stores still answer. */
function healthAnswer({ phase, health }: ServerState): Answer {
  const status = phase === 'ready' && health?.unreachableSchemas.length ? 'degraded' : phase;
  return [phase === 'ready' ? 200 : 503, 'application/json', `${JSON.stringify({ status, ...health })}\n`];
}

/** Serves /metrics and /health. */
export async function startMonitor(address: string, port: number, state: () => ServerState): Promise<Monitor> {
  const { registry, count } = createMetrics(() => state().health);

  async function answer(path: string | undefined): Promise<Answer> {
    if (path === '/health') return healthAnswer(state());
    if (path === '/metrics') return [200, registry.contentType, await registry.metrics()];
    return [404, 'text/plain', 'There are /metrics and /health.\n'];
  }

  const server = createServer(({ url }, response) => {
    answer(url?.split('?')[0]).then(
      ([status, type, body]) => response.writeHead(status, { 'content-type': type }).end(body),
      () => response.writeHead(500).end(),
    );
  });
  await once(server.listen(port, address), 'listening').catch((error: Error) => {
    throw new UserError(`cannot serve metrics: ${error.message}. Choose another server.metrics_port.`);
  });
  return {
    port: (server.address() as AddressInfo).port,
    count,
    async close(): Promise<void> {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
