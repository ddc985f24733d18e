import { SqlError } from '../../catalog/errors.js';
import type { Encoding } from '../encodings/encoding.js';
import { untranslatableCharacter } from '../encodings/routines.js';
import { message, splitMessages, withNames } from './wire.js';

/**
 * Postgres converts a client's parameters, rows and COPY data itself, as only it knows where a binary value has text.
 * Meanwhile it takes the whole exchange to be in that encoding, so the strings that pgspan adds or reads are converted here.
 */

/** How many strings a frontend message starts with, by its type. */
const leadingStrings: Readonly<Record<string, number>> = { Q: 1, P: 2, B: 2, E: 1, D: 1, C: 1 };
const terminator = Buffer.of(0);

function withStrings(original: Buffer, count: number, convert: (bytes: Buffer) => Buffer): Buffer {
  const parts: Buffer[] = [];
  let start = 5;
  for (let left = count; left > 0 && start < original.length; left--) {
    const end = original.indexOf(0, start);
    parts.push(convert(original.subarray(start, end)), terminator);
    start = end + 1;
  }
  return message(original.toString('latin1', 0, 1), [...parts, original.subarray(start)]);
}

/** SJIS has one byte for both the yen sign and the backslash, which would change a statement prepared under UTF8. */
function encodeExactly(text: string, encoding: Encoding): Buffer {
  const bytes = encoding.encode(text);
  if (encoding.decode(bytes) === text) return bytes;
  const problem = `the statement has a character with no exact equivalent in encoding "${encoding.name}"`;
  throw new SqlError(untranslatableCharacter, problem);
}

/** The part of a visit that has Postgres answer these frontend messages in the client's encoding. */
export function inClientEncoding(
  messages: Buffer,
  encoding: Encoding | undefined,
): { body: Buffer; encoding?: string } {
  if (!encoding) return { body: messages };
  const encoded = splitMessages(messages).map((original) =>
    withStrings(original, leadingStrings[original.toString('latin1', 0, 1)] ?? 0, (bytes) =>
      encodeExactly(bytes.toString(), encoding),
    ),
  );
  return { body: Buffer.concat(encoded), encoding: encoding.name };
}

/** A RowDescription that was made in one encoding, in another. Undefined stands for UTF-8. */
export function recodeDescription(description: Buffer, from: Encoding | undefined, to: Encoding | undefined): Buffer {
  if (from === to) return description;
  return withNames(description, (name) => {
    const text = from ? from.decode(name) : name.toString();
    return to ? to.encode(text) : Buffer.from(text);
  });
}

/** An ErrorResponse in UTF-8. A field that does not convert is kept, as the error matters more than its spelling. */
export function decodeError(errorResponse: Uint8Array, encoding: Encoding): Buffer {
  return withStrings(Buffer.from(errorResponse), Infinity, (field) => {
    try {
      return Buffer.from(encoding.decode(field));
    } catch {
      return field;
    }
  });
}
