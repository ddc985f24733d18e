import { constants } from 'node:os';

type Handler = (signal: NodeJS.Signals) => void;

export function exitCodeOf(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/**
 * Lets SIGINT and SIGTERM end the process at once, through its exit handlers. The returned function hands the next
 * signal to a handler that stops gently; the one after that ends the process again.
 */
export function trapSignals(): (handler: Handler) => void {
  let gentle: Handler | undefined;
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.on(signal, () => {
      const handler = gentle ?? process.exit(exitCodeOf(signal));
      gentle = undefined;
      handler(signal);
    });
  }
  return (handler) => {
    gentle = handler;
  };
}
