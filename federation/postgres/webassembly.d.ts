// Node has WebAssembly, but TypeScript declares it only along with the browser's globals.
declare namespace WebAssembly {
  class Module {
    constructor(bytes: unknown);
  }
  class Memory {
    constructor(limits: object);
    readonly buffer: ArrayBuffer;
    grow(pages: number): number;
  }
  class Table {
    constructor(limits: object);
    get(index: number): (...values: number[]) => number;
  }
  class Global {
    constructor(type: object, value: number);
    value: number;
  }
  class Instance {
    constructor(module: Module, imports: object);
    readonly exports: Readonly<Record<string, (...values: number[]) => unknown>>;
  }
  function instantiate(source: unknown, imports: object): Promise<unknown>;
}
