import { chownSync, cpSync, existsSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { freePort } from '../loopback.js';
import { ServerProcess } from '../server-process.js';
import { chosenDistribution, type Distribution, installFromCondaForge, isRoot } from './opensearch-install.js';

const nobody = { uid: 65534, gid: 65534 };

/** A test's node lives for seconds, so a quick start matters more than optimised code. */
const smallJvm = ['-Xms384m', '-Xmx384m', '-XX:TieredStopAtLevel=1'];

export interface ClusterOptions {
  readonly nodes?: number;
  /** Settings of opensearch.yml, for all nodes or by a node's number, which counts from 0. */
  readonly settings?: Settings | ((node: number) => Settings);
  /** Further files of the configuration folder, by relative path. */
  readonly files?: Readonly<Record<string, string>>;
  readonly jvmOptions?: readonly string[];
  readonly distribution?: Distribution;
  /** For nodes that need TLS or a login. */
  readonly isReady?: (port: number) => Promise<boolean>;
}

type Settings = Readonly<Record<string, unknown>>;

export interface OpenSearchNode {
  /** `node-0`, `node-1` and so on. */
  readonly name: string;
  readonly port: number;
  readonly url: string;
  /** `kill -9`. Its data is deleted. */
  kill(): Promise<void>;
}

export interface OpenSearchCluster {
  /** The first node's. */
  readonly url: string;
  readonly nodes: readonly OpenSearchNode[];
  close(): Promise<void>;
}

/**
 * Starts a new, empty cluster from conda-forge, which ends with this process. Only the first node can be the cluster
 * manager, so the cluster outlives any of the others.
 */
export async function startCluster(options: ClusterOptions = {}): Promise<OpenSearchCluster> {
  const { nodes: size = 1, settings = {}, distribution = chosenDistribution() } = options;
  const isReady = options.isReady ?? ((port) => isHealthy(`http://127.0.0.1:${port}`, size));
  const prefix = await installFromCondaForge(distribution);
  const managerPort = await freePort();
  const discovery =
    size === 1
      ? { 'discovery.type': 'single-node' }
      : { 'discovery.seed_hosts': [`127.0.0.1:${managerPort}`], 'cluster.initial_cluster_manager_nodes': ['node-0'] };

  const started: { name: string; port: number; server: ServerProcess }[] = [];
  for (let node = 0; node < size; node++) {
    const [name, port] = [`node-${node}`, await freePort()];
    const server = spawnNode(prefix, options, {
      ...discovery,
      'cluster.routing.allocation.disk.threshold_enabled': false,
      // This breaker counts garbage that the serial collector has yet to reach.
      'indices.breaker.total.use_real_memory': false,
      'node.name': name,
      ...(node > 0 && { 'node.roles': ['data', 'ingest'] }),
      'network.host': '127.0.0.1',
      'http.port': port,
      'transport.port': node === 0 ? managerPort : await freePort(),
      ...(typeof settings === 'function' ? settings(node) : settings),
    });
    started.push({ name, port, server });
  }

  async function close(): Promise<void> {
    await Promise.all(started.map(({ server }) => server.kill()));
  }
  try {
    await Promise.all(started.map(({ port, server }) => server.until(() => isReady(port))));
  } catch (error) {
    await close();
    throw error;
  }
  const nodes = started.map(({ name, port, server }) => ({
    name,
    port,
    url: `http://127.0.0.1:${port}`,
    kill: () => server.kill(),
  }));
  return { url: nodes[0]?.url ?? '', nodes, close };
}

function spawnNode(prefix: string, options: ClusterOptions, settings: Settings): ServerProcess {
  const home = join(prefix, 'libexec/opensearch');
  const scratch = mkdtempSync(join(tmpdir(), 'pgspan-opensearch-'));
  const config = join(scratch, 'config');
  cpSync(join(home, 'config'), config, { recursive: true });
  const sandbox = existsSync(join(home, 'agent')) ? ['-javaagent:agent/opensearch-agent.jar'] : [];
  const paths = { 'path.data': join(scratch, 'data'), 'path.logs': join(scratch, 'logs') };
  const files = {
    // The stock options write logs into the installation, which is shared and may be read-only.
    'jvm.options': ['-XX:+UseSerialGC', ...sandbox, ...(options.jvmOptions ?? smallJvm), ''].join('\n'),
    'opensearch.yml': Object.entries({ ...settings, ...paths })
      .map(([name, value]) => `${name}: ${JSON.stringify(value)}\n`)
      .join(''),
    ...options.files,
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(config, path)), { recursive: true });
    writeFileSync(join(config, path), text);
  }
  if (isRoot) for (const folder of [scratch, config]) chownSync(folder, nobody.uid, nobody.gid);
  return new ServerProcess([join(home, 'bin/opensearch')], ['rm', '-rf', scratch], {
    ...(isRoot && nobody),
    cwd: scratch,
    env: {
      PATH: process.env.PATH,
      OPENSEARCH_JAVA_HOME: join(prefix, 'lib/jvm'),
      OPENSEARCH_JAVA_OPTS: `-Djava.io.tmpdir=${scratch}`,
      OPENSEARCH_PATH_CONF: config,
      OPENSEARCH_TMPDIR: scratch,
    },
  });
}

export function isHealthy(url: string, nodes = 1): Promise<boolean> {
  const health = new URL(`/_cluster/health?wait_for_nodes=ge(${nodes})&timeout=1s`, url);
  return fetch(health, { signal: AbortSignal.timeout(30_000) }).then(
    (response) => response.ok,
    () => false,
  );
}
