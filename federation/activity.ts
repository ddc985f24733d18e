import { LRUCache } from 'lru-cache';
import type { User } from '../catalog/access.js';
import type { Peer } from '../protocol/session.js';
import type { StatementReport } from './observer.js';

/** The server's record of its connections, and of the statements that they have run. */

export interface Identity {
  readonly user: User;
  readonly processId: number;
  readonly peer?: Peer | undefined;
  /** Set for a session that the server opened itself, as it does to refresh a materialized view. */
  readonly isBackground?: boolean;
}

/** What other connections can see of a session, and do to it. */
export interface SessionHandle {
  readonly identity: Identity;
  status(): BackendStatus;
  cancel(): void;
  /** Resolves when the connection has ended and freed all that it held. */
  terminate(): Promise<void>;
}

/** Times are in milliseconds since 1970. */
export interface BackendStatus {
  readonly application: string;
  readonly state: 'active' | 'idle' | 'idle in transaction' | 'idle in transaction (aborted)';
  readonly waitEvent: WaitEvent | undefined;
  readonly connectedAt: number;
  readonly transactionStartedAt: number | undefined;
  readonly stateChangedAt: number;
  /** The running or last text as the client sent it, values included. It must reach no log. */
  readonly query: string;
  readonly queryStartedAt: number | undefined;
  readonly statement: RunningStatement | undefined;
}

/** The type of each wait event. Those that Postgres lacks are named as an extension's would be. */
export const waitEventTypes = {
  ClientRead: 'Client',
  ClientWrite: 'Client',
  PgSleep: 'Timeout',
  PgspanStore: 'Extension',
  PgspanWorker: 'Extension',
} as const;

export type WaitEvent = keyof typeof waitEventTypes;

type Reads = Pick<StatementReport, 'requests' | 'records' | 'readUnits'>;

export interface RunningStatement extends Reads {
  /** With `$n` in place of every constant. */
  readonly text: string;
  readonly startedAt: number;
}

export interface StatementTotals extends Reads {
  readonly calls: number;
  readonly errors: number;
  readonly milliseconds: number;
}

const statementsPerUser = 1000;
const nothing: StatementTotals = { calls: 0, errors: 0, milliseconds: 0, requests: 0, records: 0, readUnits: 0 };

export class Activity {
  readonly connections = new Set<SessionHandle>();
  private readonly totals = new Map<string, LRUCache<string, StatementTotals>>();

  constructor(private readonly onStatement: ((report: StatementReport) => void) | undefined) {}

  record(report: StatementReport): void {
    const statements = this.totals.get(report.user) ?? new LRUCache({ max: statementsPerUser });
    const before = statements.get(report.statement) ?? nothing;
    this.totals.set(report.user, statements);
    statements.set(report.statement, {
      calls: before.calls + 1,
      errors: before.errors + Number(report.code !== undefined),
      milliseconds: before.milliseconds + report.milliseconds,
      requests: before.requests + report.requests,
      records: before.records + report.records,
      readUnits: before.readUnits + report.readUnits,
    });
    this.onStatement?.(report);
  }

  /** By the statement's text, with `$n` in place of every constant. */
  totalsOf(user: string): [string, StatementTotals][] {
    return [...(this.totals.get(user) ?? [])];
  }
}
