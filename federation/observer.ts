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

export interface Health {
  readonly connections: number;
  readonly workers: number;
  readonly busyWorkers: number;
  readonly waitingStatements: number;
  readonly tables: number;
  /** The schemas whose store could not be listed at the last refresh. */
  readonly unreachableSchemas: readonly string[];
}
