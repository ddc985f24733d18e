/**
 * Postgres stops a statement when a flag in its memory is set, but a busy worker runs no JavaScript that could set it.
 * Marking the memory as shared lets the main thread do so. Every module that imports the memory must say the same.
 */

const importSection = 2;
/** The import's module and name, each after its length, and then its kind. */
const memoryImport = Buffer.from('\x03env\x06memory\x02', 'latin1');
const hasMaximum = 1;
const sharedWithMaximum = 3;
/** 2 GiB, which is what PGlite asks for. */
const maximumPages = 32768;
const pageBytes = 65_536;
/** PGlite's own 128 MB would let every worker use that much without asking. */
export const initialMemoryBytes = 48 * 1024 * 1024;

function readUnsigned(bytes: Uint8Array, start: number): { value: number; end: number } {
  let [value, end] = [0, start];
  for (let more = true; more; end++) {
    value += ((bytes[end] as number) & 0x7f) * 2 ** (7 * (end - start));
    more = (bytes[end] as number) >= 0x80;
  }
  return { value, end };
}

function unsigned(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...unsigned(value >>> 7)];
}

export function withSharedMemory(module: ArrayBufferView): Uint8Array {
  const bytes = Buffer.from(module.buffer, module.byteOffset, module.byteLength);
  for (let section = 8; section < bytes.length; ) {
    const { value: size, end: start } = readUnsigned(bytes, section + 1);
    const found = bytes[section] === importSection ? bytes.subarray(start, start + size).indexOf(memoryImport) : -1;
    if (found >= 0) {
      const flags = start + found + memoryImport.length;
      const { value: minimum, end: minimumEnd } = readUnsigned(bytes, flags + 1);
      const end = (bytes[flags] as number) & hasMaximum ? readUnsigned(bytes, minimumEnd).end : minimumEnd;
      const initialPages = Math.min(minimum, initialMemoryBytes / pageBytes);
      const limits = [sharedWithMaximum, ...unsigned(initialPages), ...unsigned(maximumPages)];
      const newSize = Buffer.from(unsigned(size + limits.length - (end - flags)));
      return Buffer.concat([
        bytes.subarray(0, section + 1),
        newSize,
        bytes.subarray(start, flags),
        Buffer.from(limits),
        bytes.subarray(end),
      ]);
    }
    section = start + size;
  }
  return bytes;
}

/**
 * Makes this thread's PGlite create a shared memory, and load its extensions to match. Growth that `mayGrow` refuses is
 * a failed malloc to Postgres.
 */
export function shareMemoryInThisThread(mayGrow: (bytes: number) => boolean): void {
  const { Memory, Module, instantiate } = WebAssembly;
  const { grow } = Memory.prototype;
  Memory.prototype.grow = function (pages: number): number {
    if (!mayGrow(pages * pageBytes)) throw new RangeError('out of memory');
    return grow.call(this, pages);
  };
  const marked = (source: unknown): unknown => (ArrayBuffer.isView(source) ? withSharedMemory(source) : source);
  Object.assign(WebAssembly, {
    Memory: new Proxy(Memory, { construct: (_, [limits]) => new Memory({ ...limits, shared: true }) }),
    Module: new Proxy(Module, { construct: (_, [source]) => new Module(marked(source)) }),
    instantiate: (source: unknown, imports: object) => instantiate(marked(source), imports),
  });
}
