import { fatal, ProtocolState } from './errors.js';

export interface Frame {
  /** Empty for the packets that open a connection, which have no type byte. */
  readonly type: string;
  readonly body: Buffer;
}

/** The most bytes that a frame of this type may have. It throws for a type that is out of place. */
export type SizeLimit = (type: string) => number;

const lengthBytes = 4;
const nothing = Buffer.alloc(0);

/** Cuts a byte stream into frames. Bytes once handed out are never overwritten. */
export class FrameReader {
  private buffer: Buffer = nothing;
  private start = 0;
  private end = 0;

  get buffered(): number {
    return this.end - this.start;
  }

  /** The type of the next frame, if its first byte has come. */
  get nextType(): string | undefined {
    return this.buffered > 0 ? String.fromCharCode(this.buffer.readUInt8(this.start)) : undefined;
  }

  push(chunk: Buffer): void {
    const kept = this.buffered;
    if (kept === 0) {
      this.hold(chunk, chunk.length);
      return;
    }
    if (this.end + chunk.length > this.buffer.length) {
      // Doubling keeps the copying linear, however finely a frame is split.
      const grown = Buffer.allocUnsafe(2 * kept + chunk.length);
      this.hold(grown, this.buffer.copy(grown, 0, this.start, this.end));
    }
    this.end += chunk.copy(this.buffer, this.end);
  }

  next(limit: SizeLimit): Frame | undefined {
    const type = this.nextType;
    return type === undefined ? undefined : this.take(type, limit(type));
  }

  nextUntyped(maxBytes: number): Frame | undefined {
    return this.take('', maxBytes);
  }

  private take(type: string, maxBytes: number): Frame | undefined {
    const lengthAt = this.start + type.length;
    if (lengthAt + lengthBytes > this.end) return undefined;
    const length = this.buffer.readUInt32BE(lengthAt);
    if (length < lengthBytes) throw fatal(ProtocolState.protocolViolation, 'invalid message length');
    if (length > maxBytes) {
      throw fatal(ProtocolState.programLimitExceeded, `message of ${length} bytes exceeds the limit of ${maxBytes}`);
    }
    if (lengthAt + length > this.end) return undefined;
    this.start = lengthAt + length;
    const body = this.buffer.subarray(lengthAt + lengthBytes, this.start);
    // An idle connection should not keep its last large message alive.
    if (this.buffered === 0) this.hold(nothing, 0);
    return { type, body };
  }

  private hold(buffer: Buffer, filled: number): void {
    this.buffer = buffer;
    this.start = 0;
    this.end = filled;
  }
}
