import type { Report, Session, TextCodec } from './session.js';

function message(type: string, ...parts: Uint8Array[]): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(5, type), ...parts]);
  bytes.writeInt32BE(bytes.length - 1, 1);
  return bytes;
}

function int32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeInt32BE(value);
  return bytes;
}

/** What a report says must reach the client, so a character that its encoding lacks is written as an escape. */
function encodeCharacter(character: string, encoding: TextCodec): Buffer {
  try {
    return encoding.encode(character);
  } catch {
    return Buffer.from(character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`));
  }
}

/** A NUL in the text, say from a record's key, would end it early and pass the rest off as further fields. */
function string(text: string, encoding?: TextCodec): Buffer {
  const terminated = `${text.replaceAll('\0', '\\u0000')}\0`;
  if (!encoding) return Buffer.from(terminated);
  const pieces = terminated.match(/\p{ASCII}+|./gsu) ?? [];
  return Buffer.concat(pieces.map((piece) => encodeCharacter(piece, encoding)));
}

export const encryptionAccepted = Buffer.from('S');
export const encryptionRefused = Buffer.from('N');
export const authenticationOk = message('R', int32(0));
export const parseComplete = message('1');
export const bindComplete = message('2');
export const closeComplete = message('3');

export const readyForQuery: Readonly<Record<Session['status'], Buffer>> = {
  I: message('Z', Buffer.from('I')),
  T: message('Z', Buffer.from('T')),
  E: message('Z', Buffer.from('E')),
};

export function authenticationSasl(mechanisms: readonly string[]): Buffer {
  return message('R', int32(10), ...mechanisms.map((name) => string(name)), string(''));
}

export function authenticationSaslContinue(data: string): Buffer {
  return message('R', int32(11), Buffer.from(data));
}

export function authenticationSaslFinal(data: string): Buffer {
  return message('R', int32(12), Buffer.from(data));
}

export function negotiateProtocolVersion(version: number, unknownOptions: readonly string[]): Buffer {
  return message('v', int32(version), int32(unknownOptions.length), ...unknownOptions.map((name) => string(name)));
}

export function backendKeyData(processId: number, secret: Buffer): Buffer {
  return message('K', int32(processId), secret);
}

export function parameterStatus(name: string, value: string, encoding?: TextCodec): Buffer {
  return message('S', string(name), string(value, encoding));
}

const fieldTags = Object.entries({
  detail: 'D',
  hint: 'H',
  position: 'P',
  internalPosition: 'p',
  internalQuery: 'q',
  where: 'W',
  schema: 's',
  table: 't',
  column: 'c',
  dataType: 'd',
  constraint: 'n',
  file: 'F',
  line: 'L',
  routine: 'R',
});

function reportMessage(type: string, report: Report, defaultSeverity: string, encoding?: TextCodec): Buffer {
  const fields = report.fields as Readonly<Record<string, unknown>>;
  const severity = fields.severity ?? defaultSeverity;
  const tagged = [`S${severity}`, `V${severity}`, `C${report.code}`, `M${report.message}`];
  for (const [name, tag] of fieldTags) {
    if (fields[name] != null) tagged.push(`${tag}${fields[name]}`);
  }
  return message(type, ...tagged.map((field) => string(field, encoding)), string(''));
}

export function errorResponse(report: Report, encoding?: TextCodec): Buffer {
  return reportMessage('E', report, 'ERROR', encoding);
}

export function fatalResponse({ code, message, fields }: Report, encoding?: TextCodec): Buffer {
  return errorResponse({ code, message, fields: { ...fields, severity: 'FATAL' } }, encoding);
}

export function noticeResponse(report: Report, encoding?: TextCodec): Buffer {
  return reportMessage('N', report, 'NOTICE', encoding);
}
