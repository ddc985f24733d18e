import { SqlError, SqlState } from '../../catalog/errors.js';
import type { CalledFunction } from '../../catalog/functions.js';

/** Immutable, so that the planner knows the vector of `ORDER BY embedding <=> pgspan.embed('…')`. */
export const embed: CalledFunction = {
  name: 'embed',
  comment: 'The vector of a text, by the configured embedding model.',
  parameters: [{ name: 'input', type: 'text' }],
  returns: 'vector',
  volatility: 'immutable',
  async call({ input }, { role, services: { embedder } }, context) {
    if (!role.mayEmbed) {
      throw new SqlError(SqlState.insufficientPrivilege, 'permission denied for function embed', {
        hint: `Remove "embed: false" from the role ${role.name}.`,
      });
    }
    if (!embedder) {
      throw new SqlError(SqlState.configFileError, 'no embedding model is configured', {
        hint: 'Add an "embedding" section to pgspan.yaml, with the provider bedrock, openai or local.',
      });
    }
    return [[input == null ? null : JSON.stringify((await embedder.embed(input, context)).vector)]];
  },
};
