import { Engine } from './engine.js';
import type { Seal } from './messages.js';
import { Pool } from './pool.js';
import { removeFolder } from './scratch-folder.js';
import type { Site } from './site.js';

/** A data directory with one catalog in it, and the workers that are copies of it. Copies agree on all object ids. */
export class Image {
  readonly pool: Pool;
  private users = 1;

  /** An image starts with one user, and closes when the last has released it, or else with its site. */
  constructor(
    readonly directory: string,
    first: Engine,
    private readonly site: Site,
    contents: Omit<Seal, 'kind' | 'saveImageAs'>,
  ) {
    const startEngine = async (signal: AbortSignal): Promise<Engine> => {
      const engine = await Engine.start(site, directory, signal);
      await engine.seal({ ...contents, saveImageAs: undefined });
      return engine;
    };
    this.pool = new Pool(first, startEngine, site);
    site.pools.add(this.pool);
  }

  retain(): void {
    this.users++;
  }

  release(): void {
    if (--this.users > 0) return;
    void this.pool.close().then(() => {
      this.site.pools.delete(this.pool);
      return removeFolder(this.directory);
    });
  }
}
