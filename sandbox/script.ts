import { constants } from 'node:os';
import { type Cleanup, withCleanup } from './cleanup.js';
import { maskUserSettings } from './environment.js';

/** Runs a program's work away from the user's accounts, and cleans up after it even if it is interrupted. */
export async function runScript(work: (cleanup: Cleanup) => Promise<void>): Promise<void> {
  maskUserSettings();
  let interrupted = false;
  const interruption = new Promise<void>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM'] as const) {
      process.on(signal, () => {
        // npm and tsx pass on a Ctrl-C that this process has had already, so a repeat must not end the clean-up.
        interrupted = true;
        process.exitCode = 128 + constants.signals[signal];
        resolve();
      });
    }
  });
  await withCleanup((cleanup) => Promise.race([work(cleanup), interruption]));
  if (interrupted) process.exit();
}
