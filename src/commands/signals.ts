import { constants } from 'node:os';

/**
 * Lets SIGINT and SIGTERM end the process at once, through its exit handlers. The returned function hands the next
 * signal to a handler that stops gently; the one after that ends the process again.
 */
export function trapSignals(): (handler: (exitCode: number) => void) => void {
  let gentle: ((exitCode: number) => void) | undefined;
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.on(signal, () => {
      const handler = gentle ?? process.exit;
      gentle = undefined;
      handler(128 + constants.signals[signal]);
    });
  }
  return (handler) => {
    gentle = handler;
  };
}
