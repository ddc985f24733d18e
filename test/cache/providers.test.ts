import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { ownContext } from '../../catalog/read.js';
import { createEmbedder } from '../../connectors/embeddings/index.js';
import { region } from '../../sandbox/environment.js';
import { freePort } from '../../sandbox/loopback.js';
import { parseConfig } from '../../src/config/load.js';
import { until } from '../server/rig.js';
import { apiKey, bedrockError, startBedrock, startOpenAi } from './stand-ins.js';

const services = { openai: await startOpenAi(), bedrock: await startBedrock() };
const defaults = {
  openai: { provider: 'openai', url: `${services.openai.url}/v1`, model: 'm', api_key: apiKey },
  bedrock: { provider: 'bedrock', endpoint: services.bedrock.url, dimensions: 256 },
};

beforeEach(() => {
  for (const { requests, faults } of Object.values(services)) requests.length = faults.length = 0;
});
afterAll(() => {
  for (const service of Object.values(services)) service.close();
});

function embed(embedding, text = 'two words@90', signal = new AbortController().signal, file = undefined) {
  const config = parseConfig(stringify({ version: 1, embedding }), { AWS_REGION: region }, { file });
  const embedder = createEmbedder(config.embedding);
  onTestFinished(() => embedder.close());
  return embedder.embed(text, ownContext(signal));
}

describe.each(['openai', 'bedrock'])('%s', (name) => {
  const { requests, faults } = services[name];
  const settings = defaults[name];

  test('embeds through throttling, a failure and a cut connection', async () => {
    faults.push(bedrockError(429, 'ThrottlingException', 'slow down'), { status: 503, body: 'busy' }, {});
    const { vector, tokens } = await embed({ ...settings, dimensions: 512 });
    expect([vector.length, vector[1], tokens, requests.length]).toEqual([512, 1, 2, 4]);
  });

  test.each([
    [{ status: 429, body: {} }, '53000'],
    [{ status: 400, body: {} }, '22023'],
    [{ status: 404, body: '<html>' }, '58000'],
    [{ status: 307, headers: { location: '/elsewhere' }, body: {} }, '58000'],
    [{ body: 'null' }, '58000'],
    [{}, '08006'],
  ])('the answer %j gives %s', async (fault, code) => {
    faults.push(fault);
    await expect(embed({ ...settings, retry_seconds: 0 })).rejects.toMatchObject({ code });
    expect(requests).toHaveLength(1);
  });

  test.each([
    [[], 'no direction'],
    [[0, 0], 'no direction'],
    [[1, '2'], 'not a vector'],
    [[1e39], 'not a vector'],
    [[1, 2], '2 dimensions, not 256'],
  ])('the vector %j is refused', async (embedding, problem) => {
    faults.push({ body: { embedding, data: [{ embedding }] } });
    await expect(embed({ ...settings, dimensions: 256 })).rejects.toThrow(problem);
  });

  test('an empty or huge text is never sent', async () => {
    await expect(embed(settings, ' ')).rejects.toMatchObject({ code: '22023' });
    await expect(embed(settings, 'x'.repeat(200_001))).rejects.toMatchObject({ code: '54000' });
    expect(requests).toEqual([]);
  });

  test('a cancel ends the wait', async () => {
    faults.push('hang');
    const cancel = new AbortController();
    const embedding = embed(settings, 'a', cancel.signal);
    await until(() => requests.length > 0);
    cancel.abort(new Error('cancelled'));
    await expect(embedding).rejects.toThrow('cancelled');
  });

  test('a closed port is reported', async () => {
    const address = { [name === 'openai' ? 'url' : 'endpoint']: `http://127.0.0.1:${await freePort()}` };
    await expect(embed({ ...settings, ...address })).rejects.toThrow(/cannot reach .*ECONNREFUSED/);
  });
});

test.each([
  ['x'.repeat(50_001), '50000 characters'],
  ['x '.repeat(8200), '8192'],
])("Titan's limits are named (%#)", async (text, limit) => {
  await expect(embed(defaults.bedrock, text)).rejects.toMatchObject({
    code: '22023',
    fields: { detail: expect.stringContaining(limit) },
  });
});

test('Bedrock is asked again with fresh credentials, once, and a denial names the action', async () => {
  const expired = bedrockError(403, 'ExpiredTokenException', 'token hunter2');
  services.bedrock.faults.push(expired, expired, bedrockError(403, 'AccessDeniedException', 'no'));
  const error = await embed(defaults.bedrock).catch((error) => error);
  expect([error.code, services.bedrock.requests.length]).toEqual(['28000', 2]);
  expect(inspect(error)).not.toContain('hunter2');
  await expect(embed(defaults.bedrock)).rejects.toThrow('denied bedrock:InvokeModel');
});

test('Bedrock is asked again by its own clock, if ours is wrong', async () => {
  const { status, headers, body } = bedrockError(403, 'InvalidSignatureException', 'Signature expired');
  services.bedrock.faults.push({ status, body, headers: { ...headers, date: new Date('2099-01-01').toUTCString() } });
  expect((await embed(defaults.bedrock)).tokens).toBe(2);
});

test('no error holds the API key', async () => {
  const { url, faults } = services.openai;
  faults.push({ status: 400, body: { error: { message: 'bad request with key hunter2' } } });
  const attempts = [
    { api_key: 'hunter2' },
    { api_key: 'hunter2' },
    { url: `${url}/v2?key=hunter2` },
    { api_key: 'hunter2\nx' },
  ];
  const errors = [];
  for (const attempt of attempts)
    await (async () => embed({ ...defaults.openai, ...attempt }))().catch((error) => errors.push(error));
  expect(errors.map(({ code }) => code)).toEqual(['22023', '28000', '58000', undefined]);
  expect(inspect(errors, { depth: 5 })).not.toContain('hunter2');
});

test.each(['/v1/', '/v1/embeddings'])('the URL may end in %s', async (path) => {
  await embed({ ...defaults.openai, url: `${services.openai.url}${path}?api-version=2024-10-21` });
  expect(services.openai.requests).toEqual([
    {
      path: '/v1/embeddings?api-version=2024-10-21',
      input: { model: 'm', input: 'two words@90', encoding_format: 'float' },
    },
  ]);
});

test('a local model without its runtime says what to install', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-model-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  await expect(
    embed({ provider: 'local', model: './m' }, 'a', undefined, join(folder, 'pgspan.yaml')),
  ).rejects.toMatchObject({
    code: 'F0000',
    fields: { hint: expect.stringContaining('npm install') },
  });
});
