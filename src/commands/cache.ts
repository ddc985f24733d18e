import type { Embedder } from '../../catalog/services.js';
import { decimal } from '../../connectors/config/shapes.js';
import { createEmbedder } from '../../connectors/embeddings/index.js';
import {
  describeCalibration,
  dimensionsOf,
  measurePairs,
  proposeThreshold,
} from '../../federation/cache/calibration.js';
import type { Config } from '../config/config.js';
import { loadConfig, readText } from '../config/load.js';
import { ProgressLine } from '../output/progress.js';
import { createCacheStore } from '../start-federation.js';
import { UserError } from '../user-error.js';
import { parsePairs } from './cache-pairs.js';
import { checked } from './options.js';

export async function create(name: string | undefined, options: { readonly config?: string }): Promise<void> {
  const config = await loadConfig(options.config, process.env);
  const chosen = config.caches.filter((cache) => name === undefined || cache.name === name);
  if (config.caches.length === 0) throw new UserError('no cache is listed under "caches" in the configuration');
  if (chosen.length === 0)
    throw new UserError(`expected one of the caches ${config.caches.map((cache) => cache.name).join(', ')}`);

  const progress = new ProgressLine(process.stderr);
  await withEmbedder(config, async (embedder) => {
    const dimensions = await progress.during(() => 'asking the model', dimensionsOf(embedder));
    for (const settings of chosen) {
      const store = await createCacheStore(settings);
      const creation = store.createTable(dimensions, new AbortController().signal).finally(() => store.close());
      const isNew = await progress.during(() => `waiting for the table ${settings.table}`, creation);
      const state = isNew ? 'has been created' : 'is already there';
      process.stdout.write(
        `${settings.name}: the table ${settings.table} ${state}, for vectors of ${dimensions} dimensions.\n`,
      );
    }
  });
}

export async function calibrate(
  file: string,
  options: { readonly config?: string; readonly maxFalseHits: string },
): Promise<void> {
  const percent = decimal('expected a percentage from 0 to below 100', (value) => value >= 0 && value < 100);
  const allowed = checked('--max-false-hits', percent, options.maxFalseHits.replace(/%$/, '')) / 100;
  const pairs = parsePairs(await readText(file), file);

  await withEmbedder(await loadConfig(options.config, process.env), async (embedder) => {
    let done = 0;
    const distances = await new ProgressLine(process.stderr).during(
      () => `${done} of ${pairs.length} pairs embedded`,
      measurePairs(embedder, pairs, () => done++),
    );
    const threshold = proposeThreshold(distances, allowed);
    process.stdout.write(describeCalibration(embedder.model, distances, threshold));
    if (threshold !== undefined) return;
    throw new UserError('no threshold gives a hit within --max-false-hits. Check the labels, or try another model.');
  });
}

async function withEmbedder({ embedding }: Config, work: (embedder: Embedder) => Promise<void>): Promise<void> {
  if (!embedding) throw new UserError('the configuration has no "embedding" section to name a model');
  const embedder = createEmbedder(embedding);
  await work(embedder).finally(() => embedder.close());
}
