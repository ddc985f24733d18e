import { join } from 'node:path';
import pLimit from 'p-limit';
import { dynamoClient } from '../../../../sandbox/dynamodb/dynalite.js';
import { loadDynamo } from '../../../../sandbox/dynamodb/load-dynamodb.js';
import { freePort } from '../../../../sandbox/loopback.js';
import { loadOpenSearch } from '../../../../sandbox/opensearch/load-opensearch.js';
import { uniquePrefix } from '../../../../sandbox/pgspan.js';
import { type RelayOptions, startRelay } from '../../../../sandbox/relay.js';
import { openSearchUrl } from '../../../support/opensearch.js';
import { testBank } from '../../../writes/bank.js';
import { startServer } from '../../servers/server.js';
import { virtualEnvironment } from '../pytest.js';

/** moto does not isolate concurrent requests, and ignores ClientRequestToken. */
function isolatedAndIdempotent(): RelayOptions['intercept'] {
  const alone = pLimit(1);
  const applied = new Set<string>();
  return ({ body }, forward) =>
    alone(async () => {
      const { ClientRequestToken: token } = JSON.parse(body);
      if (applied.has(token)) return { body: {} };
      const answer = await forward();
      if (token && answer.status === 200) applied.add(token);
      return answer;
    });
}

testBank(async (fixture, cleanup) => {
  const server = join(await virtualEnvironment('moto', 'moto/requirements.txt'), 'moto_server');
  const port = String(await freePort());
  await startServer([server, '--host', '127.0.0.1', '--port', port], 'Running on', cleanup, {}, {});
  const relay = cleanup.use(await startRelay(`http://127.0.0.1:${port}`, { intercept: isolatedAndIdempotent() }));
  const loader = dynamoClient(relay.url);
  await loadDynamo(loader, fixture.dynamodb).finally(() => loader.destroy());
  const prefix = uniquePrefix('pgspan');
  cleanup.defer(await loadOpenSearch(openSearchUrl(), prefix, fixture.opensearch));
  return { dynamodb: relay.url, opensearch: openSearchUrl(), prefix };
});
