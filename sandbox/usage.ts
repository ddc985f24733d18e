import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { RunningPgspan } from './pgspan.js';

/** Linux counts CPU time in hundredths of a second. */
const millisecondsPerTick = 10;

/** What Linux tells of a process. pgspan's workers are threads, so they are included. */
export class Usage {
  constructor(readonly pid: number) {}

  static of({ configFile }: RunningPgspan): Usage {
    return new Usage(Number(execFileSync('pgrep', ['-P', String(process.pid), '-f', configFile])));
  }

  cpuMilliseconds(): number {
    const afterName = this.#read('stat').replace(/^.*\) /s, '');
    const [user, system] = afterName.split(' ').slice(11);
    return (Number(user) + Number(system)) * millisecondsPerTick;
  }

  megabytes(): number {
    return this.#memory('VmRSS');
  }

  /** The most resident memory since the process began. */
  peakMegabytes(): number {
    return this.#memory('VmHWM');
  }

  #memory(field: string): number {
    return Math.round(Number(new RegExp(`${field}:\\s*(\\d+)`).exec(this.#read('status'))?.[1]) / 1024);
  }

  #read(file: string): string {
    return readFileSync(`/proc/${this.pid}/${file}`, 'utf8');
  }
}
