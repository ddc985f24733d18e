// Embedding services, written from their documentation. A text that ends in "@30" gets a vector at 30 degrees.
import { createServer, type IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { listenOnLoopback } from '../../sandbox/loopback.js';

export const apiKey = 'sk-test-0123456789';

export interface Reply {
  readonly status?: number;
  readonly headers?: Record<string, string>;
  /** Text is sent as it is. Without a body the connection is cut. */
  readonly body?: unknown;
}

export interface StandIn {
  readonly url: string;
  readonly requests: { readonly path: string | undefined; readonly input: Record<string, unknown> }[];
  /** Given first, one for each request. */
  readonly faults: (Reply | 'hang')[];
  close(): void;
}

function vectorOf(text: string, dimensions: number): number[] {
  const angle = (Number(/@(-?[\d.]+)$/.exec(text)?.[1] ?? 0) * Math.PI) / 180;
  return [Math.cos(angle), Math.sin(angle), ...new Array(dimensions - 2).fill(0)];
}

const tokensIn = (text: string): number => text.split(' ').length;

async function serve(answer: (request: IncomingMessage, input: Record<string, unknown>) => Reply): Promise<StandIn> {
  const requests: StandIn['requests'] = [];
  const faults: StandIn['faults'] = [];
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const input = (await json(request)) as Record<string, unknown>;
    requests.push({ path: request.url, input });
    const reply = faults.shift() ?? answer(request, input);
    if (reply === 'hang') return;
    const { status = 200, headers, body } = reply;
    if (body === undefined) return void response.destroy();
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  const url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  return { url, requests, faults, close: () => server.close().closeAllConnections() };
}

export function startOpenAi(): Promise<StandIn> {
  const refusal = (status: number, message: string): Reply => ({ status, body: { error: { message } } });
  return serve(({ url, headers }, { model, input, dimensions = 3 }) => {
    if (!/^\/v1\/embeddings(\?|$)/.test(url ?? '')) return refusal(404, `Invalid URL (POST ${url})`);
    if (headers.authorization !== `Bearer ${apiKey}`) return refusal(401, `Incorrect key: ${headers.authorization}`);
    if (!model || typeof input !== 'string' || input === '') return refusal(400, 'model and input are required');
    const embedding = vectorOf(input, Number(dimensions));
    return { body: { data: [{ index: 0, embedding }], usage: { prompt_tokens: tokensIn(input) } } };
  });
}

export function bedrockError(status: number, type: string, message: string): Reply {
  return { status, headers: { 'x-amzn-errortype': type }, body: { message } };
}

export function startBedrock(): Promise<StandIn> {
  const invalid = (message: string): Reply => bedrockError(400, 'ValidationException', message);
  return serve(({ url, headers }, { inputText, dimensions = 1024, normalize, embeddingTypes, ...others }) => {
    if (!headers.authorization?.includes('/bedrock/aws4_request')) {
      return bedrockError(403, 'InvalidSignatureException', 'Credential should be scoped to the service bedrock');
    }
    if (url !== '/model/amazon.titan-embed-text-v2%3A0/invoke') return invalid('The model identifier is invalid.');
    const isWellFormed = typeof inputText === 'string' && Object.keys(others).length === 0;
    if (!isWellFormed || ![256, 512, 1024].includes(dimensions as number)) return invalid('Malformed input request');
    if (inputText.length < 1 || inputText.length > 50_000) return invalid('inputText takes 1 to 50000 characters');
    if (tokensIn(inputText) > 8192) return invalid('Too many input tokens. Max input tokens: 8192');
    const embedding = vectorOf(inputText, dimensions as number);
    return { body: { embedding, embeddingsByType: { float: embedding }, inputTextTokenCount: tokensIn(inputText) } };
  });
}
