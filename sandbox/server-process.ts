import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

const startTimeoutMs = 300_000;

/**
 * A server under a shell that kills it with SIGKILL and cleans up when its standard input closes. That happens however
 * this process ends, even by SIGKILL.
 */
export class ServerProcess {
  private readonly guard;
  private readonly exited: Promise<unknown>;
  private lastOutput = '';

  constructor(command: readonly string[], cleanUp: readonly string[], options: object = {}) {
    const script = `
      exec 3<&0
      ${shellWords(command)} 2>&1 & server=$!
      { read -r _ <&3; kill -9 $server; } &
      wait $server
      ${shellWords(cleanUp)}`;
    this.guard = spawn('sh', ['-c', script], { ...options, detached: true, stdio: ['pipe', 'pipe', 'ignore'] });
    this.exited = once(this.guard, 'exit');
    this.guard.stdout.on('data', (chunk) => {
      this.lastOutput = (this.lastOutput + chunk).slice(-4000);
    });
  }

  /** Kills the server and throws if it never gets ready. */
  async until(isReady: () => Promise<boolean>): Promise<void> {
    const deadline = Date.now() + startTimeoutMs;
    while (!(await isReady())) {
      if (this.guard.exitCode !== null || Date.now() > deadline) {
        await this.kill();
        throw new Error(`The server did not start. Its last output:\n${this.lastOutput}`);
      }
      await sleep(250);
    }
  }

  async kill(): Promise<void> {
    this.guard.stdin.destroy();
    await this.exited;
  }
}

function shellWords(words: readonly string[]): string {
  return words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
}

export function succeeds(command: string, ...args: string[]): boolean {
  return spawnSync(command, args, { stdio: 'ignore', timeout: 20_000 }).status === 0;
}

export function run(command: string, ...args: string[]): void {
  if (spawnSync(command, args, { stdio: ['ignore', 2, 2] }).status !== 0) {
    throw new Error(`\`${command} ${args.join(' ')}\` failed.`);
  }
}
