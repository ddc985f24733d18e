import { unescape as percentDecode } from 'node:querystring';
import type { Credentials, SigningIdentity } from './signer.js';

export interface Identity {
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly aws?: SigningIdentity | undefined;
}

export interface Login {
  /** For every request. */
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
