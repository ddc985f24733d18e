import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Embedder, Embedding } from '../../catalog/services.js';
import type { BedrockSettings } from './bedrock.js';
import type { LocalSettings } from './local.js';
import type { OpenAiSettings } from './openai.js';
import { type Provider, type Reply, titanModel } from './provider.js';

export type EmbeddingSettings = BedrockSettings | OpenAiSettings | LocalSettings;

/** Well past the 8,192 tokens that the usual models take. */
const mostCharacters = 200_000;

/** The provider's code is imported by the first call, so that configuring one slows no start. */
export function createEmbedder(settings: EmbeddingSettings): Embedder {
  const model = modelName(settings);
  let provider: Promise<Provider> | undefined;
  return {
    model,
    dollarsPerMillionTokens: settings.provider === 'local' ? 0 : settings.dollarsPerMillionTokens,
    async embed(text, context): Promise<Embedding> {
      checkText(text);
      provider ??= createProvider(settings);
      const loaded = await provider;
      return context.turn(async () => {
        context.signal.throwIfAborted();
        const reply = await loaded.embed(text, context.signal);
        context.meter({ operation: 'Embed', request: { model }, records: 0, bytes: 0, readUnits: 0 });
        return checkReply(reply, model, 'dimensions' in settings ? settings.dimensions : undefined);
      });
    },
    close: async () => (await provider)?.close(),
  };
}

/** Cache entries are filed under this name, so a change to it would hide those that are stored. */
function modelName(settings: EmbeddingSettings): string {
  switch (settings.provider) {
    case 'bedrock':
      return `bedrock:${titanModel}:${settings.dimensions}`;
    case 'openai':
      return `openai:${settings.model}:${settings.dimensions ?? 'full'}`;
    case 'local':
      return `local:${settings.model}:${settings.pooling}:${settings.dtype}`;
  }
}

async function createProvider(settings: EmbeddingSettings): Promise<Provider> {
  switch (settings.provider) {
    case 'bedrock':
      return new (await import('./bedrock.js')).Bedrock(settings);
    case 'openai':
      return new (await import('./openai.js')).OpenAi(settings);
    case 'local':
      return new (await import('./local.js')).LocalModel(settings);
  }
}

function checkText(text: string): void {
  if (text.length > mostCharacters) {
    throw new SqlError(SqlState.programLimitExceeded, `cannot embed more than ${mostCharacters} characters`, {
      hint: 'Split the text into passages.',
    });
  }
  if (text.trim() === '') {
    throw new SqlError(SqlState.invalidParameterValue, 'cannot embed an empty text', {
      hint: "Leave such rows out, or turn the text into NULL with nullif(trim(text), '').",
    });
  }
}

/** pgvector and the stores' indexes keep 32 bits, which nine digits spell exactly. */
function checkReply({ vector, tokens }: Reply, model: string, dimensions: number | undefined): Embedding {
  const refuse = (problem: string): SqlError =>
    new SqlError(SqlState.systemError, `the model ${model} answered with ${problem}`, {
      hint: 'Check "embedding" in the configuration.',
    });
  const fits = (value: unknown): boolean => typeof value === 'number' && Number.isFinite(Math.fround(value));
  if (!Array.isArray(vector) || !vector.every(fits)) throw refuse('something that is not a vector');
  const rounded = vector.map((value) => Number(Math.fround(value).toPrecision(9)));
  if (rounded.every((value) => value === 0)) throw refuse('a vector that has no direction');
  if (vector.length !== (dimensions ?? vector.length)) throw refuse(`${vector.length} dimensions, not ${dimensions}`);
  return { vector: rounded, tokens: Number.isSafeInteger(tokens) ? (tokens as number) : 0 };
}
