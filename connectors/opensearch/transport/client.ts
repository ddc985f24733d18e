// The parts of the OpenSearch client that send requests. Its main entry also loads 500 files of API, for a tenth of a
// second. The parts are CommonJS modules that declare a default export which they lack, so they are required.
import { createRequire } from 'node:module';
import type * as Client from '@opensearch-project/opensearch';
import { parseExactly } from '../../../catalog/values/exact-json.js';
import { jsonText } from '../../../catalog/values/json.js';
import type { Stored } from '../../../catalog/values/stored.js';

const require = createRequire(import.meta.url);

export const ClientConnection: typeof Client.Connection = require('@opensearch-project/opensearch/lib/Connection.js');
export const ConnectionPool: typeof Client.ConnectionPool = require('@opensearch-project/opensearch/lib/pool/ConnectionPool.js');
const Serializer: typeof Client.Serializer = require('@opensearch-project/opensearch/lib/Serializer.js');
export const Transport: typeof Client.Transport = require('@opensearch-project/opensearch/lib/Transport.js');

/** Keeps every digit of a number, and its spelling, in both directions. */
class ExactSerializer extends Serializer {
  override serialize(value: Stored): string {
    return jsonText(value, String);
  }

  override deserialize(text: string): unknown {
    return parseExactly(text);
  }
}

export const serializer = new ExactSerializer();
