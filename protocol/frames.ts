import { fatal, ProtocolState } from './errors.js';

export interface Frame {
  /** Empty for the packets that open a connection, which have no type byte. */
  readonly type: string;
  readonly body: Buffer;
}

/** The most bytes that a frame of this type may have. It throws for a type that is out of place. */
export type SizeLimit = (type: string) => number;

const lengthBytes = 4;
const largeFrameBytes = 1024 * 1024;
const nothing = Buffer.alloc(0);

/** Cuts a byte stream into frames. Bytes once handed out are never overwritten. */
export class FrameReader {
  private buffer: Buffer = nothing;
  private start = 0;
  private end = 0;
  /** How much is still to come of a frame that was refused. */
  private skipping = 0;

  /** `admit` is asked as a large frame arrives. If it throws, the frame is dropped, and reading its body throws that. */
  constructor(private readonly admit: (bytes: number) => void = () => {}) {}

  get buffered(): number {
    return this.end - this.start;
  }

  /** The type of the next frame, if its first byte has come. */
  get nextType(): string | undefined {
    return this.buffered > 0 ? String.fromCharCode(this.buffer.readUInt8(this.start)) : undefined;
  }

  push(received: Buffer): void {
    const chunk = this.skipping > 0 ? received.subarray(this.skipping) : received;
    this.skipping -= received.length - chunk.length;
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
    if (lengthAt + length > this.end) return length < largeFrameBytes ? undefined : this.dropIfRefused(type, length);
    this.start = lengthAt + length;
    const body = this.buffer.subarray(lengthAt + lengthBytes, this.start);
    // An idle connection should not keep its last large message alive.
    if (this.buffered === 0) this.hold(nothing, 0);
    return { type, body };
  }

  private dropIfRefused(type: string, length: number): Frame | undefined {
    try {
      this.admit(length);
      return undefined;
    } catch (refusal) {
      this.skipping = type.length + length - this.buffered;
      this.hold(nothing, 0);
      return {
        type,
        get body(): never {
          throw refusal;
        },
      };
    }
  }

  private hold(buffer: Buffer, filled: number): void {
    this.buffer = buffer;
    this.start = 0;
    this.end = filled;
  }
}
