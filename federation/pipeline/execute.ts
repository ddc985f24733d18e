import type { OutputSink, Visit } from '../connection/lease.js';
import type { Fetched } from '../fetch/fetch-reads.js';
import { explained } from '../sql/statements.js';
import { type InsertedRows, startBulkInsert } from './bulk-insert.js';
import { conclude, statementVisit, withoutRowLimit } from './client-statement.js';
import { visitWhileChecking } from './deferred-checks.js';
import type { Execution } from './execution.js';
import type { Planned, PlannedRead } from './plan.js';
import { type Rehearsed, rehearse } from './rehearsal.js';
import type { Reply } from './request.js';

/** The execute stage: Postgres runs the statement on the feeds. */

/** What is left for the commit stage to do. */
export type Effect = { readonly kind: 'none'; readonly reply: Reply } | Rehearsed | InsertedRows;

const discard = async (): Promise<void> => {};

export async function execute(planned: Planned, fetched: Fetched, execution: Execution): Promise<Effect> {
  switch (planned.kind) {
    case 'read':
      return { kind: 'none', reply: await executeRead(planned, fetched, execution) };
    case 'rehearsal':
      return rehearse(planned, execution);
    case 'bulk insert':
      return startBulkInsert(planned, fetched, execution);
  }
}

async function executeRead(planned: PlannedRead, fetched: Fetched, execution: Execution): Promise<Reply> {
  const { connection, call, run } = execution;
  const { explain, preparedSql, fixedPlan } = planned;
  const query = explain ? explained(planned.query) : planned.query;
  const sql = preparedSql || query.text.sql;
  const statement = { kind: 'feed', sql, feeds: run.offers(), plan: fetched.plan ?? fixedPlan } as const;
  if (!explain) {
    const visit = (output: OutputSink): Visit => statementVisit(query, statement, execution, { output });
    return conclude(query, await visitWhileChecking(visit, execution), connection);
  }
  const visit = statementVisit(query, statement, { ...execution, call: withoutRowLimit(call) }, { output: discard });
  return conclude(query, { ...(await connection.lease.visit(visit)), output: new Uint8Array() }, connection);
}
