import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writevSync } from 'node:fs';
import { join } from 'node:path';
import { SqlError, SqlState } from '../../catalog/errors.js';

const memoryBytes = 4 * 1024 * 1024;

/** Bytes that are written once and read any number of times: in memory while they are few, then in a file. */
export class Spool {
  length = 0;
  private chunks: Buffer[] = [];
  private file: number | undefined;

  constructor(
    private readonly folder: string,
    /** Told before the file grows. It may throw. */
    private readonly onGrowth: (bytes: number) => void,
  ) {}

  get inMemory(): boolean {
    return this.file === undefined;
  }

  append(bytes: Buffer): void {
    this.chunks.push(bytes);
    this.length += bytes.length;
    if (this.length > memoryBytes) this.spill();
  }

  read(position: number, limit: number): Uint8Array {
    const bytes = new Uint8Array(Math.min(limit, this.length - position));
    if (this.file !== undefined) return bytes.subarray(0, readSync(this.file, bytes, 0, bytes.length, position));
    if (this.chunks.length > 1) this.chunks = [Buffer.concat(this.chunks)];
    this.chunks[0]?.copy(bytes, 0, position);
    return bytes;
  }

  clear(): void {
    if (this.file !== undefined) closeSync(this.file);
    this.file = undefined;
    this.chunks = [];
    this.length = 0;
  }

  private spill(): void {
    const chunks = this.chunks.splice(0);
    const bytes = chunks.reduce((sum, { length }) => sum + length, 0);
    this.onGrowth(bytes);
    try {
      if (this.file === undefined) {
        const path = join(this.folder, `spool-${randomUUID()}`);
        this.file = openSync(path, 'wx+', 0o600);
        // Without a name, the file cannot outlive the process.
        unlinkSync(path);
      }
      if (writevSync(this.file, chunks) < bytes) throw new Error('the disk is full');
    } catch (cause) {
      const hint = 'Free some space in the temporary folder, or set TMPDIR to a larger one.';
      throw new SqlError(SqlState.diskFull, `could not keep rows on disk: ${(cause as Error).message}`, { hint });
    }
  }
}
