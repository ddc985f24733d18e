import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { installed, installTimeoutMs, run } from '../programs.js';

/** The folder in which the packages of the package.json beside this file are installed. */
async function installNodeClients(): Promise<string> {
  const manifest = readFileSync(new URL('package.json', import.meta.url), 'utf8');
  return installed('node', manifest, (folder) => {
    writeFileSync(join(folder, 'package.json'), manifest);
    // Prisma's install script would download an engine from outside the registry.
    const options = ['--prefix', folder, '--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier'];
    return run('npm', ['install', ...options], { cwd: folder, timeoutMs: installTimeoutMs });
  });
}

export const nodeClients = await installNodeClients();

/** Loads one of those packages, untyped, since the type checker runs without them. */
export const load: NodeJS.Require = createRequire(join(nodeClients, 'package.json'));
