import { createHash, createPrivateKey, X509Certificate } from 'node:crypto';
import { createSecureContext, type SecureContext } from 'node:tls';

/** How a server proves itself. */
export interface TlsIdentity {
  readonly context: SecureContext;
  /** What a login is bound to (tls-server-end-point, RFC 5929), if the certificate's signature names a hash. */
  readonly endPoint: Buffer | undefined;
}

/** The object ids of RSA and ECDSA signatures, in DER. */
const signatureHashes = [
  ['sha256', '06092a864886f70d01010b'],
  ['sha384', '06092a864886f70d01010c'],
  ['sha512', '06092a864886f70d01010d'],
  ['sha256', '06082a8648ce3d040302'],
  ['sha384', '06082a8648ce3d040303'],
  ['sha512', '06082a8648ce3d040304'],
] as const;

/** Node 20 does not tell a certificate's signature algorithm, but only the version and serial number precede it. */
const algorithmWithinBytes = 64;

/** Takes PEM. Throws if either is malformed, or if they do not belong together. */
export function createTlsIdentity(cert: Buffer, key: Buffer): TlsIdentity {
  const certificate = new X509Certificate(cert);
  if (!certificate.checkPrivateKey(createPrivateKey(key)))
    throw new Error('the key does not belong to the certificate');
  const { raw } = certificate;
  const [hash] = signatureHashes.find(([, id]) => raw.subarray(0, algorithmWithinBytes).includes(id, 0, 'hex')) ?? [];
  return {
    context: createSecureContext({ cert, key, minVersion: 'TLSv1.2' }),
    endPoint: hash && createHash(hash).update(raw).digest(),
  };
}
