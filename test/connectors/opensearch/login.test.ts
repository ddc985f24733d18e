import { execFileSync } from 'node:child_process';
import { createHash, createHmac } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer, type TlsOptions } from 'node:tls';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { SqlState } from '../../../catalog/errors.js';
import type { Connection } from '../../../connectors/opensearch/transport/cluster.js';
import { listenOnLoopback } from '../../../sandbox/loopback.js';
import { type Answer, type Relay, type StoreRequest, startRelay } from '../../../sandbox/relay.js';
import { openSearchUrl } from '../../support/opensearch.js';
import { proxyEnvironment, startProxy } from '../../support/proxy.js';
import { aggregate, field, lookUp, never, readAll, useCluster } from './harness.js';

const cluster = useCluster();
const folder = mkdtempSync(join(tmpdir(), 'pgspan-login-'));
const stem = cluster.newName();
let relay: Relay;

beforeAll(async () => {
  relay = await startRelay(openSearchUrl());
  await cluster.create({}, [{ k: 'a' }, { k: 'b' }, { k: 'é' }], {}, `${stem}é+1`);
});
afterEach(() => {
  relay.intercept = undefined;
  vi.unstubAllEnvs();
});
afterAll(async () => {
  await relay.close();
  rmSync(folder, { recursive: true });
});

/** Sends every kind of request that the connector has. */
async function expectAllToWork(connection: Partial<Connection>, url = relay.url) {
  const { sources } = await cluster.connect({ include: [`${stem}*`, `${stem}other`] }, url, connection).discover(never);
  expect(sources).toHaveLength(1);
  for (const source of sources) {
    expect((await readAll(source, {}, { pageSize: 1 })).rows).toHaveLength(3);
    expect((await lookUp(source, [field('k')], [[['é']]])).ids).toEqual(['3']);
    expect((await aggregate(source, {})).rows).toEqual([['3']]);
  }
  expect(relay.openPits.size).toBe(0);
}

async function failure(connection: Partial<Connection>, url = relay.url) {
  const error = await expectAllToWork(connection, url).catch((caught) => caught);
  return { code: error.code, text: JSON.stringify([error.stack, error]) };
}

test('a password is sent, and never shown', async () => {
  const basic = (password: string) => Buffer.from(`reader:${password}`).toString('base64');
  relay.intercept = ({ headers: { authorization } }) =>
    authorization === `Basic ${basic('p@ss:é')}` ? undefined : { status: 401, body: `Bad header ${authorization}` };
  await expectAllToWork({ username: 'reader', password: 'p@ss:é' });
  const { code, text } = await failure({ username: 'reader', password: 'hunter2' });
  expect(code).toBe(SqlState.invalidAuthorization);
  expect(text).not.toMatch(new RegExp(`hunter2|${basic('hunter2')}`));
});

