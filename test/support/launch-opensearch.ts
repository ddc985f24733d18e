import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, isLoopback } from './loopback.js';

const version = '3.5.0';
const startTimeoutMs = 300_000;
const heap = '-Xms1g -Xmx1g';
const settings = ['discovery.type=single-node', 'cluster.routing.allocation.disk.threshold_enabled=false'];

/** OpenSearch refuses to run as root, so root runs it as nobody. */
const isRoot = process.getuid?.() === 0;
const nobody = { uid: 65534, gid: 65534 };

export interface RunningOpenSearch {
  readonly url: string;
  stop(): Promise<void>;
}

export class OpenSearchUnavailable extends Error {
  constructor() {
    super(
      'OpenSearch cannot be started: no Docker engine runs and micromamba is not on the PATH. Install Docker ' +
        '(https://docs.docker.com/get-docker/) or micromamba (https://mamba.readthedocs.io), or set ' +
        'PGSPAN_TEST_OPENSEARCH_URL to a disposable OpenSearch on this machine.',
    );
  }
}

/** The OpenSearch at PGSPAN_TEST_OPENSEARCH_URL, or else a new, empty one that ends with this process. */
export async function launchOpenSearch(): Promise<RunningOpenSearch> {
  const given = process.env.PGSPAN_TEST_OPENSEARCH_URL;
  if (given) return reuse(given);
  const port = await freePort();
  if (succeeds('docker', 'info')) return supervise(inDocker(port), port);
  return supervise(await fromCondaForge(port), port);
}

async function reuse(url: string): Promise<RunningOpenSearch> {
  if (!isLoopback(url)) {
    throw new Error(
      'PGSPAN_TEST_OPENSEARCH_URL must be a loopback address, since indexes are created and deleted there.',
    );
  }
  if (!(await isReady(url))) throw new Error('No OpenSearch answers at PGSPAN_TEST_OPENSEARCH_URL.');
  return { url: url.replace(/\/$/, ''), stop: async () => {} };
}

function inDocker(port: number): ChildProcess {
  const image = `opensearchproject/opensearch:${version}`;
  if (!succeeds('docker', 'image', 'inspect', image)) install('docker', 'pull', image);
  const name = `pgspan-opensearch-${port}`;
  const variables = [
    ...settings,
    `OPENSEARCH_JAVA_OPTS=${heap}`,
    'DISABLE_SECURITY_PLUGIN=true',
    'DISABLE_INSTALL_DEMO_CONFIG=true',
  ].flatMap((variable) => ['--env', variable]);
  return guarded(
    ['docker', 'run', '--rm', '--name', name, '--publish', `127.0.0.1:${port}:9200`, ...variables, image],
    ['docker', 'rm', '--force', name],
  );
}

async function fromCondaForge(port: number): Promise<ChildProcess> {
  const prefix = installFromCondaForge();
  const home = join(prefix, 'libexec/opensearch');
  const scratch = mkdtempSync(join(tmpdir(), 'pgspan-opensearch-'));
  const config = join(scratch, 'config');
  cpSync(join(home, 'config'), config, { recursive: true });
  // The stock options write logs into the installation, which is shared and may be read-only.
  writeFileSync(join(config, 'jvm.options'), '-XX:+UseSerialGC\n-javaagent:agent/opensearch-agent.jar\n');
  if (isRoot) for (const folder of [scratch, config]) chownSync(folder, nobody.uid, nobody.gid);
  const options = [
    ...settings,
    'network.host=127.0.0.1',
    `http.port=${port}`,
    `transport.port=${await freePort()}`,
    `path.data=${join(scratch, 'data')}`,
    `path.logs=${join(scratch, 'logs')}`,
  ].map((setting) => `-E${setting}`);
  return guarded([join(home, 'bin/opensearch'), ...options], ['rm', '-rf', scratch], {
    ...(isRoot && nobody),
    cwd: scratch,
    env: {
      PATH: process.env.PATH,
      OPENSEARCH_JAVA_HOME: join(prefix, 'lib/jvm'),
      OPENSEARCH_JAVA_OPTS: `${heap} -Djava.io.tmpdir=${scratch}`,
      OPENSEARCH_PATH_CONF: config,
      OPENSEARCH_TMPDIR: scratch,
    },
  });
}

function installFromCondaForge(): string {
  // Root's home is closed to the user that will run the server.
  const cache = isRoot ? '/var/cache' : (process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'));
  const prefix = join(cache, 'pgspan', `opensearch-${version}`);
  // The package lacks this folder, so it also marks a finished installation.
  const plugins = join(prefix, 'libexec/opensearch/plugins');
  if (existsSync(plugins)) return prefix;
  if (!succeeds('micromamba', '--version')) throw new OpenSearchUnavailable();
  rmSync(prefix, { recursive: true, force: true });
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  const umask = process.umask(0o022);
  install('micromamba', 'create', '--yes', '--quiet', '--prefix', prefix, ...channel, `opensearch=${version}`);
  mkdirSync(plugins);
  process.umask(umask);
  return prefix;
}

/**
 * Runs a command under a shell that kills it and cleans up when its standard input closes. That happens however this
 * process ends, even by SIGKILL.
 */
function guarded(command: readonly string[], cleanUp: readonly string[], options: object = {}): ChildProcess {
  const script = `
    exec 3<&0
    ${shellWords(command)} 2>&1 & server=$!
    { read -r _ <&3; kill -9 $server; } &
    wait $server
    ${shellWords(cleanUp)}`;
  return spawn('sh', ['-c', script], { ...options, detached: true, stdio: ['pipe', 'pipe', 'ignore'] });
}

function shellWords(words: readonly string[]): string {
  return words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
}

async function supervise(guard: ChildProcess, port: number): Promise<RunningOpenSearch> {
  const url = `http://127.0.0.1:${port}`;
  const exited = once(guard, 'exit');
  let lastOutput = '';
  guard.stdout?.on('data', (chunk) => {
    lastOutput = (lastOutput + chunk).slice(-4000);
  });
  async function stop(): Promise<void> {
    guard.stdin?.destroy();
    await exited;
  }
  const deadline = Date.now() + startTimeoutMs;
  while (!(await isReady(url))) {
    if (guard.exitCode !== null || Date.now() > deadline) {
      await stop();
      throw new Error(`OpenSearch did not start. Its last output:\n${lastOutput}`);
    }
    await sleep(250);
  }
  return { url, stop };
}

function isReady(url: string): Promise<boolean> {
  return fetch(new URL('/_cluster/health', url), { signal: AbortSignal.timeout(30_000) }).then(
    (response) => response.ok,
    () => false,
  );
}

function succeeds(command: string, ...args: string[]): boolean {
  return spawnSync(command, args, { stdio: 'ignore', timeout: 20_000 }).status === 0;
}

function install(command: string, ...args: string[]): void {
  console.error(`Fetching OpenSearch ${version} with ${command}. This happens once.`);
  if (spawnSync(command, args, { stdio: ['ignore', 2, 2] }).status !== 0) {
    throw new Error(`\`${command} ${args.join(' ')}\` failed.`);
  }
}
