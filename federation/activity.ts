import { normalizeSync } from 'libpg-query';
import { LRUCache } from 'lru-cache';
import type { Row } from '../catalog/table.js';
import { dollarsFor, type Tally } from './fetch/tally.js';
import type { StatementReport } from './observer.js';
import { tokensOf } from './sql/text.js';

/** What pgspan.activity and pgspan.statements show. Each user sees only their own. */

export interface Connection {
  readonly user: string;
  readonly processId: number;
  status(): { readonly application: string; readonly state: string; readonly statement: RunningStatement | undefined };
}

export interface RunningStatement {
  readonly text: string;
  readonly startedAt: number;
  readonly spent: () => Tally;
}

type Totals = Pick<StatementReport, 'milliseconds' | 'requests' | 'records' | 'readUnits'> & {
  readonly calls: number;
  readonly errors: number;
};

const statementsPerUser = 1000;
const longestText = 2000;
/** Past this, finding the constants would hold up other connections. */
const longestReadText = 100_000;
const nothing: Totals = { calls: 0, errors: 0, milliseconds: 0, requests: 0, records: 0, readUnits: 0 };

/** The statement with `$n` for each constant, and without comments, which can hold values too. */
export function withoutValues(sql: string): string {
  if (sql.length > longestReadText) return '(a very long statement)';
  try {
    const spaced = tokensOf(normalizeSync(sql)).map(({ text, start }, index, all) =>
      start > (all[index - 1]?.end ?? start) ? ` ${text}` : text,
    );
    return spaced.join('').slice(0, longestText).toWellFormed();
  } catch {
    return '(a statement that could not be parsed)';
  }
}

export class Activity {
  readonly connections = new Set<Connection>();
  private readonly totals = new Map<string, LRUCache<string, Totals>>();

  constructor(private readonly onStatement: ((report: StatementReport) => void) | undefined) {}

  record(report: StatementReport): void {
    const statements = this.totals.get(report.user) ?? new LRUCache<string, Totals>({ max: statementsPerUser });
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

  connectionRows(user: string): Row[] {
    return [...this.connections]
      .filter((connection) => connection.user === user)
      .map(({ processId, status }) => {
        const { application, state, statement } = status();
        const spent = statement?.spent();
        const started = statement && new Date(statement.startedAt).toISOString();
        const values = [
          processId,
          user,
          application,
          state,
          statement?.text,
          started,
          spent?.requests,
          spent?.records,
          spent?.readUnits,
        ];
        return values.map((value) => (value === undefined ? null : String(value)));
      });
  }

  statementRows(user: string): Row[] {
    return Array.from(
      this.totals.get(user) ?? [],
      ([text, { calls, errors, milliseconds, requests, records, readUnits }]) =>
        [text, calls, errors, milliseconds.toFixed(3), requests, records, readUnits, dollarsFor(readUnits)].map(String),
    );
  }
}
