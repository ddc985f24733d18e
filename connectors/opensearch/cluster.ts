import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, errors, Serializer } from '@opensearch-project/opensearch';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { jsonText } from '../../catalog/values/json.js';
import type { StoredObject } from '../../catalog/values/stored.js';
import { parseExactly } from './exact-json.js';
import { type Cause, Refusal } from './failure.js';

export interface Connection {
  readonly url: string;
  readonly username?: string | undefined;
  readonly password?: string | undefined;
}

export interface Call {
  readonly method: 'GET' | 'POST' | 'DELETE';
  readonly path: string;
  readonly parameters?: Readonly<Record<string, string>>;
  readonly body?: StoredObject;
  /** The body of a multi-search. */
  readonly lines?: readonly StoredObject[];
}

export interface Answer<Body> {
  readonly body: Body;
  readonly bytes: number;
}

const requestTimeoutMs = 300_000;
const overloadPausesMs = [100, 400, 1600];

/** The client's own parser rounds long numbers and refuses documents with a member called `__proto__`. */
class TextSerializer extends Serializer {
  override deserialize<Body>(text: string): Body {
    return text as Body;
  }
}

/** Sends requests to one cluster, and turns whatever goes wrong into an error that names it. */
export class Cluster {
  /** For messages: it holds no credentials. */
  readonly name: string;
  private readonly client: Client;

  constructor({ url, username, password = '' }: Connection) {
    const address = URL.canParse(url) ? new URL(url) : undefined;
    if (address?.protocol !== 'http:' && address?.protocol !== 'https:') {
      throw new SqlError(SqlState.configFileError, 'The OpenSearch URL is not an http or https URL', {
        hint: 'Write it as https://host:9200.',
      });
    }
    this.name = `OpenSearch at ${address.origin}${address.pathname.replace(/\/$/, '')}`;
    this.client = new Client({
      node: url,
      ...(username === undefined ? {} : { auth: { username, password } }),
      Serializer: TextSerializer,
      requestTimeout: requestTimeoutMs,
      // Covers a kept-alive connection that the other side had closed.
      maxRetries: 1,
    });
  }

  async send<Body>(call: Call, signal?: AbortSignal): Promise<Answer<Body>> {
    for (const pause of overloadPausesMs) {
      try {
        return await this.sendOnce(call, signal);
      } catch (error) {
        if (!(error instanceof Refusal && error.status === 429)) throw error;
        await sleep(pause, undefined, { signal }).catch(() => signal?.throwIfAborted());
      }
    }
    return this.sendOnce(call, signal);
  }

  async close(): Promise<void> {
    await this.client.close();
  }

  private async sendOnce<Body>(call: Call, signal: AbortSignal | undefined): Promise<Answer<Body>> {
    signal?.throwIfAborted();
    const { method, path, parameters = {}, body, lines } = call;
    const request = this.client.transport.request({
      method,
      path,
      querystring: parameters,
      ...(body && { body: jsonText(body, String) }),
      ...(lines && { bulkBody: lines.map((line) => `${jsonText(line, String)}\n`).join('') }),
    });
    // `abort` returns the request, and Node takes a listener's rejected promise for an uncaught error.
    const abort = (): void => void request.abort();
    // One statement's signal serves all its requests, and Node warns of a leak at ten.
    if (signal) setMaxListeners(0, signal);
    signal?.addEventListener('abort', abort);
    try {
      const text = String((await request).body);
      return { body: parseExactly(text) as Body, bytes: Buffer.byteLength(text) };
    } catch (error) {
      signal?.throwIfAborted();
      throw this.explain(error);
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }

  private explain(error: unknown): SqlError {
    if (error instanceof errors.ResponseError) {
      return new Refusal(error.statusCode, this.name, causeIn(String(error.body)));
    }
    const problem = error instanceof SyntaxError ? 'its answer is not JSON' : (error as Error).message;
    return new SqlError(SqlState.connectionFailure, `Cannot reach ${this.name}: ${problem || 'connection failed'}`, {
      hint: 'Check the URL, and that the cluster is running.',
    });
  }
}

/** A proxy in front of the cluster answers with anything it likes. */
function causeIn(text: string): Cause | string {
  try {
    return (JSON.parse(text) as { error?: Cause | string }).error ?? text;
  } catch {
    return text;
  }
}

/** The path of an endpoint of an index, alias, data stream or pattern. */
export function pathOf(target: string, endpoint: string): string {
  return `/${encodeURIComponent(target)}/${endpoint}`;
}
