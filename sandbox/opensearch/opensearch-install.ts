import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { run, succeeds } from '../server-process.js';

export interface Distribution {
  /** Names its folder in the cache. */
  readonly name: string;
  readonly version: string;
  /** With their SHA-256. Maven Central's k-NN plugin lacks the native libraries, so only its Lucene engine works. */
  readonly plugins: Readonly<Record<string, string>>;
}

const latest: Distribution = {
  name: 'opensearch-3.5.0-knn',
  version: '3.5.0',
  plugins: { 'opensearch-knn': '99fdf3ac9ef95974e276298b83a58532bf21ba13bd5fd96a4b59465b7e613309' },
};

const previous: Distribution = {
  name: 'opensearch-2.19.1-knn',
  version: '2.19.1',
  plugins: {
    'opensearch-knn': 'eab8c9818865bc035212eab5068cdacae164baa09d4c152f49b736d6f6b0e85c',
    'neural-search': 'b17ca1d774692902c58cbae102bf463970740c31d81446866e8eabd336e285aa',
  },
};

export const withSecurityPlugin: Distribution = {
  name: 'opensearch-2.19.1-security',
  version: previous.version,
  plugins: {
    ...previous.plugins,
    'opensearch-security': '94a04f12ac6033902209fac1e4e512618d45beee604bbf0e42c3ed79c55220cf',
  },
};

export const chosenVersion = process.env.PGSPAN_TEST_OPENSEARCH_VERSION ?? latest.version;

export function chosenDistribution(): Distribution {
  const chosen = [latest, previous].find(({ version }) => version === chosenVersion);
  if (!chosen) throw new Error(`PGSPAN_TEST_OPENSEARCH_VERSION must be ${latest.version} or ${previous.version}.`);
  return chosen;
}

/** OpenSearch refuses to run as root, so root runs it as nobody. */
export const isRoot = process.getuid?.() === 0;

export class OpenSearchUnavailable extends Error {
  constructor() {
    super(
      'OpenSearch cannot be started: no Docker engine runs and micromamba is not on the PATH. Install Docker ' +
        '(https://docs.docker.com/get-docker/) or micromamba (https://mamba.readthedocs.io), or set ' +
        'PGSPAN_TEST_OPENSEARCH_URL to a disposable OpenSearch on this machine. `npm run test:clusters` needs micromamba.',
    );
  }
}

/** Installs once, and returns the conda prefix. */
export async function installFromCondaForge({ name, version, plugins }: Distribution): Promise<string> {
  // Root's home is closed to the user that will run the server.
  const cache = isRoot ? '/var/cache' : (process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'));
  const prefix = join(cache, 'pgspan', name);
  const finished = join(prefix, 'finished');
  if (existsSync(finished)) return prefix;
  if (!succeeds('micromamba', '--version')) throw new OpenSearchUnavailable();

  console.error(`Installing OpenSearch ${version} from conda-forge and Maven Central. This happens once.`);
  rmSync(prefix, { recursive: true, force: true });
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  const umask = process.umask(0o022);
  // Version 2 needs Java's security manager, which later JDKs lack.
  const packages = [`opensearch=${version}`, ...(version.startsWith('2.') ? ['openjdk<24'] : [])];
  run('micromamba', 'create', '--yes', '--quiet', '--prefix', prefix, ...channel, ...packages);
  mkdirSync(join(prefix, 'libexec/opensearch/plugins'), { recursive: true });
  for (const [plugin, sha256] of Object.entries(plugins)) await installPlugin(prefix, plugin, version, sha256);
  // The security plugin's demo users and roles would grant more than a test asks for.
  rmSync(join(prefix, 'libexec/opensearch/config/opensearch-security'), { recursive: true, force: true });
  writeFileSync(finished, '');
  process.umask(umask);
  return prefix;
}

async function installPlugin(prefix: string, name: string, version: string, sha256: string): Promise<void> {
  const file = `${name}-${version}.0.zip`;
  const url = `https://repo.maven.apache.org/maven2/org/opensearch/plugin/${name}/${version}.0/${file}`;
  const response = await fetch(url);
  const zip = Buffer.from(await response.arrayBuffer());
  if (createHash('sha256').update(zip).digest('hex') !== sha256) {
    throw new Error(`${url} is not the expected file (HTTP status ${response.status}).`);
  }
  writeFileSync(join(prefix, file), zip);
  const java = `OPENSEARCH_JAVA_HOME=${join(prefix, 'lib/jvm')}`;
  const installer = join(prefix, 'libexec/opensearch/bin/opensearch-plugin');
  run('env', java, installer, 'install', '--batch', '--silent', pathToFileURL(join(prefix, file)).href);
}
