import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import type { Cleanup } from '../../../sandbox/cleanup.js';

/** Postgres and PgBouncer refuse to run as root, so root runs them as nobody. */
export const asServerUser = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : {};

export function scratchFolder(cleanup: Cleanup): string {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-clients-'));
  if (asServerUser.uid) chownSync(folder, asServerUser.uid, asServerUser.gid);
  cleanup.defer(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Starts a server and waits until its log says `ready`. */
export async function startServer(
  [command, ...args]: readonly [string, ...string[]],
  ready: string,
  cleanup: Cleanup,
  env: Record<string, string> = {},
  user = asServerUser,
): Promise<ChildProcess> {
  const server = spawn(command, args, {
    ...user,
    cwd: tmpdir(),
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const exited = once(server, 'close');
  cleanup.defer(() => {
    server.kill('SIGINT');
    return exited;
  });
  await new Promise<void>((resolve, reject) => {
    let log = '';
    const read = (chunk: Buffer): void => {
      log = (log + chunk).slice(-4000);
      if (log.includes(ready)) resolve();
    };
    server.stdout.on('data', read);
    server.stderr.on('data', read);
    exited.then(() => reject(new Error(`${command} ended before it was ready:\n${log}`)), reject);
  });
  return server;
}

/** The environment in which a program finds the libraries that were unpacked with it. */
export function librariesOf(root: string): Record<string, string> {
  const folders = readdirSync(join(root, 'usr/lib')).map((name) => join(root, 'usr/lib', name));
  return { LD_LIBRARY_PATH: folders.join(':') };
}

export async function connect(url: string, cleanup: Cleanup): Promise<pg.Client> {
  const client = new pg.Client(url);
  await client.connect();
  cleanup.defer(() => client.end());
  return client;
}

/** A copy of an installation that the server's user can reach, wherever the checkout is. */
export async function reachable(installation: string, scratch: string): Promise<string> {
  const copy = join(scratch, 'installation');
  await cp(installation, copy, { recursive: true, verbatimSymlinks: true });
  return copy;
}
