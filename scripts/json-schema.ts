import { z } from 'zod';
import { fileFormat } from '../src/config/format.js';

/** What editors check pgspan.yaml against. */
export function jsonSchema(schema: z.core.$ZodType = fileFormat): object {
  return z.toJSONSchema(schema, {
    io: 'input',
    target: 'draft-7',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema: json }): void {
      const definition = zodSchema._zod.def;
      if (definition.type === 'map') {
        const additionalProperties = { ...jsonSchema(definition.valueType), $schema: undefined };
        Object.assign(json, { type: 'object', additionalProperties });
      }
      // A URL may be a variable.
      if (json.format === 'uri') delete json.format;
      // A key may have nothing after it.
      if (json.type === 'object' && !json.required) Object.assign(json, { type: ['object', 'null'] });
    },
  });
}
