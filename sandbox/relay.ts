import { once } from 'node:events';
import { Agent, createServer, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { listenOnLoopback } from './loopback.js';
import { identify, recordsIn, type StoreRequest } from './traffic.js';

export type { StoreRequest };

export interface Answer {
  /** 200 unless given. */
  readonly status?: number;
  readonly headers?: OutgoingHttpHeaders;
  /** Text is sent as it is, anything else as JSON. */
  readonly body: unknown;
}

export interface StoreAnswer extends Required<Answer> {
  readonly body: string;
}

export interface RelayOptions {
  /** Added to every request. */
  delayMs?: number;
  /** Answers in the store's place, or returns undefined to pass. `forward` gets the real answer, to alter it. */
  intercept?:
    | ((request: StoreRequest, forward: () => Promise<StoreAnswer>) => Answer | undefined | Promise<Answer | undefined>)
    | undefined;
}

/** A request is logged when it arrives; its status is 0 until it is answered. */
export interface Exchange extends StoreRequest {
  status: number;
  records: number;
}

export interface Counts {
  requests: number;
  /** Items scanned plus documents returned. */
  records: number;
}

export interface Tally extends Counts {
  readonly operations: Record<string, Counts>;
}

/** Its `delayMs` and `intercept` may be changed while it runs. */
export interface Relay extends RelayOptions {
  readonly url: string;
  readonly log: readonly Exchange[];
  /** The ids of the points in time that were opened through this relay and not closed. */
  readonly openPits: Set<string>;
  counts(): Tally;
  /** Empties the log, and with it the counts. */
  reset(): void;
  /** Resolves once every request that has arrived is answered. */
  idle(): Promise<void>;
  close(): Promise<void>;
}

export function tally(log: readonly Exchange[]): Tally {
  const total: Tally = { requests: 0, records: 0, operations: {} };
  for (const { operation, records } of log) {
    total.operations[operation] ??= { requests: 0, records: 0 };
    for (const counts of [total, total.operations[operation]]) {
      counts.requests += 1;
      counts.records += records;
    }
  }
  return total;
}

/** Stands between a client and one store, to delay, count, log and tamper. */
export async function startRelay(targetUrl: string, options: RelayOptions = {}): Promise<Relay> {
  const agent = new Agent({ keepAlive: true });
  const log: Exchange[] = [];
  const openPits = new Set<string>();
  const inFlight = new Set<Promise<unknown>>();

  async function forward({ method, path, headers, body }: StoreRequest): Promise<StoreAnswer> {
    // Answers must come uncompressed to be counted.
    const outgoing = request(targetUrl, {
      agent,
      method,
      path,
      headers: { ...headers, 'accept-encoding': 'identity' },
    });
    const [response] = (await once(outgoing.end(body), 'response')) as [IncomingMessage];
    return { status: response.statusCode ?? 502, headers: response.headers, body: await bodyOf(response) };
  }

  async function answer(incoming: IncomingMessage): Promise<StoreAnswer> {
    const { method = 'GET', url: path = '/', headers } = incoming;
    const body = await bodyOf(incoming);
    const exchange = { ...identify(method, path, headers), method, path, headers, body, status: 0, records: 0 };
    log.push(exchange);
    if (relay.delayMs) await sleep(relay.delayMs);
    const intercepted = await relay.intercept?.(exchange, () => forward(exchange));
    const result = intercepted ? complete(intercepted) : await forward(exchange);
    exchange.status = result.status;
    if (result.status === 200) exchange.records = recordsIn(exchange.operation, result.body);
    trackPits(openPits, exchange, result);
    return result;
  }

  const server = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    const done = answer(incoming)
      .then(({ status, headers, body }) => response.writeHead(status, headers).end(body))
      .catch(() => response.destroy())
      .finally(() => inFlight.delete(done));
    inFlight.add(done);
  });

  const relay: Relay = {
    ...options,
    url: `http://127.0.0.1:${await listenOnLoopback(server)}`,
    log,
    openPits,
    counts: () => tally(log),
    reset() {
      log.length = 0;
    },
    async idle() {
      while (inFlight.size > 0) await Promise.all(inFlight);
    },
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      agent.destroy();
      await closed;
    },
  };
  return relay;
}

async function bodyOf(message: IncomingMessage): Promise<string> {
  return Buffer.concat(await message.toArray()).toString();
}

function complete({ status = 200, headers = {}, body }: Answer): StoreAnswer {
  // The length and checksum of a real answer no longer hold once it is altered.
  const { 'content-length': _length, 'x-amz-crc32': _checksum, ...kept } = headers;
  return {
    status,
    headers: { 'content-type': 'application/json', ...kept },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  };
}

function trackPits(open: Set<string>, { operation, body }: StoreRequest, answer: StoreAnswer): void {
  if (operation === 'open_pit' && answer.status === 200) open.add(JSON.parse(answer.body).pit_id);
  if (operation === 'close_pit' && (answer.status === 200 || answer.status === 404)) {
    for (const id of [JSON.parse(body).pit_id].flat()) open.delete(id);
  }
}
