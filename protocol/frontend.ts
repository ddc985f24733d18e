import { BodyReader, malformed } from './body.js';
import { fatal, ProtocolError, ProtocolState } from './errors.js';
import type { Frame, SizeLimit } from './frames.js';
import { smallMessageBytes } from './limits.js';
import type { Binding, TextCodec } from './session.js';

/** The types of the messages that a client may send once it is logged in. */
export const Frontend = {
  query: 'Q',
  parse: 'P',
  bind: 'B',
  describe: 'D',
  execute: 'E',
  close: 'C',
  sync: 'S',
  flush: 'H',
  terminate: 'X',
  functionCall: 'F',
  copyData: 'd',
  copyDone: 'c',
  copyFail: 'f',
} as const;

type ObjectKind = 'statement' | 'portal';

export type FrontendMessage =
  | { readonly kind: 'query'; readonly sql: string }
  | { readonly kind: 'parse'; readonly statement: string; readonly sql: string; readonly types: readonly number[] }
  | { readonly kind: 'bind'; readonly binding: Binding }
  | { readonly kind: 'describe' | 'close'; readonly target: ObjectKind; readonly name: string }
  | { readonly kind: 'execute'; readonly portal: string; readonly maxRows: number }
  | { readonly kind: 'sync' | 'flush' | 'copy' };

const knownTypes = new Set<string>(Object.values(Frontend));
const largeTypes = new Set<string>([
  Frontend.query,
  Frontend.parse,
  Frontend.bind,
  Frontend.functionCall,
  Frontend.copyData,
]);

export function requestSizeLimit(messageBytes: number): SizeLimit {
  return (type) => {
    if (largeTypes.has(type)) return messageBytes;
    if (knownTypes.has(type)) return smallMessageBytes;
    throw fatal(ProtocolState.protocolViolation, `invalid frontend message type ${type.charCodeAt(0)}`);
  };
}

export function decodeRequest({ type, body }: Frame, encoding?: TextCodec): FrontendMessage {
  const reader = new BodyReader(body, encoding);
  const request = readRequest(type, reader);
  reader.finish();
  return request;
}

function readRequest(type: string, reader: BodyReader): FrontendMessage {
  switch (type) {
    case Frontend.query:
      return { kind: 'query', sql: reader.string() };
    case Frontend.parse:
      return {
        kind: 'parse',
        statement: reader.string(),
        sql: reader.string(),
        types: reader.list(() => reader.uint32()),
      };
    case Frontend.bind:
      return { kind: 'bind', binding: readBinding(reader) };
    case Frontend.describe:
      return { kind: 'describe', target: readTarget(reader), name: reader.string() };
    case Frontend.close:
      return { kind: 'close', target: readTarget(reader), name: reader.string() };
    case Frontend.execute:
      return { kind: 'execute', portal: reader.string(), maxRows: Math.max(0, reader.int32()) };
    case Frontend.sync:
      return { kind: 'sync' };
    case Frontend.flush:
      return { kind: 'flush' };
    case Frontend.copyData:
    case Frontend.copyDone:
    case Frontend.copyFail:
      reader.rest();
      return { kind: 'copy' };
    case Frontend.functionCall:
      throw new ProtocolError(ProtocolState.featureNotSupported, 'fast-path function calls are not supported', {
        hint: 'Call the function with SELECT.',
      });
    default:
      throw malformed(`unexpected message type ${type.charCodeAt(0)}`);
  }
}

function readBinding(reader: BodyReader): Binding {
  return {
    portal: reader.string(),
    statement: reader.string(),
    parameterFormats: reader.list(() => reader.uint16()),
    parameters: reader.list(() => {
      const length = reader.int32();
      // A copy, so that a portal does not keep the socket's whole chunk alive.
      return length === -1 ? null : new Uint8Array(reader.bytes(length));
    }),
    resultFormats: reader.list(() => reader.uint16()),
  };
}

function readTarget(reader: BodyReader): ObjectKind {
  const subtype = reader.byte();
  if (subtype === 'S'.charCodeAt(0)) return 'statement';
  if (subtype === 'P'.charCodeAt(0)) return 'portal';
  throw malformed(`invalid message subtype ${subtype}`);
}
