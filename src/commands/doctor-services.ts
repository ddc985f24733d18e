import type { Finding } from '../../catalog/connector.js';
import { orError, SqlError } from '../../catalog/errors.js';
import type { Embedder } from '../../catalog/services.js';
import { createEmbedder } from '../../connectors/embeddings/index.js';
import { titanModel } from '../../connectors/embeddings/provider.js';
import type { Permissions } from '../../connectors/store.js';
import { dimensionsOf } from '../calibration/measure.js';
import type { CacheConfig, Config } from '../config/config.js';
import { createCache } from '../stores.js';

export interface ServiceDiagnosis extends Permissions {
  readonly name: string;
  readonly findings: readonly Finding[];
}

/** Embeds one word, and describes the table of each cache. */
export async function examineServices({ embedding, caches }: Config): Promise<ServiceDiagnosis[]> {
  if (!embedding) return [];
  const embedder = createEmbedder(embedding);
  const outcome = await orError(dimensionsOf(embedder).finally(() => embedder.close()));
  const [dimensions, problem] = outcome instanceof SqlError ? [undefined, outcome] : [outcome, undefined];
  const aws = embedding.provider === 'bedrock' ? embedding : undefined;
  const resource = `arn:*:bedrock:${aws?.region ?? '*'}::foundation-model/${titanModel}`;
  return [
    {
      name: 'embedding',
      findings: [{ subject: embedder.model, problem }],
      aws,
      needs: [{ action: 'bedrock:InvokeModel', resource }],
    },
    ...(await Promise.all(caches.map((cache) => examineCache(cache, embedder, dimensions)))),
  ];
}

async function examineCache(
  settings: CacheConfig,
  embedder: Embedder,
  dimensions: number | undefined,
): Promise<ServiceDiagnosis> {
  const cache = await createCache(settings, embedder);
  const { problem, uses } = await cache.diagnose(new AbortController().signal, dimensions).finally(() => cache.close());
  return {
    name: `cache ${settings.name}`,
    findings: [{ subject: `table ${settings.table}`, problem }],
    aws: settings.connection,
    needs: uses,
  };
}
