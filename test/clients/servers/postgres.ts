import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Cleanup } from '../../../sandbox/cleanup.js';
import { postgresPrefix } from '../postgres-programs.js';
import { asServerUser, reachable, scratchFolder, startServer } from './server.js';

/** Starts an empty Postgres, and returns its URL. */
export async function startPostgres(cleanup: Cleanup): Promise<string> {
  const scratch = scratchFolder(cleanup);
  const programs = join(await reachable(postgresPrefix, scratch), 'bin');
  const data = join(scratch, 'data');
  const options = ['--no-sync', '--no-locale', '--encoding=UTF8', '--auth=trust', '--username=postgres', data];
  await promisify(execFile)(join(programs, 'initdb'), options, { ...asServerUser, cwd: scratch });
  // It trusts whoever connects, so it listens only on a socket in a private folder.
  await startServer([join(programs, 'postgres'), '-D', data, '-h', '', '-k', scratch], 'ready to accept', cleanup);
  return `postgresql://postgres@/postgres?host=${scratch}`;
}
