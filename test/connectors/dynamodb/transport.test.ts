import { expect, onTestFinished, test, vi } from 'vitest';
import { ownContext } from '../../../catalog/read.js';
import { agentFor } from '../../../connectors/agent.js';
import { type AwsAccount, Transport } from '../../../connectors/dynamodb/client/transport.js';
import { createEmbedder } from '../../../connectors/embeddings/index.js';
import { credentials, region } from '../../../sandbox/dynamodb/dynalite.js';
import { apiKey, startBedrock, startOpenAi } from '../../cache/stand-ins.js';
import { proxyEnvironment, startProxy } from '../../support/proxy.js';
import { is, read, request, Store, signal, text, times } from './harness.js';
import { refusal, startSts } from './stand-ins.js';

const store = new Store();

function setEnvironment(variables: Record<string, string>) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

test("addresses follow AWS's settings", async () => {
  const hostOf = async (account: AwsAccount, isSearch = false) => {
    const { api } = new Transport({ region: 'eu-west-1', credentials, ...account }, 1);
    api.config.requestHandler = { handle: ({ hostname, path }) => Promise.reject(new Error(hostname + path)) };
    const sent = isSearch
      ? api.searchVectors({ TableName: 'orders', IndexName: 'any', SearchVector: [], TopK: 1 })
      : api.getItem({ TableName: 'orders', Key: {} });
    return (await sent.catch((error) => error)).message;
  };
  expect(await hostOf({})).toBe('dynamodb.eu-west-1.amazonaws.com/');
  expect(await hostOf({}, true)).toBe('search-dynamodb.eu-west-1.amazonaws.com/');
  const owned = { ...credentials, accountId: '123456789012' };
  expect(await hostOf({ credentials: owned })).toBe('123456789012.ddb.eu-west-1.amazonaws.com/');
  setEnvironment({ AWS_ENDPOINT_URL: `${store.relay.url}/prefix` });
  expect(await hostOf({}, true)).toBe('127.0.0.1/prefix/');
});

test("the SDK's own retries are off, whatever the environment says", async () => {
  setEnvironment({ AWS_MAX_ATTEMPTS: '5', AWS_RETRY_MODE: 'adaptive' });
  store.relay.reset();
  store.relay.intercept = () => refusal('InternalServerError', 'oops', 500);
  await expect(store.connect({}, { retrySeconds: 0 }).discover(signal)).rejects.toMatchObject({ code: '58000' });
  expect(store.relay.log).toHaveLength(1);
});

test('a clock that is wrong is corrected by the first refusal', async () => {
  await store.create('items', { key: ['id:S'] }, [{ id: 'a' }]);
  const source = await store.open('items');
  const date = new Date('2099-01-01T12:00:00Z').toUTCString();
  store.relay.intercept = async ({ headers }, forward) =>
    String(headers['x-amz-date']).startsWith('20990101')
      ? { ...(await forward()), headers: { date } }
      : { ...refusal('InvalidSignatureException'), headers: { date } };
  for (const _ of [1, 2]) expect((await read(source, request(['id'], [is(text('id'), 'a')]))).lines).toEqual(['a']);
  expect(store.relay.log.map(({ status }) => status)).toEqual([400, 200, 200]);
});

test('a clock that is wrong fails none of several requests that are under way together', async () => {
  await store.create('others', { key: ['id:S'] }, [{ id: 'a' }]);
  const source = await store.open('others');
  const headers = { date: new Date('2099-01-01T12:00:00Z').toUTCString() };
  store.relay.intercept = async (sent, forward) => ({
    ...(String(sent.headers['x-amz-date']).startsWith('2099') ? await forward() : refusal('InvalidSignatureException')),
    headers,
  });
  const reads = await Promise.all(times(8, () => read(source, request(['id']))));
  expect(reads.flatMap(({ lines }) => lines)).toEqual(times(8, () => 'a'));
});

test("an error's name may come in a header alone", async () => {
  await store.create('named', { key: ['id:S'] }, []);
  const source = await store.open('named');
  const headers = { 'x-amzn-errortype': 'AccessDeniedException:http://internal.amazon.com/coral/' };
  store.relay.intercept = () => ({ status: 400, headers, body: { Message: 'no' } });
  await expect(read(source, request(['id']))).rejects.toMatchObject({ code: '42501' });
});