describe('TLS', () => {
  const file = (name: string) => join(folder, name);
  const caFile = file('ca.pem');
  const signed = ['-CA', 'ca.pem', '-CAkey', 'ca.key'];
  const openssl = (command: string, ...more: string[]) =>
    execFileSync('openssl', [...command.split(' '), ...more], { cwd: folder, stdio: 'pipe' });

  function issue(name: string, ...more: string[]) {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.pem`;
    openssl(request, '-subj', `/CN=${name}`, ...more);
    return { certFile: file(`${name}.pem`), keyFile: file(`${name}.key`) };
  }

  async function serve(host: string, options: TlsOptions = {}) {
    const { certFile, keyFile } = issue('server', ...signed, '-addext', `subjectAltName=${host}`);
    const server = createServer({ key: readFileSync(keyFile), cert: readFileSync(certFile), ...options }, (socket) =>
      pipeline(socket, connect(Number(new URL(relay.url).port), '127.0.0.1'), socket, () => {}),
    );
    onTestFinished(() => void server.close());
    return `https://127.0.0.1:${await listenOnLoopback(server)}`;
  }

  const serveKnownClients = () => serve('IP:127.0.0.1', { requestCert: true, ca: readFileSync(caFile) });

  beforeAll(() => void issue('ca'));

  test('a private authority is trusted only if it is named, and only for its hosts', async () => {
    const [right, wrong] = [await serve('IP:127.0.0.1'), await serve('DNS:elsewhere.test')];
    await expectAllToWork({ caFile }, right);
    const refused = { code: SqlState.connectionFailure, text: expect.stringContaining('ca_file') };
    expect([await failure({}, right), await failure({ caFile }, wrong)]).toEqual([refused, refused]);
    expect((await failure({ caFile: file('absent') }, right)).code).toBe(SqlState.configFileError);
  });

  test('a client certificate is shown, and its lack is named', async () => {
    const url = await serveKnownClients();
    await expectAllToWork({ caFile, ...issue('client', ...signed) }, url);
    expect(await failure({ caFile, retrySeconds: 1 }, url)).toEqual({
      code: SqlState.connectionFailure,
      text: expect.stringContaining('cert_file'),
    });
  });

  test('HTTPS_PROXY tunnels to the cluster, certificates included', async () => {
    const proxy = await startProxy();
    onTestFinished(() => proxy.close());
    for (const [name, value] of Object.entries(proxyEnvironment(proxy.url))) vi.stubEnv(name, value);
    const { port } = new URL(await serve('DNS:search.invalid', { requestCert: true, ca: readFileSync(caFile) }));
    await expectAllToWork({ caFile, ...issue('client', ...signed) }, `https://search.invalid:${port}`);
    expect(new Set(proxy.log.map(({ target }) => target))).toEqual(new Set([`search.invalid:${port}`]));
    // Answers from another machine are compressed by default.
    expect(relay.log.at(-1)?.headers['accept-encoding']).toBe('gzip');
  });

  test('a key must fit its certificate and its password', async () => {
    const url = await serveKnownClients();
    const client = { caFile, ...issue('client', ...signed), keyFile: file('locked.key') };
    openssl('pkcs8 -topk8 -in client.key -out locked.key -passout pass:sesame');
    await expectAllToWork({ ...client, keyPassword: 'sesame' }, url);
    for (const mistake of [{}, { keyPassword: 'hunter2' }, { keyFile: file('ca.key') }]) {
      const { code, text } = await failure({ ...client, ...mistake }, url);
      expect([code, text.includes('hunter2')]).toEqual([SqlState.configFileError, false]);
    }
  });
});

