import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { printedName } from '../../catalog/quoting.js';
import { Engine, type EngineSite } from './engine.js';

/** The scratch folder, and the first worker. That takes longest to start, so it does while all else is loaded. */
export class Site implements EngineSite {
  readonly scratch = mkdtempSync(join(tmpdir(), 'pgspan-'));
  readonly searchPath: string;
  readonly firstEngine: Promise<Engine>;

  constructor(schemas: readonly string[]) {
    process.once('exit', this.removeScratch);
    this.searchPath = ['public', ...schemas.map(printedName)].join(', ');
    this.firstEngine = Engine.start(this, undefined);
    this.firstEngine.catch(() => {});
  }

  async close(): Promise<void> {
    await (await this.firstEngine.catch(() => undefined))?.stop();
    this.removeScratch();
  }

  private readonly removeScratch = (): void => {
    process.off('exit', this.removeScratch);
    rmSync(this.scratch, { recursive: true, force: true, maxRetries: 3 });
  };
}
