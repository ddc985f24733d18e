import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { listenOnLoopback } from '../../../sandbox/loopback.js';
import { attempt, installed, installTimeoutMs, type Measured, run, type Shop, shopData } from '../harness.js';
import { passages, probe } from '../passages.js';

export const pythonFolder = fileURLToPath(new URL('.', import.meta.url));

/** The `bin` folder of a virtual environment that holds exactly what the lock file lists. */
export async function virtualEnvironment(name: string, lockFile: string): Promise<string> {
  const lock = resolve(pythonFolder, lockFile);
  const options = { timeoutMs: installTimeoutMs };
  const folder = await installed(name, readFileSync(lock, 'utf8'), async (into) => {
    await run('python3', ['-m', 'venv', into], options);
    await run(join(into, 'bin/pip'), ['install', '--quiet', 'uv==0.14.0'], options);
    await run(join(into, 'bin/uv'), ['pip', 'install', '--quiet', '--python', into, '--requirements', lock], options);
  });
  return join(folder, 'bin');
}

/** Runs one file of Python tests, and meanwhile serves it the shop's records and the relays' counts (see shop.py). */
export async function pytest(bin: string, file: string, shop: Shop, timeoutMs = 100_000): Promise<void> {
  let stop = (): void => {};
  let measured: Promise<Measured<void>> | undefined;
  const answers: Record<string, () => unknown> = {
    '/records': () => shopData,
    '/passages': () => ({ probe, passages }),
    '/start': () =>
      new Promise((started) => {
        measured = shop.measure(() => {
          started(null);
          return new Promise<void>((stopped) => {
            stop = stopped;
          });
        });
      }),
    '/stop': async () => {
      stop();
      return (await measured)?.reads;
    },
  };
  const server = createServer(async ({ url = '' }, response) => response.end(JSON.stringify(await answers[url]?.())));
  const port = String(await listenOnLoopback(server));
  const env = { ...shop.env, SHOP_URL: shop.url, SHOP_CONTROL_PORT: port, PYTHONDONTWRITEBYTECODE: '1' };
  try {
    const { status, stdout, stderr } = await attempt(join(bin, 'pytest'), [file], {
      cwd: pythonFolder,
      env,
      timeoutMs,
    });
    expect(status, stdout + stderr).toBe(0);
  } finally {
    server.close();
  }
}
