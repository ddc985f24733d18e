import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { withSecurityPlugin } from '../../sandbox/opensearch/opensearch-install.js';
import { startCluster } from '../../sandbox/opensearch/opensearch-nodes.js';

export interface SecuredCluster {
  readonly url: string;
  /** Holds `ca.pem`, and `<name>.pem` and `<name>.key` for `admin` and `certified`. */
  readonly certificates: string;
  close(): Promise<void>;
}

/** OpenSearch with its security plugin, TLS, and no user, role or role mapping. */
export async function startSecuredCluster(): Promise<SecuredCluster> {
  const certificates = makeCertificates(['node', 'admin', 'certified']);
  const removeCertificates = () => rmSync(certificates, { recursive: true });
  const tls = ['transport', 'http'].flatMap((layer) => [
    [`plugins.security.ssl.${layer}.pemcert_filepath`, 'node.pem'],
    [`plugins.security.ssl.${layer}.pemkey_filepath`, 'node.key'],
    [`plugins.security.ssl.${layer}.pemtrustedcas_filepath`, 'ca.pem'],
  ]);
  const pemFiles = ['ca.pem', 'node.pem', 'node.key'].map((name) => [
    name,
    readFileSync(join(certificates, name), 'utf8'),
  ]);
  const cluster = await startCluster({
    distribution: withSecurityPlugin,
    settings: {
      ...Object.fromEntries(tls),
      'plugins.security.ssl.http.enabled': true,
      'plugins.security.authcz.admin_dn': ['CN=admin'],
      'plugins.security.allow_default_init_securityindex': true,
      'plugins.security.password.hashing.bcrypt.rounds': 4,
    },
    files: { ...Object.fromEntries(pemFiles), ...securityFiles() },
    isReady: (port) =>
      administer({ url: `https://127.0.0.1:${port}`, certificates }, 'GET', '/_plugins/_security/health').then(
        () => true,
        () => false,
      ),
  }).catch((error) => {
    removeCertificates();
    throw error;
  });
  return {
    url: cluster.url.replace('http:', 'https:'),
    certificates,
    close: () => cluster.close().finally(removeCertificates),
  };
}

/** Sends a request with the administrator's certificate, to which no rule applies. */
export async function administer(
  { url, certificates }: Omit<SecuredCluster, 'close'>,
  method: string,
  path: string,
  body?: object | string,
) {
  const [ca, cert, key] = ['ca.pem', 'admin.pem', 'admin.key'].map((name) => readFileSync(join(certificates, name)));
  const outgoing = request(url + path, { method, ca, cert, key, headers: { 'content-type': 'application/json' } });
  outgoing.end(typeof body === 'object' ? JSON.stringify(body) : body);
  const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
  const text = Buffer.concat(await response.toArray()).toString();
  if (Number(response.statusCode) >= 300) throw new Error(`${method} ${path}: ${response.statusCode} ${text}`);
  return JSON.parse(text);
}

function makeCertificates(names: readonly string[]): string {
  const cwd = mkdtempSync(join(tmpdir(), 'pgspan-certificates-'));
  const make = (name: string, options = '') => {
    const command = `req -x509 -nodes -days 1 -newkey rsa:2048 -subj /CN=${name} -out ${name}.pem -keyout ${name}.key ${options}`;
    execFileSync('openssl', command.trim().split(' '), { cwd, stdio: 'pipe' });
  };
  make('ca');
  const leaf = '-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1';
  for (const name of names) make(name, leaf);
  return cwd;
}

/** The plugin's demo configuration maps every user to `own_index`, whose cluster permissions would hide a missing one. */
function securityFiles(): Record<string, string> {
  const domain = (order: number, http_authenticator: object, backend: string) => ({
    http_enabled: true,
    order,
    http_authenticator,
    authentication_backend: { type: backend },
  });
  const authc = {
    certificate: domain(0, { type: 'clientcert', challenge: false, config: { username_attribute: 'cn' } }, 'noop'),
    password: domain(1, { type: 'basic', challenge: true }, 'intern'),
  };
  const names = ['config', 'roles', 'roles_mapping', 'internal_users', 'action_groups', 'tenants', 'nodes_dn'];
  return Object.fromEntries(
    [...names, 'whitelist', 'allowlist'].map((name) => [
      `opensearch-security/${name}.yml`,
      stringify({
        _meta: { type: name.replace('_', ''), config_version: 2 },
        ...(name === 'config' && { config: { dynamic: { authc } } }),
      }),
    ]),
  );
}
