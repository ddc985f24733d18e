import { readFileSync } from 'node:fs';
import { unescape as percentDecode } from 'node:querystring';
import { createSecureContext } from 'node:tls';
import { SqlError, SqlState } from '../../../catalog/errors.js';
import type { TlsOptions } from '../../agent.js';
import type { Credentials, SigningIdentity } from './signer.js';

export interface Identity {
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly aws?: SigningIdentity | undefined;
}

export interface Login {
  /** The headers that every request carries. */
  readonly headers: Readonly<Record<string, string>>;
  credentials(): Promise<Credentials>;
  /** The cluster has called the credentials expired. */
  renew?(): Promise<void>;
}

export function loginFor(identity: Identity, address: URL): Login {
  const { aws, username = percentDecode(address.username), password = percentDecode(address.password) } = identity;
  if (aws) {
    // Only a cluster at Amazon waits for AWS's libraries to load.
    const signer = import('./signer.js').then(({ Signer }) => new Signer(aws));
    return {
      headers: {},
      credentials: async () => (await signer).credentials(),
      renew: async () => (await signer).renew(),
    };
  }
  const secret = username === '' ? undefined : Buffer.from(`${username}:${password}`).toString('base64');
  return { headers: secret ? { authorization: `Basic ${secret}` } : {}, credentials: async () => ({ secret }) };
}

/** PEM files. */
export interface TlsFiles {
  readonly caFile?: string | undefined;
  readonly certFile?: string | undefined;
  readonly keyFile?: string | undefined;
  readonly keyPassword?: string | undefined;
}

export function loadTls({ caFile, certFile, keyFile, keyPassword }: TlsFiles): TlsOptions {
  const tls = {
    ca: read(caFile, 'ca_file', "the authority that signed the cluster's certificate"),
    cert: read(certFile, 'cert_file', 'the client certificate'),
    key: read(keyFile, 'key_file', "the client certificate's private key"),
    passphrase: keyPassword,
  };
  try {
    // A key that does not fit would otherwise fail each request, and pass for a fault of the cluster.
    if (tls.cert) createSecureContext(tls);
    return tls;
  } catch (error) {
    throw new SqlError(SqlState.configFileError, `Cannot use the client certificate: ${(error as Error).message}`, {
      hint: 'cert_file and key_file must be PEM files that belong together. An encrypted key needs key_password.',
    });
  }
}

function read(file: string | undefined, setting: string, content: string): Buffer | undefined {
  try {
    return file === undefined ? undefined : readFileSync(file);
  } catch (error) {
    throw new SqlError(SqlState.configFileError, `Cannot read the ${setting}: ${(error as Error).message}`, {
      hint: `Name a PEM file with ${content}.`,
    });
  }
}
