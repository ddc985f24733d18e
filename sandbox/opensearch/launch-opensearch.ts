import { freePort, isLoopback } from '../loopback.js';
import { run, ServerProcess, succeeds } from '../server-process.js';
import { chosenVersion } from './opensearch-install.js';
import { isHealthy, startCluster } from './opensearch-nodes.js';

export { OpenSearchUnavailable } from './opensearch-install.js';

const heap = ['-Xms1g', '-Xmx1g'];

export interface RunningOpenSearch {
  readonly url: string;
  stop(): Promise<void>;
}

/** The OpenSearch at PGSPAN_TEST_OPENSEARCH_URL, or else a new, empty one that ends with this process. */
export async function launchOpenSearch(): Promise<RunningOpenSearch> {
  const given = process.env.PGSPAN_TEST_OPENSEARCH_URL;
  if (given) return reuse(given);
  if (succeeds('docker', 'info')) return inDocker();
  const { url, close } = await startCluster({ jvmOptions: heap });
  return { url, stop: close };
}

async function reuse(url: string): Promise<RunningOpenSearch> {
  if (!isLoopback(url)) {
    throw new Error(
      'PGSPAN_TEST_OPENSEARCH_URL must be a loopback address, since indexes are created and deleted there.',
    );
  }
  if (!(await isHealthy(url))) throw new Error('No OpenSearch answers at PGSPAN_TEST_OPENSEARCH_URL.');
  return { url: url.replace(/\/$/, ''), stop: async () => {} };
}

async function inDocker(): Promise<RunningOpenSearch> {
  const image = `opensearchproject/opensearch:${chosenVersion}`;
  if (!succeeds('docker', 'image', 'inspect', image)) run('docker', 'pull', image);
  const port = await freePort();
  const name = `pgspan-opensearch-${port}`;
  const variables = [
    'discovery.type=single-node',
    'cluster.routing.allocation.disk.threshold_enabled=false',
    `OPENSEARCH_JAVA_OPTS=${heap.join(' ')}`,
    'DISABLE_SECURITY_PLUGIN=true',
    'DISABLE_INSTALL_DEMO_CONFIG=true',
  ].flatMap((variable) => ['--env', variable]);
  const server = new ServerProcess(
    ['docker', 'run', '--rm', '--name', name, '--publish', `127.0.0.1:${port}:9200`, ...variables, image],
    ['docker', 'rm', '--force', name],
  );
  const url = `http://127.0.0.1:${port}`;
  await server.until(() => isHealthy(url));
  return { url, stop: () => server.kill() };
}
