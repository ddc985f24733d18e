import { setMaxListeners } from 'node:events';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import * as sdk from '@aws-sdk/client-dynamodb';
import { type Attempt, isThrottling, storeError, throttledError } from './errors.js';

export interface DynamoConnection {
  readonly region?: string;
  readonly endpoint?: string;
  readonly profile?: string;
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string };
  /** How long a throttled request is sent again before the read fails. */
  readonly patienceMs?: number;
}

export type Call = Omit<Attempt, 'store'> & { readonly signal: AbortSignal };

const maxPauseMs = 2000;

/** The SDK's client, with patience for throttling and with errors that a person can act on. */
export class Client {
  readonly #sdk: sdk.DynamoDB;
  readonly #patienceMs: number;
  readonly #sizes = new WeakMap<object, number>();
  #host: string | undefined;

  constructor(
    private readonly schema: string,
    { patienceMs = 20_000, ...connection }: DynamoConnection,
  ) {
    this.#patienceMs = patienceMs;
    const sockets = { keepAlive: true, maxSockets: 256 };
    this.#sdk = new sdk.DynamoDB({
      ...connection,
      // Saves resolving the middleware stack anew for each request.
      cacheMiddleware: true,
      requestHandler: { httpAgent: sockets, httpsAgent: sockets, connectionTimeout: 10_000, socketTimeout: 60_000 },
    });
    this.#sdk.middlewareStack.add(
      (next) => async (args) => {
        const { hostname, port } = args.request as { hostname: string; port?: number };
        this.#host = port === undefined ? hostname : `${hostname}:${port}`;
        const result = await next(args);
        // The SDK has changed the buffer's prototype by now.
        const { buffer, byteOffset, length } = (result.response as { body: Uint8Array }).body;
        const body = Buffer.from(buffer, byteOffset, length);
        // The SDK's parser loses the value of an attribute with this name.
        if (body.includes('"__proto__"')) Object.assign(result.output, JSON.parse(body.toString(), reviveBinary));
        this.#sizes.set(result.output, body.length);
        return result;
      },
      { step: 'finalizeRequest' },
    );
    // Runs before the SDK's parser, which would use up the stream.
    this.#sdk.middlewareStack.add(
      (next) => async (args) => {
        const result = await next(args);
        const response = result.response as { body: Readable | Buffer };
        response.body = Buffer.concat(await (response.body as Readable).toArray());
        return result;
      },
      { step: 'deserialize', priority: 'low' },
    );
  }

  async send<Output>(
    call: Call,
    request: (api: sdk.DynamoDB, options: { abortSignal: AbortSignal }) => Promise<Output>,
  ): Promise<Output> {
    // Each request in flight listens to the statement's one signal.
    setMaxListeners(0, call.signal);
    const pause = this.backoff(call);
    for (;;) {
      call.signal.throwIfAborted();
      try {
        return await request(this.#sdk, { abortSignal: call.signal });
      } catch (error) {
        call.signal.throwIfAborted();
        if (!isThrottling(error)) throw storeError(error, this.#attempt(call));
        await pause();
      }
    }
  }

  /** Gives a function that waits longer at each call, and throws once patience has run out. */
  backoff(call: Call): () => Promise<void> {
    const deadline = Date.now() + this.#patienceMs;
    let pauseMs = 10;
    return async () => {
      if (Date.now() >= deadline) throw throttledError(this.#attempt(call));
      pauseMs = Math.min(pauseMs * 2, maxPauseMs);
      await sleep(pauseMs * (0.5 + Math.random() / 2), undefined, { signal: call.signal });
    };
  }

  /** The size on the wire of an answer that `send` returned. */
  bytesOf(output: object): number {
    return this.#sizes.get(output) ?? 0;
  }

  close(): void {
    this.#sdk.destroy();
  }

  #attempt(call: Call): Attempt {
    return { ...call, store: `DynamoDB${this.#host ? ` at ${this.#host}` : ''} (schema "${this.schema}")` };
  }
}

function reviveBinary(name: string, value: unknown): unknown {
  if (name === 'B' && typeof value === 'string') return Buffer.from(value, 'base64');
  return name === 'BS' && Array.isArray(value) ? value.map((element) => reviveBinary('B', element)) : value;
}
