// Node has WebAssembly, but TypeScript declares it only along with the browser's globals.
declare namespace WebAssembly {
  class Module {
    constructor(bytes: unknown);
  }
  class Memory {
    constructor(limits: object);
  }
  function compile(bytes: Uint8Array): Promise<Module>;
  function instantiate(source: unknown, imports: object): Promise<unknown>;
}
