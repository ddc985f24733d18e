import { authenticationSasl, authenticationSaslContinue, authenticationSaslFinal } from './backend.js';
import { BodyReader } from './body.js';
import { fatal, ProtocolState } from './errors.js';
import { Frontend } from './frontend.js';
import { smallMessageBytes } from './limits.js';
import type { LoginBrake } from './login-brake.js';
import { challenge, mechanismsFor, mockVerifier, type Verifier } from './scram.js';
import type { Wire } from './wire.js';

/** Who a client says it is, and what the server knows of that. */
export interface Claim {
  readonly address: string;
  readonly user: string;
  readonly verifier: Verifier | undefined;
  /** The certificate's hash, on a connection that can bind a login to it. */
  readonly endPoint: Buffer | undefined;
}

/** Resolves to false if the client leaves, as psql does to prompt for a password. Throws if it fails the test. */
export async function authenticate(wire: Wire, claim: Claim, brake: LoginBrake): Promise<boolean> {
  const { user, endPoint } = claim;
  const mechanisms = mechanismsFor(endPoint);
  const initial = await ask(wire, authenticationSasl(mechanisms));
  if (!initial) return false;
  const mechanism = initial.string();
  if (!mechanisms.includes(mechanism)) {
    throw fatal(ProtocolState.protocolViolation, 'client selected an invalid SASL authentication mechanism');
  }
  const length = initial.int32();
  // A client may hold back its first message until it is sent an empty challenge.
  const clientFirst = length === -1 ? (await ask(wire, authenticationSaslContinue('')))?.rest() : initial.bytes(length);
  if (!clientFirst) return false;

  // Made for a real user too, so that the time it takes tells nothing.
  const mock = mockVerifier(user);
  const { serverFirst, verify } = challenge(claim.verifier ?? mock, clientFirst.toString(), { mechanism, endPoint });
  const response = await ask(wire, authenticationSaslContinue(serverFirst));
  if (!response) return false;
  const serverFinal = await brake.attempt(
    claim,
    () => wire.isOpen,
    () => verify(response.rest().toString()),
  );
  if (serverFinal === undefined) {
    throw fatal(ProtocolState.invalidPassword, `password authentication failed for user "${user}"`);
  }
  wire.send(authenticationSaslFinal(serverFinal));
  return true;
}

async function ask(wire: Wire, request: Buffer): Promise<BodyReader | undefined> {
  wire.send(request);
  wire.flush();
  const frame = await wire.read(responseSizeLimit);
  return frame?.type === 'p' ? new BodyReader(frame.body) : undefined;
}

function responseSizeLimit(type: string): number {
  if (type === 'p' || type === Frontend.terminate) return smallMessageBytes;
  throw fatal(ProtocolState.protocolViolation, `expected SASL response, got message type ${type.charCodeAt(0)}`);
}
