import type { Finding } from '../../catalog/connector.js';
import { orError, SqlError } from '../../catalog/errors.js';
import { createEmbedder } from '../../connectors/embeddings/index.js';
import { titanModel } from '../../connectors/embeddings/provider.js';
import type { Permissions } from '../../connectors/store.js';
import { dimensionsOf } from '../../federation/cache/calibration.js';
import type { CacheConfig, Config } from '../config/config.js';
import { createCacheStore } from '../start-federation.js';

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
    ...(await Promise.all(caches.map((cache) => examineCache(cache, dimensions)))),
  ];
}

async function examineCache(settings: CacheConfig, dimensions: number | undefined): Promise<ServiceDiagnosis> {
  const store = await createCacheStore(settings);
  const { problem, uses } = await store.diagnose(new AbortController().signal, dimensions).finally(() => store.close());
  return {
    name: `cache ${settings.name}`,
    findings: [{ subject: `table ${settings.table}`, problem }],
    aws: settings.connection,
    needs: uses,
  };
}
