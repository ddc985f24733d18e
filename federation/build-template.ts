import { functionsSql } from './functions/ddl.js';
import { buildTemplate } from './postgres/build-template.js';

/** Run by `npm run build`. */

await buildTemplate(functionsSql);
