/** What the federation tells of its work, for logs and metrics. */

export interface StatementReport {
  readonly user: string;
  readonly processId: number;
  /** With `$n` in place of every constant, so that it holds no values. */
  readonly statement: string;
  /** The SQLSTATE, if it failed. */
  readonly code: string | undefined;
  readonly milliseconds: number;
  readonly requests: number;
  readonly records: number;
  readonly bytes: number;
  readonly readUnits: number;
}

export interface WorkerHealth {
  /** Why a new statement could not be served now, if so. */
  readonly obstacle: string | undefined;
  readonly workers: number;
  /** Those that a connection holds, dedicated ones included. */
  readonly busyWorkers: number;
  readonly dedicatedWorkers: number;
  readonly maxDedicatedWorkers: number;
  readonly waitingStatements: number;
  /** Those of them that have waited for some seconds. */
  readonly delayedStatements: number;
  readonly memoryBytes: number;
  readonly maxMemoryBytes: number;
}

export interface Health extends WorkerHealth {
  readonly connections: number;
  readonly tables: number;
  /** The schemas whose store could not be listed at the last refresh. */
  readonly unreachableSchemas: readonly string[];
}
