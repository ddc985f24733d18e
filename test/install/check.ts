// Installs pgspan outside the checkout, from a tarball and from git, and has each copy answer the join. It needs the
// npm registry and takes a minute, so it is not part of `npm test`. The copy from git is that of the last commit.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Cleanup } from '../../sandbox/cleanup.js';
import { revenueByCountry, shop } from '../../sandbox/datasets/shop.js';
import { loadStores } from '../../sandbox/load-stores.js';
import { launchOpenSearch } from '../../sandbox/opensearch/launch-opensearch.js';
import { configFor, startPgspan } from '../../sandbox/pgspan.js';
import { assertAnswer, expectationFor } from '../../sandbox/reference/compare.js';
import { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { runOnWire } from '../../sandbox/reference/result.js';
import { tableShapes } from '../../sandbox/reference/shapes.js';
import { runScript } from '../../sandbox/script.js';

const checkout = fileURLToPath(new URL('../..', import.meta.url));

function npm(cwd: string, ...args: string[]): void {
  execFileSync('npm', [...args, '--loglevel=error'], { cwd, stdio: 'inherit' });
}

function emptyFolder(cleanup: Cleanup): string {
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-install-'));
  cleanup.defer(() => rmSync(folder, { recursive: true }));
  return folder;
}

function pack(cleanup: Cleanup): string {
  const folder = emptyFolder(cleanup);
  npm(checkout, 'pack', '--pack-destination', folder);
  return join(folder, String(readdirSync(folder)[0]));
}

/** Later releases of the AWS SDK drop Node 20 within the ranges that its own packages ask for, so it is bundled. */
function assertLockedAwsSdk(installed: string): void {
  const read = (...path: string[]) => JSON.parse(readFileSync(join(...path), 'utf8'));
  const locked = Object.entries(read(checkout, 'package-lock.json').packages).filter(([path]) =>
    /@(aws|smithy)/.test(path),
  );
  assert.notEqual(locked.length, 0);
  for (const [path, { version }] of locked) assert.equal(read(installed, path, 'package.json').version, version, path);
}

/** Returns the installed command. */
function install(source: string, cleanup: Cleanup): string {
  const folder = emptyFolder(cleanup);
  writeFileSync(join(folder, 'package.json'), '{}');
  npm(folder, 'install', '--no-audit', '--no-fund', '--engine-strict', source);
  assertLockedAwsSdk(join(folder, 'node_modules/pgspan'));
  return join(folder, 'node_modules/.bin/pgspan');
}

await runScript(async (cleanup) => {
  const sources = [pack(cleanup), `git+${pathToFileURL(checkout)}`];
  const commands = new Map(sources.map((source) => [source, install(source, cleanup)]));
  const { url, stop } = await launchOpenSearch();
  cleanup.defer(stop);
  const fixture = shop({ customers: 100, orders: 500 });
  const endpoints = await loadStores(fixture, url, cleanup);
  const plain = cleanup.use(new PlainPostgres());

  for (const [source, command] of commands) {
    const pgspan = cleanup.use(await startPgspan(configFor(fixture, endpoints), command));
    await plain.load({ ...fixture, cases: [] }, endpoints.prefix, await tableShapes(pgspan));
    const client = await pgspan.connect();
    const answer = await runOnWire(client, 'simple', revenueByCountry).finally(() => client.end());
    assertAnswer(answer, await expectationFor(revenueByCountry, (sql) => plain.run(sql)));
    console.log(`Installed from ${source}, pgspan answers the join on Node ${process.version}.`);
  }
});
