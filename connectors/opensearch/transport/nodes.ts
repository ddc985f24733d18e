import type { ClientRequest, IncomingMessage } from 'node:http';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { isLoopback, type TlsOptions } from '../../agent.js';
import { Hang } from '../../retry.js';
import { serializer, Transport } from './client.js';
import { AnswerTooLarge, isUnsent } from './failure.js';
import { type NodeConnection, NodePool, type Sign } from './pool.js';

interface NodeOptions {
  readonly headers: Readonly<Record<string, string>>;
  readonly tls: TlsOptions;
  readonly gzip: boolean | undefined;
  readonly patienceSeconds: number;
}

export interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly querystring: Readonly<Record<string, string>> | undefined;
  readonly contentType: string;
  readonly body: string;
  readonly maxBytes: number;
  readonly sign?: Sign | undefined;
}

export interface HttpResponse {
  readonly status: number;
  readonly body: Buffer;
}

/** Shares of the patience: how long a request waits before its node is pinged, and the ping for its answer. */
const suspicionShare = 0.1;
const pingShare = 0.2;
/** A shorter request is not compressed, since it leaves in a few packets anyway. */
const minGzipLength = 8192;

/** Gets a request to one live node of a cluster, through the OpenSearch client. */
export class Nodes {
  private readonly pool: NodePool;
  private readonly transport: InstanceType<typeof Transport>;

  constructor(
    private readonly store: string,
    urls: readonly string[],
    private readonly options: NodeOptions,
  ) {
    const addresses = urls.map((url) => new URL(url));
    const patienceMs = options.patienceSeconds * 1000;
    this.pool = new NodePool(addresses, options.headers, options.tls, patienceMs * pingShare);
    this.transport = new Transport({
      connectionPool: this.pool,
      serializer,
      // Only the caller knows whether a request may be sent twice.
      maxRetries: 0,
      requestTimeout: patienceMs,
      headers: (options.gzip ?? !addresses.every(isLoopback)) ? { 'accept-encoding': 'gzip' } : {},
      sniffEndpoint: '',
      emit: () => false,
    });
  }

  /** Rejects if the answer is cut short, or if nothing at all arrives for `silence` seconds. */
  async exchange(request: HttpRequest, silence: number, signal: AbortSignal): Promise<HttpResponse> {
    for (let untried = this.pool.size - 1; ; untried--) {
      signal.throwIfAborted();
      try {
        return await this.exchangeWithNextNode(request, silence, signal);
      } catch (error) {
        if (untried === 0 || !isUnsent(error as Error)) throw error;
      }
    }
  }

  close(): void {
    this.pool.close();
  }

  private exchangeWithNextNode(request: HttpRequest, silence: number, signal: AbortSignal): Promise<HttpResponse> {
    const { method, path, querystring, contentType, body, maxBytes, sign } = request;
    let watch: NodeJS.Timeout | undefined;
    let abort: () => void;
    return new Promise<HttpResponse>((resolve, reject) => {
      const giveUp = (reason: Error): void => {
        reject(reason);
        sending.abort();
      };
      const onSend = (node: NodeConnection, outgoing: ClientRequest): void => {
        // The client's own time-out ends with the head of the answer.
        outgoing.prependListener('timeout', () => giveUp(new Hang(silence)));
        if (this.pool.size > 1) watch = this.watch(node, giveUp);
      };
      const params = { method, path, querystring, body, sign, onSend };
      const options = {
        asStream: true,
        requestTimeout: silence * 1000,
        headers: { 'content-type': contentType },
        compression: this.options.gzip && body.length >= minGzipLength ? ('gzip' as const) : undefined,
      };
      const sending = this.transport.request(params, options, (error, result) => {
        // What the client attaches to an error includes the request and its node.
        if (error) return reject(Object.assign(error, { meta: undefined }));
        const status = result.statusCode ?? 0;
        this.pool.mark(result.meta.connection, status);
        readBody(result.body as IncomingMessage, this.store, maxBytes).then(
          (body) => resolve({ status, body }),
          reject,
        );
      });
      abort = () => giveUp(new Error('the request was given up'));
      signal.addEventListener('abort', abort);
    }).finally(() => {
      clearInterval(watch);
      signal.removeEventListener('abort', abort);
    });
  }

  /** While another node could take over, a request does not wait long for one that answers no ping. */
  private watch(node: NodeConnection, giveUp: (reason: Error) => void): NodeJS.Timeout {
    const { patienceSeconds } = this.options;
    const check = async (): Promise<void> => {
      if (!this.pool.hasLiveNodeBesides(node) || (await this.pool.ping(node))) return;
      giveUp(new Hang(patienceSeconds * pingShare));
    };
    return setInterval(check, patienceSeconds * suspicionShare * 1000);
  }
}

const decompress = promisify(gunzip);

/** The body, decompressed. The client would build its string at once, however long it is. */
async function readBody(response: IncomingMessage, store: string, maxBytes: number): Promise<Buffer> {
  const body = await new Promise<Buffer>((resolve, reject) => {
    const announced = Number(response.headers['content-length'] ?? 0);
    const chunks: Buffer[] = [];
    let received = 0;
    response.on('error', reject).on('end', () => resolve(Buffer.concat(chunks)));
    response.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      received += chunk.length;
      const bytes = Math.max(announced, received);
      if (bytes > maxBytes) response.destroy(new AnswerTooLarge(store, bytes, maxBytes));
    });
  });
  if (response.headers['content-encoding'] !== 'gzip') return body;
  return decompress(body, { maxOutputLength: maxBytes, chunkSize: 256 * 1024 }).catch(
    (error: NodeJS.ErrnoException) => {
      if (error.code !== 'ERR_BUFFER_TOO_LARGE') throw new SyntaxError(error.message);
      // A gzip stream ends with the size of its content.
      throw new AnswerTooLarge(store, Math.max(maxBytes + 1, body.readUInt32LE(body.length - 4)), maxBytes);
    },
  );
}