describe('SigV4', () => {
  const region = 'eu-west-1';
  const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
  const escapeAll = (text: string) => encodeURIComponent(text).replaceAll('*', '%2A');

  /** Follows the specification, and shares no code with the signer. */
  function signatureOf({ method, path, headers, body }: StoreRequest, service: string, secret: string) {
    const [pathname = '', query] = path.split('?');
    const names = /SignedHeaders=([^,]+)/.exec(headers.authorization ?? '')?.[1] ?? '';
    const canonical = [
      method,
      pathname.split('/').map(escapeAll).join('/'),
      [...new URLSearchParams(query)]
        .map((pair) => pair.map(escapeAll).join('='))
        .sort()
        .join('&'),
      names
        .split(';')
        .map((name) => `${name}:${headers[name]}\n`)
        .join(''),
      names,
      sha256(body),
    ].join('\n');
    const time = String(headers['x-amz-date']);
    const scope = [time.slice(0, 8), region, service, 'aws4_request'];
    const signed = ['AWS4-HMAC-SHA256', time, scope.join('/'), sha256(canonical)].join('\n');
    const hmac = (key: Buffer, text: string) => createHmac('sha256', key).update(text).digest();
    return [...scope, signed].reduce(hmac, Buffer.from(`AWS4${secret}`)).toString('hex');
  }

  function amazon(service: string, secret = 'dummy') {
    return (request: StoreRequest): Answer | undefined => {
      const { headers, path, body } = request;
      if (!headers.authorization?.endsWith(`Signature=${signatureOf(request, service, secret)}`)) {
        const message = `The request signature we calculated does not match.\n\nx-amz-security-token:${headers['x-amz-security-token']}`;
        return { status: 403, body: { message } };
      }
      if (service === 'es') return undefined;
      if (headers['x-amz-content-sha256'] !== sha256(body)) return { status: 403, body: {} };
      const isLacking = /^\/(?:$|_cluster|_nodes)|scroll/.test(path) || body.includes('_shard_doc');
      return isLacking ? { status: 404, body: '' } : undefined;
    };
  }

  test.each(['es', 'aoss'] as const)('signs for %s', async (service) => {
    relay.intercept = amazon(service);
    await expectAllToWork({ aws: { service, region } });
  });

  test('a bad signature is an error without the session token', async () => {
    vi.stubEnv('AWS_SESSION_TOKEN', 'dummy-token');
    relay.intercept = amazon('es', 'another secret');
    const { code, text } = await failure({ aws: { service: 'es', region } });
    expect([code, text.includes('dummy-token')]).toEqual([SqlState.invalidAuthorization, false]);
  });

  test('a profile gives the credentials and the region', async () => {
    const file = join(folder, 'config');
    writeFileSync(file, `[profile p]\nregion=${region}\naws_access_key_id=dummy\naws_secret_access_key=of-profile\n`);
    vi.stubEnv('AWS_CONFIG_FILE', file);
    relay.intercept = amazon('es', 'of-profile');
    await expectAllToWork({ aws: { service: 'es', profile: 'p' } });
  });

  test('a missing region is named', async () => {
    expect((await failure({ aws: { service: 'es' } })).code).toBe(SqlState.configFileError);
  });

  test('a role is assumed, and again when its token has expired', async () => {
    let issued = 0;
    const sts = await startRelay(relay.url, {
      intercept: () => ({
        body: `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>dummy</AccessKeyId>
          <SecretAccessKey>of-role</SecretAccessKey><SessionToken>token-${++issued}</SessionToken>
          <Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
      }),
    });
    onTestFinished(() => sts.close());
    vi.stubEnv('AWS_ENDPOINT_URL_STS', sts.url);
    let expired = 0;
    relay.intercept = (request) => {
      if (request.operation === 'open_pit') expired ||= issued;
      return Number(String(request.headers['x-amz-security-token']).slice('token-'.length)) <= expired
        ? { status: 403, body: { message: 'The security token included in the request is expired' } }
        : amazon('es', 'of-role')(request);
    };
    const roleArn = 'arn:aws:iam::000000000000:role/reader';
    await expectAllToWork({ aws: { service: 'es', region, roleArn, externalId: 'shared' } });
    expect(issued).toBe(expired + 1);
    expect(Object.fromEntries(new URLSearchParams(sts.log[0]?.body))).toMatchObject({
      RoleArn: roleArn,
      ExternalId: 'shared',
    });
  });
});

describe('a diagnosis', () => {
  const problems = async () => {
    const findings = (await cluster.connect({ include: [`${stem}*`] }, relay.url).diagnose?.(never)) ?? [];
    return findings.flatMap(({ subject, problem }) => (problem ? `${problem.code} ${subject}` : []));
  };

  test('reads no document and leaves nothing open', async () => {
    relay.reset();
    expect([await problems(), relay.counts().records, relay.openPits.size]).toEqual([[], 0, 0]);
  });

  test.each([
    ['resolve', 'list the indexes'],
    ['mapping', 'get the mapping'],
    ['search', 'search'],
    ['msearch', 'multi-search'],
    ['open_pit', 'open and release'],
  ])('finds that %s is denied', async (denied, subject) => {
    relay.intercept = ({ operation }) => (operation === denied ? { status: 403, body: {} } : undefined);
    expect(await problems()).toEqual([expect.stringContaining(`${SqlState.insufficientPrivilege} ${subject}`)]);
  });
});
