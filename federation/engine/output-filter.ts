/** Sorts Postgres's output into what a client may be sent and what pgspan answers for itself. */

const code = (letter: string): number => letter.charCodeAt(0);
const errorResponse = code('E');
const portalSuspended = code('s');
const commandComplete = code('C');
const copyInResponse = code('G');
/** The completions of Parse, Bind and Close, ReadyForQuery, ParameterStatus, notifications and CopyInResponse. */
const withheld = new Set([...'123ZSAG'].map(code));
const headerBytes = 5;
const initialCapacity = 128 * 1024;
/** A buffer of this size must be allowed, and is handed over rather than copied. */
const largeBytes = 1024 * 1024;
const outOfMemoryResponse = Buffer.from('E\0\0\0\x22SERROR\0C53200\0Mout of memory\0\0', 'latin1');

export class OutputFilter {
  error: Uint8Array | undefined;
  copyResponse: Uint8Array | undefined;
  suspended = false;
  /** Whether the last message is a CommandComplete, which tells a client of success. */
  isComplete = false;
  private buffer = Buffer.allocUnsafeSlow(initialCapacity);
  /** The buffer holds whole messages to pass on up to `kept`, and then the start of a message up to `filled`. */
  private kept = 0;
  private filled = 0;
  /** How much is still to come of a message that there was no room for. */
  private skipping = 0;
  private hasLostMessage = false;

  constructor(private readonly mayBuffer: (bytes: number) => boolean = () => true) {}

  get length(): number {
    return this.kept;
  }

  reset(): void {
    this.error = this.copyResponse = undefined;
    this.suspended = this.isComplete = this.hasLostMessage = false;
    this.kept = this.filled = this.skipping = 0;
    if (this.buffer.length > initialCapacity) this.buffer = Buffer.allocUnsafeSlow(initialCapacity);
  }

  write(given: Uint8Array): void {
    const bytes = given.subarray(this.skipping);
    this.skipping -= given.length - bytes.length;
    if (this.filled + bytes.length > this.buffer.length && !this.makeRoom(bytes)) {
      this.write(bytes);
      return;
    }
    const { buffer } = this;
    buffer.set(bytes, this.filled);
    this.filled += bytes.length;
    while (this.kept + headerBytes <= this.filled) {
      const type = buffer[this.kept] as number;
      const end = this.kept + 1 + buffer.readUInt32BE(this.kept + 1);
      if (end > this.filled) return;
      if (type === portalSuspended) this.suspended = true;
      if (type === copyInResponse) this.copyResponse = new Uint8Array(buffer.subarray(this.kept, end));
      if (type === errorResponse) this.error ??= new Uint8Array(buffer.subarray(this.kept, end));
      if (type === errorResponse || withheld.has(type) || this.hasLostMessage) this.remove(this.kept, end);
      else [this.kept, this.isComplete] = [end, type === commandComplete];
    }
  }

  take(): Uint8Array<ArrayBuffer> {
    const { buffer, kept } = this;
    if (kept >= largeBytes && kept === this.filled) {
      this.buffer = Buffer.allocUnsafeSlow(initialCapacity);
      this.kept = this.filled = 0;
      return new Uint8Array(buffer.buffer, 0, kept);
    }
    const messages = new Uint8Array(buffer.subarray(0, kept));
    this.remove(0, this.kept);
    this.kept = 0;
    return messages;
  }

  /** If the message that `bytes` belong to is too large for the memory left, an error takes its place. */
  private makeRoom(bytes: Uint8Array): boolean {
    const begun = this.filled - this.kept;
    const messageEnd = begun < headerBytes ? 0 : this.kept + 1 + this.buffer.readUInt32BE(this.kept + 1);
    const needed = Math.max(this.filled + bytes.length, messageEnd);
    if (messageEnd >= largeBytes && !this.mayBuffer(needed)) {
      this.skipping = messageEnd - this.filled;
      this.filled = this.kept;
      this.hasLostMessage = true;
      this.error ??= outOfMemoryResponse;
      return false;
    }
    const larger = Buffer.allocUnsafeSlow(needed + Math.min(needed, largeBytes));
    this.buffer.copy(larger, 0, 0, this.filled);
    this.buffer = larger;
    return true;
  }

  private remove(start: number, end: number): void {
    this.buffer.copyWithin(start, end, this.filled);
    this.filled -= end - start;
  }
}