test.each([['{"message":"private"}'], ['private'], ['null']])(
  'the refusal %s of some gateway is not quoted',
  async (body) => {
    store.relay.intercept = () => ({ status: 404, body });
    await expect(store.connect().discover(signal)).rejects.toThrow(/failed ListTables: status 404$/);
  },
);

async function behindProxy() {
  const proxy = await startProxy();
  onTestFinished(() => proxy.close());
  setEnvironment(proxyEnvironment(proxy.url.replace('//', '//ann:hunter2@')));
  return proxy;
}

const named = (url: string, host: string) => url.replace('127.0.0.1', `${host}.invalid`);

test('DynamoDB, STS and Bedrock are reached through the proxy, each over one tunnel', async () => {
  const [proxy, sts, bedrock] = [await behindProxy(), await startSts('word'), await startBedrock()];
  onTestFinished(() => void [sts.close(), bedrock.close()]);
  setEnvironment({ AWS_ENDPOINT_URL_STS: named(sts.url, 'sts') });
  const role = { credentials: undefined, roleArn: 'arn:aws:iam::123456789012:role/reader', externalId: 'word' };
  const connector = store.connect({ exclude: ['*'] }, { endpoint: named(store.relay.url, 'dynamodb'), ...role });
  for (const _ of [1, 2]) await connector.discover(signal);
  const endpoint = named(bedrock.url, 'bedrock');
  const embedder = createEmbedder({ provider: 'bedrock', region, endpoint, dimensions: 256 });
  onTestFinished(() => embedder.close());
  expect((await embedder.embed('two words', ownContext(signal))).vector).toHaveLength(256);
  expect(proxy.log.map(({ target, authorization }) => [target.split('.')[0], authorization])).toEqual(
    ['sts', 'dynamodb', 'bedrock'].map((host) => [host, `Basic ${btoa('ann:hunter2')}`]),
  );
});

test('an OpenAI-compatible endpoint is reached through the proxy', async () => {
  const [proxy, openai] = [await behindProxy(), await startOpenAi()];
  const embedder = createEmbedder({ provider: 'openai', url: `${named(openai.url, 'openai')}/v1`, model: 'm', apiKey });
  onTestFinished(() => embedder.close().then(() => void openai.close()));
  for (const text of ['one', 'two']) await embedder.embed(text, ownContext(signal));
  expect([openai.requests.length, proxy.log.map(({ target }) => target.split('.')[0])]).toEqual([2, ['openai']]);
});

test("a proxy's refusal is named as such, without its password", async () => {
  const proxy = await behindProxy();
  proxy.refusal = 407;
  const connector = store.connect({}, { endpoint: named(store.relay.url, 'dynamodb') });
  const error = await connector.discover(signal).catch((cause) => cause);
  expect(error.code).toBe('08006');
  expect(error.message).toMatch(/the proxy at 127.0.0.1:\d+ refused the tunnel with status 407$/);
  expect(proxy.log).toHaveLength(1);
});

test.each([
  ['https://a.invalid', 'http://proxy.invalid', '', true],
  ['https://a.b.invalid', 'http://proxy.invalid', 'x,.b.invalid', false],
  ['https://localhost:9200', 'http://proxy.invalid', '', false],
  ['https://localhost:9200', 'http://127.0.0.1:3128', '', true],
  ['http://127.0.0.1:8000', 'http://127.0.0.1:3128', '', false],
  ['http://[::1]:8000', 'socks5://proxy.invalid', '', false],
])('%s with the proxy %s and NO_PROXY=%s is tunnelled: %s', (address, proxy, noProxy, isTunnelled) => {
  setEnvironment(proxyEnvironment(proxy, noProxy));
  expect('proxy' in agentFor(new URL(address))).toBe(isTunnelled);
});

test('a proxy of another kind is refused', () => {
  setEnvironment(proxyEnvironment('socks5://ann:hunter2@proxy.invalid'));
  expect(() => agentFor(new URL('https://a.invalid'))).toThrow(/^the proxy for a.invalid is not an http/);
});
