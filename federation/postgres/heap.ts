import type { Internals, Pointer } from './internals.js';

/** Reads Postgres's structures in the WebAssembly memory. */

/** Places in `MemoryContextData`. */
const memoryContext = { firstChild: 20, nextSibling: 28, name: 32, identifier: 36 };
/** The size of `HTAB`. A table's name is stored right behind it, and is also the identifier of its memory context. */
const hashTableBytes = 44;
const hashScanBytes = 32;
const hashRemove = 2;

export class Heap {
  private viewed: Uint8Array | undefined;
  private latest = new DataView<ArrayBufferLike>(new ArrayBuffer(0));

  constructor(readonly wasm: Internals) {}

  /** A view lasts only until the memory grows. */
  get view(): DataView {
    if (this.viewed !== this.wasm.HEAPU8) {
      this.viewed = this.wasm.HEAPU8;
      this.latest = new DataView(this.viewed.buffer);
    }
    return this.latest;
  }

  /** Reads an int, an enum or a pointer. */
  int(address: Pointer): number {
    return this.view.getInt32(address, true);
  }

  /** Reads the string that the pointer at `address` points to. */
  text(address: Pointer): string {
    return this.wasm.UTF8ToString(this.int(address));
  }

  /** Lends `action` the text as a C string, or NULL. */
  withText<T>(text: string | null, action: (pointer: Pointer) => T): T {
    const pointer = text === null ? 0 : this.wasm.stringToNewUTF8(text);
    try {
      return action(pointer);
    } finally {
      this.wasm._free(pointer);
    }
  }

  /** The addresses that have this value, in rising order, among the static variables and then on the stack. */
  staticAddresses(value: ArrayBufferView): Pointer[] {
    const memory = Buffer.from(this.wasm.HEAPU8.buffer, 0, this.wasm.stackSave());
    const bytes = Buffer.from(value.buffer);
    const found: Pointer[] = [];
    for (let at = memory.indexOf(bytes); at >= 0; at = memory.indexOf(bytes, at + 1)) found.push(at);
    if (found.length === 0) throw new Error("one of Postgres's static variables was not found");
    return found;
  }

  /** Postgres exports none of its static hash tables, but each has a memory context that is named after it. */
  hashTable(name: string): HashTable {
    for (const pending = [this.int(this.wasm._TopMemoryContext)]; pending.length > 0; ) {
      const context = pending.pop() as Pointer;
      if (context === 0) continue;
      if (
        this.text(context + memoryContext.name) === 'dynahash' &&
        this.text(context + memoryContext.identifier) === name
      )
        return new HashTable(this.wasm, this.int(context + memoryContext.identifier) - hashTableBytes);
      pending.push(this.int(context + memoryContext.firstChild), this.int(context + memoryContext.nextSibling));
    }
    throw new Error(`Postgres has no hash table "${name}"`);
  }
}

export class HashTable {
  private readonly scan: Pointer;

  constructor(
    private readonly wasm: Internals,
    private readonly table: Pointer,
  ) {
    this.scan = wasm._malloc(hashScanBytes);
  }

  get size(): number {
    return Number(this.wasm._hash_get_num_entries(this.table));
  }

  entries(): Pointer[] {
    const { wasm, scan } = this;
    const entries: Pointer[] = [];
    if (this.size === 0) return entries;
    wasm._hash_seq_init(scan, this.table);
    for (let entry = wasm._hash_seq_search(scan); entry !== 0; entry = wasm._hash_seq_search(scan)) entries.push(entry);
    return entries;
  }

  remove(key: Pointer): void {
    this.wasm._hash_search(this.table, key, hashRemove, 0);
  }
}
