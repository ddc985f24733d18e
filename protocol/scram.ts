import { createHash, createHmac, pbkdf2Sync, randomBytes, timingSafeEqual } from 'node:crypto';
import { saslprep } from '@mongodb-js/saslprep';
import { fatal, ProtocolState } from './errors.js';

const scramMechanism = 'SCRAM-SHA-256';
const boundMechanism = 'SCRAM-SHA-256-PLUS';

const defaultIterations = 4096;
const saltBytes = 16;
const keyBytes = 32;
const mockSecret = randomBytes(keyBytes);

/** What a server keeps of a password (RFC 5802). */
export interface Verifier {
  readonly iterations: number;
  readonly salt: Buffer;
  readonly storedKey: Buffer;
  readonly serverKey: Buffer;
}

export function createVerifier(password: string): Verifier {
  const salt = randomBytes(saltBytes);
  const salted = pbkdf2Sync(normalize(password), salt, defaultIterations, keyBytes, 'sha256');
  return {
    iterations: defaultIterations,
    salt,
    storedKey: sha256(hmac(salted, 'Client Key')),
    serverKey: hmac(salted, 'Server Key'),
  };
}

/** The form that Postgres keeps in pg_authid. */
export function formatVerifier({ iterations, salt, storedKey, serverKey }: Verifier): string {
  const keys = `${storedKey.toString('base64')}:${serverKey.toString('base64')}`;
  return `${scramMechanism}$${iterations}:${salt.toString('base64')}$${keys}`;
}

const verifierPattern = /^SCRAM-SHA-256\$([1-9]\d{0,7}):([A-Za-z\d+/]{2,}=*)\$([A-Za-z\d+/]{43}=):([A-Za-z\d+/]{43}=)$/;

export function parseVerifier(text: string): Verifier | undefined {
  const [, iterations, ...parts] = verifierPattern.exec(text) ?? [];
  const [salt, storedKey, serverKey] = parts.map((part) => Buffer.from(part, 'base64'));
  return salt && storedKey && serverKey && { iterations: Number(iterations), salt, storedKey, serverKey };
}

/** Stands in for a user who does not exist. Its salt is as steady as a real one, and no password matches it. */
export function mockVerifier(user: string): Verifier {
  return {
    iterations: defaultIterations,
    salt: hmac(mockSecret, user).subarray(0, saltBytes),
    storedKey: randomBytes(keyBytes),
    serverKey: randomBytes(keyBytes),
  };
}

export interface Challenge {
  readonly serverFirst: string;
  /** The server's last message if the client's proves the password, else undefined. */
  verify(clientFinal: string): string | undefined;
}

export interface Channel {
  /** The SASL mechanism that the client chose. */
  readonly mechanism: string;
  readonly endPoint: Buffer | undefined;
}

export function mechanismsFor(endPoint: Buffer | undefined): string[] {
  return endPoint ? [boundMechanism, scramMechanism] : [scramMechanism];
}

/** What the client's last message must repeat, given the header of its first. */
function expectedBinding(header: string, { mechanism, endPoint }: Channel): string {
  // With "y" a client says that it was offered no binding. If it was, someone between the two removed the offer.
  const allowed = mechanism === boundMechanism ? 'p' : endPoint ? 'n' : 'ny';
  if (!allowed.includes(header.charAt(0))) {
    throw fatal(ProtocolState.protocolViolation, 'SCRAM channel binding negotiation error');
  }
  const bound = mechanism === boundMechanism && endPoint ? [endPoint] : [];
  return Buffer.concat([Buffer.from(header), ...bound]).toString('base64');
}

/** The name in this message is ignored: as in Postgres, the start-up packet names the user. */
const clientFirstPattern = /^((?:[ny]|p=tls-server-end-point),,)(n=[^,]*,r=([\x21-\x2b\x2d-\x7e]+)(?:,.*)?)$/s;
const clientFinalPattern = /^(c=([^,]*),r=([^,]*)(?:,.*)?),p=([A-Za-z0-9+/]{43}=)$/s;

export function challenge(verifier: Verifier, clientFirst: string, channel: Channel): Challenge {
  const [, header = '', bare, clientNonce] = match(clientFirstPattern, clientFirst);
  const expected = expectedBinding(header, channel);
  const nonce = clientNonce + randomBytes(18).toString('base64');
  const serverFirst = `r=${nonce},s=${verifier.salt.toString('base64')},i=${verifier.iterations}`;
  return {
    serverFirst,
    verify(clientFinal: string): string | undefined {
      const [, withoutProof, binding, echoedNonce, proof = ''] = match(clientFinalPattern, clientFinal);
      if (binding !== expected || echoedNonce !== nonce) {
        throw fatal(ProtocolState.protocolViolation, 'SCRAM response does not match the challenge');
      }
      const transcript = `${bare},${serverFirst},${withoutProof}`;
      const signature = hmac(verifier.storedKey, transcript);
      const clientKey = Buffer.from(proof, 'base64').map((byte, index) => byte ^ signature.readUInt8(index));
      if (!timingSafeEqual(sha256(clientKey), verifier.storedKey)) return undefined;
      return `v=${hmac(verifier.serverKey, transcript).toString('base64')}`;
    },
  };
}

function match(pattern: RegExp, message: string): RegExpExecArray {
  const parts = pattern.exec(message);
  if (!parts) throw fatal(ProtocolState.protocolViolation, 'malformed SCRAM message');
  return parts;
}

/** libpq uses a password that SASLprep prohibits as it stands, so the server must too. */
function normalize(password: string): string {
  try {
    return saslprep(password) || password;
  } catch {
    return password;
  }
}

function hmac(key: Uint8Array, text: string): Buffer {
  return createHmac('sha256', key).update(text).digest();
}

function sha256(bytes: Uint8Array): Buffer {
  return createHash('sha256').update(bytes).digest();
}
