import http from 'node:http';
import https from 'node:https';
import { text as readText } from 'node:stream/consumers';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { agentFor } from '../agent.js';
import { withRetries } from '../retry.js';
import { isInterruption } from '../socket-errors.js';
import {
  isPassingStatus,
  type Provider,
  type RemoteSettings,
  type Reply,
  statusError,
  unreachable,
} from './provider.js';

export interface OpenAiSettings extends RemoteSettings {
  readonly provider: 'openai';
  /** What comes before `/embeddings`. Its query may hold a secret. */
  readonly url: string;
  readonly model: string;
  readonly apiKey?: string | undefined;
  readonly dimensions?: number | undefined;
}

class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly body: string,
  ) {
    super(`status ${status}`);
  }
}

/** OpenAI's embeddings API, which Ollama, vLLM, llama.cpp and many hosts also serve. */
export class OpenAi implements Provider {
  readonly #url: URL;
  readonly #name: string;
  #agent: http.Agent | undefined;

  constructor(private readonly settings: OpenAiSettings) {
    this.#url = new URL(settings.url);
    this.#url.pathname = this.#url.pathname.replace(/(\/embeddings)?\/?$/, '/embeddings');
    this.#name = `the embedding service at ${this.#url.host}`;
  }

  async embed(text: string, signal: AbortSignal): Promise<Reply> {
    const isPassing = (error: Error): boolean =>
      error instanceof Refusal ? isPassingStatus(error.status) : isInterruption(error);
    const policy = { signal, retrySeconds: this.settings.retrySeconds, isPassing };
    const answer = await withRetries((abort) => this.#post(text, abort), policy).catch((error: Error) => {
      signal.throwIfAborted();
      throw this.#explain(error);
    });
    const { data, usage } = parse(answer);
    return { vector: data?.[0]?.embedding, tokens: usage?.prompt_tokens };
  }

  async close(): Promise<void> {
    this.#agent?.destroy();
  }

  async #post(input: string, signal: AbortSignal): Promise<string> {
    const { model, apiKey, dimensions } = this.settings;
    const headers = {
      'content-type': 'application/json',
      'user-agent': 'pgspan',
      ...(apiKey && { authorization: `Bearer ${apiKey}` }),
    };
    this.#agent ??= agentFor(this.#url);
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      (this.#url.protocol === 'https:' ? https : http)
        .request(this.#url, { method: 'POST', headers, agent: this.#agent, signal }, resolve)
        .on('error', reject)
        .end(JSON.stringify({ model, input, dimensions, encoding_format: 'float' }));
    });
    const [status = 0, body] = [response.statusCode, await readText(response)];
    if (status >= 300) throw new Refusal(status, body);
    return body;
  }

  #explain(error: NodeJS.ErrnoException): SqlError {
    if (error instanceof SqlError) return error;
    if (!(error instanceof Refusal)) return unreachable(this.#name, error.code ?? error.message);
    // These answers quote part of the key.
    if (error.status === 401 || error.status === 403) {
      return new SqlError(SqlState.invalidAuthorization, `${this.#name} refused the API key (status ${error.status})`, {
        hint: 'Set embedding.api_key to a key that may use the model.',
      });
    }
    const { error: problem } = parse(error.body);
    const message = typeof problem === 'string' ? problem : problem?.message;
    return statusError(this.#name, error.status, typeof message === 'string' ? this.#redact(message) : undefined);
  }

  #redact(message: string): string {
    const secrets = [this.settings.apiKey, this.#url.search, ...this.#url.searchParams.values()];
    return secrets
      .reduce<string>((text, secret) => (secret ? text.replaceAll(secret, '***') : text), message)
      .slice(0, 1000);
  }
}

interface Answer {
  readonly data?: readonly { readonly embedding?: unknown }[];
  readonly usage?: { readonly prompt_tokens?: unknown };
  readonly error?: string | { readonly message?: unknown };
}

/** Gives an empty answer for invalid JSON, since the parser's error would quote text that may hold a secret. */
function parse(body: string): Answer {
  try {
    return JSON.parse(body) ?? {};
  } catch {
    return {};
  }
}
