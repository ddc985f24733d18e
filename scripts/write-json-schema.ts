import { writeFileSync } from 'node:fs';
import { jsonSchema } from './json-schema.js';

writeFileSync(new URL('../pgspan.schema.json', import.meta.url), JSON.stringify(jsonSchema(), null, 2));
