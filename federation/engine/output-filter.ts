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

  get length(): number {
    return this.kept;
  }

  reset(): void {
    this.error = this.copyResponse = undefined;
    this.suspended = this.isComplete = false;
    this.kept = this.filled = 0;
    if (this.buffer.length > initialCapacity) this.buffer = Buffer.allocUnsafeSlow(initialCapacity);
  }

  write(bytes: Uint8Array): void {
    if (this.filled + bytes.length > this.buffer.length) {
      const larger = Buffer.allocUnsafeSlow(2 * (this.filled + bytes.length));
      this.buffer.copy(larger, 0, 0, this.filled);
      this.buffer = larger;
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
      if (type === errorResponse || withheld.has(type)) this.remove(this.kept, end);
      else [this.kept, this.isComplete] = [end, type === commandComplete];
    }
  }

  take(): Uint8Array<ArrayBuffer> {
    const messages = new Uint8Array(this.buffer.subarray(0, this.kept));
    this.remove(0, this.kept);
    this.kept = 0;
    return messages;
  }

  private remove(start: number, end: number): void {
    this.buffer.copyWithin(start, end, this.filled);
    this.filled -= end - start;
  }
}
