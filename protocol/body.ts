import { isUtf8 } from 'node:buffer';
import { ProtocolError, ProtocolState } from './errors.js';
import type { TextCodec } from './session.js';

export function malformed(message: string): ProtocolError {
  return new ProtocolError(ProtocolState.protocolViolation, message);
}

/** Reads the fields of one message, never past its end. */
export class BodyReader {
  private offset = 0;

  constructor(
    private readonly body: Buffer,
    private readonly encoding?: TextCodec,
  ) {}

  byte(): number {
    return this.body.readUInt8(this.advance(1));
  }

  uint16(): number {
    return this.body.readUInt16BE(this.advance(2));
  }

  int32(): number {
    return this.body.readInt32BE(this.advance(4));
  }

  uint32(): number {
    return this.body.readUInt32BE(this.advance(4));
  }

  bytes(length: number): Buffer {
    return this.body.subarray(this.advance(length), this.offset);
  }

  rest(): Buffer {
    return this.bytes(this.body.length - this.offset);
  }

  /** A string's bytes, without the NUL that ends it. */
  rawString(): Buffer {
    const end = this.body.indexOf(0, this.offset);
    if (end < 0) throw malformed('invalid string in message');
    return this.body.subarray(this.advance(end + 1 - this.offset), end);
  }

  string(): string {
    const bytes = this.rawString();
    if (this.encoding) return this.encoding.decode(bytes);
    const text = bytes.toString();
    // Decoding marks bad bytes with U+FFFD, so only text that has one needs a second look.
    if (text.includes('\uFFFD') && !isUtf8(bytes)) {
      throw new ProtocolError(ProtocolState.characterNotInRepertoire, 'invalid byte sequence for encoding "UTF8"', {
        hint: 'Set client_encoding to the encoding that the client sends.',
      });
    }
    return text;
  }

  /** A 16-bit count, then that many items. */
  list<Item>(readItem: () => Item): Item[] {
    const items: Item[] = [];
    for (let left = this.uint16(); left > 0; left--) items.push(readItem());
    return items;
  }

  finish(): void {
    if (this.offset !== this.body.length) throw malformed('invalid message format');
  }

  private advance(length: number): number {
    const start = this.offset;
    if (length < 0 || start + length > this.body.length) throw malformed('insufficient data left in message');
    this.offset += length;
    return start;
  }
}
