import { z } from 'zod';
import { awsShape, checkRole } from '../../connectors/config/aws.js';
import {
  decimal,
  endpoint,
  identifier,
  integer,
  mayBeEmpty,
  named,
  retrySeconds,
  section,
  text,
} from '../../connectors/config/shapes.js';

const titanDimensions = [256, 512, 1024];
const expectedTitanDimensions = 'expected 256, 512 or 1024';
const price = decimal('expected a price in dollars, such as 0.02', (value) => value >= 0 && value < Infinity);
const aboutPrice = 'For the cost that pgspan.caches shows.';

const bedrock = section({
  provider: z.literal('bedrock'),
  ...awsShape,
  endpoint: endpoint.optional(),
  dimensions: decimal(expectedTitanDimensions, (value) => titanDimensions.includes(value)).default(1024),
  dollars_per_million_tokens: price.default(0.02).describe(aboutPrice),
  retry_seconds: retrySeconds,
}).superRefine(checkRole);

const openai = section({
  provider: z.literal('openai'),
  url: endpoint.describe('What comes before /embeddings, such as https://api.openai.com/v1.'),
  model: text,
  // fetch would refuse any other header with an error that quotes it.
  api_key: text
    .trim()
    .regex(/^[!-~]+$/, 'expected printable ASCII without spaces')
    .optional(),
  dimensions: integer(1, 16_000).optional().describe('For a model that can shorten its vectors.'),
  dollars_per_million_tokens: price.optional().describe(aboutPrice),
  retry_seconds: retrySeconds,
});

const local = section({
  provider: z.literal('local'),
  model: text.describe('A name on the Hugging Face hub, or a folder that starts with ./, ../ or /.'),
  pooling: z.enum(['mean', 'cls'], 'expected mean or cls').default('mean').describe("As the model's card says."),
  dtype: z.enum(['fp32', 'q8'], 'expected fp32 or q8').default('fp32').describe('q8 takes the quantized weights.'),
});

const expectedThreshold = 'expected a cosine distance from 0 to below 1; "pgspan cache calibrate" proposes one';

const cache = section({
  threshold: decimal(expectedThreshold, (value) => value >= 0 && value < 1).describe('The greatest distance of a hit.'),
  table: text.optional().describe("Its DynamoDB table. Defaults to the cache's name."),
  schema: text.optional().describe('The DynamoDB schema whose connection it uses, if there are several.'),
  ttl_seconds: integer(1, 315_360_000).default(86_400).describe('How long an entry lives after its last use.'),
});

export const cacheShape = {
  embedding: z
    .discriminatedUnion('provider', [bedrock, openai, local], 'expected "provider:" with bedrock, openai or local')
    .optional()
    .describe('The model behind pgspan.embed() and the caches.'),
  caches: named(mayBeEmpty(cache), identifier).optional().describe('Semantic caches, by name.'),
};

export type EmbeddingFormat = NonNullable<z.output<typeof cacheShape.embedding>>;
export type CacheFormat = z.output<typeof cache>;

export function checkCaches(
  { embedding, caches }: z.output<z.ZodObject<typeof cacheShape>>,
  context: z.RefinementCtx,
): void {
  const complain = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
  if (caches?.size && !embedding) complain(['caches'], 'a cache needs a model; add an "embedding" section');
  const tables = new Set<string>();
  for (const [name, { table = name }] of caches ?? []) {
    const path = ['caches', name, 'table'];
    if (!/^[\w.-]{3,255}$/.test(table)) complain(path, 'expected a name of 3 to 255 letters, digits, _, - or .');
    if (tables.has(table)) complain(path, 'each cache needs a table of its own');
    tables.add(table);
  }
}
