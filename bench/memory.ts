import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { RunningPgspan } from '../test/support/pgspan.js';

export interface MemoryWatch {
  readonly firstMegabytes: number;
  peakMegabytes(): number;
  close(): Promise<void>;
}

async function numberFrom(command: string, ...args: string[]): Promise<number> {
  return Number((await promisify(execFile)(command, args)).stdout);
}

/** Samples the server's resident memory five times a second. Its workers are threads, so this covers them. */
export async function watchMemory({ configFile }: RunningPgspan): Promise<MemoryWatch> {
  const pid = await numberFrom('pgrep', '-P', String(process.pid), '-f', configFile);
  const megabytes = async (): Promise<number> => (await numberFrom('ps', '-o', 'rss=', '-p', String(pid))) / 1024;
  const firstMegabytes = await megabytes();
  let peak = firstMegabytes;
  let watching = true;
  const watch = (async () => {
    while (await sleep(200, watching)) peak = Math.max(peak, await megabytes());
  })();
  return {
    firstMegabytes,
    peakMegabytes: () => peak,
    close() {
      watching = false;
      return watch;
    },
  };
}
