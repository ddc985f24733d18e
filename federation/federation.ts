import { rmSync } from 'node:fs';
import { mkdtemp, readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadModule } from 'libpg-query';
import { quoteName } from '../catalog/ddl.js';
import type { RelationDeclaration, ViewDeclaration } from '../catalog/declarations.js';
import type { Connector } from '../catalog/source.js';
import { builtinsFile } from './engine/template.js';
import { LiveCatalog } from './live-catalog.js';
import type { Login, Output, Shared } from './session/context.js';
import { Session } from './session/session.js';

export interface FederationOptions {
  readonly connectors: readonly Connector[];
  readonly views: readonly ViewDeclaration[];
  readonly relations: readonly RelationDeclaration[];
  /** The most PGlite workers that run at once. */
  readonly workers: number;
  /** How often the catalog is refreshed; 0 for never. */
  readonly refreshSeconds: number;
  /** Told of a store, table or refresh that failed while the rest goes on. */
  warn(problem: Error): void;
}

/** The stores as one Postgres database. Every interface runs its statements through a session of this. */
export class Federation {
  private timer: NodeJS.Timeout | undefined;
  private closed = false;

  private constructor(
    private readonly options: FederationOptions,
    private readonly shared: Shared,
  ) {
    process.once('exit', this.removeScratch);
  }

  /** Rejects if no store at all can be listed. */
  static async start(options: FederationOptions): Promise<Federation> {
    const builtins = JSON.parse(await readFile(builtinsFile, 'utf8'));
    const scratch = await mkdtemp(join(tmpdir(), 'pgspan-'));
    const searchPath = [
      'public',
      ...options.connectors.map(({ schema }) => (/^[a-z_][a-z\d_]*$/.test(schema) ? schema : quoteName(schema))),
    ].join(', ');
    const catalog = new LiveCatalog(options, { scratch, searchPath });
    const federation = new Federation(options, { catalog, builtins, scratch });
    try {
      await loadModule();
      await catalog.refresh();
    } catch (error) {
      await federation.close();
      throw error;
    }
    federation.scheduleRefresh();
    return federation;
  }

  readonly openSession = (login: Login, output: Output): Promise<Session> => Session.open(this.shared, login, output);

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.timer);
    await this.shared.catalog.close();
    await Promise.all(this.options.connectors.map((connector) => connector.close()));
    this.removeScratch();
  }

  private readonly removeScratch = (): void => {
    process.off('exit', this.removeScratch);
    rmSync(this.shared.scratch, { recursive: true, force: true, maxRetries: 3 });
  };

  private scheduleRefresh(): void {
    const { refreshSeconds, warn } = this.options;
    if (refreshSeconds === 0 || this.closed) return;
    const refresh = async (): Promise<void> => {
      await this.shared.catalog.refresh().catch((error: Error) => this.closed || warn(error));
      this.scheduleRefresh();
    };
    this.timer = setTimeout(refresh, refreshSeconds * 1000).unref();
  }
}
