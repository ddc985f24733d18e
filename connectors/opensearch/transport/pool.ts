import type { ClientRequest, ClientRequestArgs, IncomingMessage } from 'node:http';
import { agentFor, type TlsOptions } from '../../agent.js';
import { ClientConnection, ConnectionPool } from './client.js';

/** Signs a request whose node and body are final. */
export type Sign = (request: ClientRequestArgs) => ClientRequestArgs;

interface NodeRequest extends ClientRequestArgs {
  readonly sign?: Sign | undefined;
  /** Learns which node the pool has chosen. */
  readonly onSend?: (node: NodeConnection, request: ClientRequest) => void;
}

/** The client's connection to one node. */
export class NodeConnection extends ClientConnection {
  override buildRequestObject(params: NodeRequest): ClientRequestArgs {
    const request = super.buildRequestObject(params);
    return params.sign?.(request) ?? request;
  }

  override request(
    params: NodeRequest,
    callback: (error: Error | null, response: IncomingMessage | null) => void,
  ): ClientRequest {
    // The client keeps only the message of a socket's error, but its code tells whether a write may have been sent.
    let cause: Error | undefined;
    const request = super.request(params, (error, response) => {
      // The client would print later errors to standard output, which carries results. The response reports them too.
      request.removeAllListeners('error').on('error', () => {});
      callback(cause ?? error, response);
    });
    request.prependOnceListener('error', (error) => {
      cause = error;
    });
    params.onSend?.(this, request);
    return request;
  }
}

/** How long a dead node is left alone. That doubles with each failure in a row, up to 32 times as long. */
const firstRestMs = 1000;

/** The nodes of a cluster. The client takes the live ones in turn, or the dead ones if there are no others. */
export class NodePool extends ConnectionPool {
  private readonly pings = new Map<NodeConnection, Promise<boolean>>();

  constructor(addresses: readonly URL[], headers: Readonly<Record<string, string>>, tls: TlsOptions, pingMs: number) {
    super({ Connection: NodeConnection, pingTimeout: pingMs, emit: () => false });
    this.resurrectTimeout = firstRestMs;
    for (const url of addresses) {
      this.addConnection({ url, headers: { ...headers, host: url.host }, agent: () => agentFor(url, tls) });
    }
  }

  hasLiveNodeBesides(node?: NodeConnection): boolean {
    return this.connections.some((other) => other !== node && !this.dead.includes(other.id));
  }

  /** Tells a busy node from a hung one, and marks it. Even a denial shows life. It never rejects. */
  ping(node: NodeConnection): Promise<boolean> {
    const ping =
      this.pings.get(node) ??
      new Promise<boolean>((resolve) => {
        node.request({ method: 'HEAD', path: '/', timeout: this.pingTimeout }, (_, response) => {
          this.pings.delete(node);
          resolve(this.mark(node, response?.resume().statusCode));
        });
      });
    this.pings.set(node, ping);
    return ping;
  }

  /** Marks a node by the status of its answer, if it gave one. Returns whether it is alive. */
  mark(node: NodeConnection, status: number | undefined): boolean {
    const isAlive = status !== undefined && status < 502;
    if (isAlive) this.markAlive(node);
    else this.markDead(node);
    return isAlive;
  }

  /** The client calls this before each request. Its own way would ping a hung node once for every one of them. */
  override resurrect(): void {
    if (this.size === 1) return;
    for (const node of this.connections) {
      if (this.dead.includes(node.id) && Date.now() >= node.resurrectTimeout) void this.ping(node);
    }
  }

  /** Unlike `empty`, this waits for no request. */
  close(): void {
    for (const node of this.connections) node.agent.destroy();
  }
}
