// Node has WebAssembly, but TypeScript declares it only along with the browser's globals.
declare namespace WebAssembly {
  type Module = object;
  function compile(bytes: Uint8Array): Promise<Module>;
}
