import type { ViewDeclaration } from '../catalog/declarations.js';
import type { Connector } from '../catalog/source.js';

export interface FederationOptions {
  readonly connectors: readonly Connector[];
  readonly views: readonly ViewDeclaration[];
  /** The most PGlite workers that run at once. */
  readonly workers: number;
  /** How often the catalog is refreshed; 0 for never. */
  readonly refreshSeconds: number;
  /** Told of a store, table or refresh that failed while the rest goes on. */
  warn(problem: Error): void;
}
