import { authenticationSasl, authenticationSaslContinue, authenticationSaslFinal } from './backend.js';
import { BodyReader } from './body.js';
import { fatal, ProtocolState } from './errors.js';
import { Frontend } from './frontend.js';
import { smallMessageBytes } from './limits.js';
import { challenge, mockVerifier, scramMechanism, type Verifier } from './scram.js';
import type { Wire } from './wire.js';

/** Resolves to false if the client leaves, as psql does to prompt for a password. Throws if it fails the test. */
export async function authenticate(wire: Wire, user: string, verifier: Verifier | undefined): Promise<boolean> {
  const initial = await ask(wire, authenticationSasl(scramMechanism));
  if (!initial) return false;
  if (initial.string() !== scramMechanism) {
    throw fatal(ProtocolState.protocolViolation, 'client selected an invalid SASL authentication mechanism');
  }
  const length = initial.int32();
  // A client may hold back its first message until it is sent an empty challenge.
  const clientFirst = length === -1 ? (await ask(wire, authenticationSaslContinue('')))?.rest() : initial.bytes(length);
  if (!clientFirst) return false;

  const { serverFirst, verify } = challenge(verifier ?? mockVerifier(user), clientFirst.toString());
  const response = await ask(wire, authenticationSaslContinue(serverFirst));
  if (!response) return false;
  const serverFinal = verify(response.rest().toString());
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
