// The real embedding model, which comes from the Hugging Face hub.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { ownContext } from '../../../catalog/read.js';
import { createEmbedder } from '../../../connectors/embeddings/index.js';
import { builtCli } from '../../../sandbox/pgspan.js';
import { loadConfig } from '../../../src/config/load.js';
import { cacheFolder, installTimeoutMs, run } from '../programs.js';

const example = fileURLToPath(new URL('../../../examples/semantic-cache', import.meta.url));
const configFile = join(example, 'pgspan.yaml');
const { embedding, caches } = await loadConfig(configFile, {});

function embedderWith(settings = {}) {
  const embedder = createEmbedder({ ...embedding, ...settings });
  onTestFinished(() => embedder.close());
  return (text, signal = new AbortController().signal) => embedder.embed(text, ownContext(signal));
}

let calibration: string;

beforeAll(async () => {
  process.env.XDG_CACHE_HOME = cacheFolder;
  const options = { cwd: example, timeoutMs: installTimeoutMs };
  await run('npm', ['install', '--no-save', '--ignore-scripts', '--no-audit', '--no-fund'], options);
  calibration = await run(process.execPath, [builtCli, 'cache', 'calibrate', 'pairs.csv'], options);
});

test("the example's threshold is the one that its pairs give", () => {
  expect(calibration).toContain(`threshold: ${caches[0].threshold}\n`);
});

test('the example misses, hits on a paraphrase, and misses again once the passage has changed', async () => {
  const output = await run(process.execPath, ['--import', 'tsx', 'main.ts', '--quote'], {
    cwd: example,
    timeoutMs: 280_000,
  });
  expect(output.match(/^ {2}(miss|hit).*/gm)).toEqual([
    expect.stringMatching(/miss: .* 30 days/),
    expect.stringMatching(/hit at 0\.0\d+: .* 30 days/),
    expect.stringMatching(/miss: Express/),
    expect.stringMatching(/miss: .* 60 days/),
  ]);
  expect(output).toMatch(/of 5 misses.*of 200 hits/s);
}, 300_000);

test('a folder gives the same vectors as the name, also after a caller has left', async () => {
  const [byName, byFolder] = [
    embedderWith(),
    embedderWith({ model: join(cacheFolder, 'pgspan/models', embedding.model) }),
  ];
  await expect(byFolder('left', AbortSignal.timeout(50))).rejects.toMatchObject({ name: 'TimeoutError' });
  const [one, other] = await Promise.all([byName('boots'), byFolder('boots')]);
  expect(one.vector).toHaveLength(384);
  expect(other).toEqual(one);
});

test('a text that the model would cut short, and a folder without a model, are errors', async () => {
  await expect(embedderWith()('word '.repeat(511))).rejects.toThrow('has 513 tokens');
  await expect(embedderWith({ model: './absent' })('a')).rejects.toThrow('cannot run the embedding model ./absent');
});
