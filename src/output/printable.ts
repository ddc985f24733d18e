const shortEscapes: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/** Stored text must not be able to steer the terminal or start a line of its own. */
export function printable(text: string): string {
  return text.replace(
    /\p{Cc}/gu,
    (control) => shortEscapes[control] ?? `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}
