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

function statusOf({ phase, health }: ServerState): ServerState['phase'] | 'degraded' | 'unavailable' {
  if (phase !== 'ready' || !health) return phase;
  if (health.obstacle) return 'unavailable';
  const isFull =
    health.delayedStatements > 0 ||
    health.dedicatedWorkers >= health.maxDedicatedWorkers ||
    health.memoryBytes >= health.maxMemoryBytes;
  return isFull || health.unreachableSchemas.length > 0 ? 'degraded' : 'ready';
}

/** A degraded server passes the check: it still answers lookups, and a restart would not bring a store back. */
function healthAnswer(state: ServerState): Answer {
  const status = statusOf(state);
  const code = status === 'ready' || status === 'degraded' ? 200 : 503;
  return [code, 'application/json', `${JSON.stringify({ status, ...state.health })}\n`];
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
