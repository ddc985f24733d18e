import type { Internals, Linker, Pointer, WasmFunction } from './internals.js';

/** The settings that must act otherwise here than Postgres has them act. */

/** Where `config_generic` has the hooks of a text setting. */
const hookOffsets = { check: 104, assign: 108 };
/** Where it has the hook that prints an integer setting. */
const showHookOffset = 120;
const signatures = { check: 'ippi', assign: 'vpp' };
const foreignTableKind = 2;

/** The C library accepts any locale's name, and formats as in "C". American names of days and digits are the same. */
const knownLocales = {
  lc_monetary: /^(|POSIX|C(\.utf-?8)?)$/i,
  lc_numeric: /^(|POSIX|(C|en_US)(\.utf-?8)?)$/i,
  lc_time: /^(|POSIX|(C|en_US)(\.utf-?8)?)$/i,
};

/** Returns the function that puts an encoding into effect, which setting `client_encoding` then no longer does. */
export function hookSettings(wasm: Internals, linker: Linker, maxConnections: number): (encoding: number) => void {
  const recordOf = (setting: string): Pointer => wasm._find_option(wasm.stringToNewUTF8(setting), 0, 1, 0);
  const replaceHook = (setting: string, kind: keyof typeof hookOffsets, hook: WasmFunction): WasmFunction => {
    const slot = recordOf(setting) + hookOffsets[kind];
    const original = linker.functionAt(wasm.getValue(slot, 'i32'));
    wasm.setValue(slot, wasm.addFunction(hook, signatures[kind]), 'i32');
    return original;
  };
  const cell = wasm._malloc(4);
  const pointerTo = (value: number): Pointer => {
    wasm.setValue(cell, value, 'i32');
    return cell;
  };

  const detail = wasm.stringToNewUTF8('pgspan has no locale but "C".');
  for (const [setting, known] of Object.entries(knownLocales)) {
    replaceHook(setting, 'check', (value) => {
      wasm.setValue(wasm._GUC_check_errdetail_string, detail, 'i32');
      return Number(known.test(wasm.UTF8ToString(wasm.getValue(value, 'i32'))));
    });
  }

  // The server's limit is only shown. As the setting's value, it would size each worker's shared memory.
  const shownLimit = wasm.stringToNewUTF8(String(maxConnections));
  const showLimit = wasm.addFunction(() => shownLimit, 'p');
  wasm.setValue(recordOf('max_connections') + showHookOffset, showLimit, 'i32');

  // The only foreign tables are feeds, which stand for the rows of ordinary tables.
  const restrictKinds: WasmFunction = replaceHook('restrict_nonsystem_relation_kind', 'assign', (value, kinds) =>
    restrictKinds(value, pointerTo(wasm.getValue(kinds, 'i32') & ~foreignTableKind)),
  );

  const assignEncoding = replaceHook('client_encoding', 'assign', () => 0);
  return (encoding) => void assignEncoding(0, pointerTo(encoding));
}
