import { afterSteps, type OutputSink, type Visit } from '../connection/visit.js';
import type { Result } from '../engine/running-exchange.js';
import type { Fetched } from '../fetch/fetch-reads.js';
import { explained, type Query } from '../sql/statements.js';
import { type InsertedRows, startBulkInsert } from './bulk-insert.js';
import { conclude, statementVisit, withoutRowLimit } from './client-statement.js';
import type { Planned, PlannedRead } from './plan.js';
import { type Rehearsed, rehearse } from './rehearsal.js';
import type { Execution, Reply } from './request.js';
import { type Staging, stage, stageFixedPlan } from './stage.js';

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

function stageRead(
  query: Query,
  { reads, preparedSql, fixedPlan: isBound }: PlannedRead,
  fixedPlan: string | undefined,
  execution: Execution,
): Promise<Staging> {
  const { connection, call, scope } = execution;
  const isCursor = query.cursor !== undefined || Boolean(call?.maxRows);
  if (fixedPlan !== undefined)
    return stageFixedPlan(fixedPlan, { isCursor, mayStartAgain: !isBound && reads.slices.size === 0 }, execution);
  const planWithSizes = async (): Promise<string | undefined> => {
    const feeds = scope.offers().map((offer) => ({ ...offer, bytes: undefined }));
    const visit = statementVisit(
      query,
      { kind: 'capture', sql: preparedSql || query.text.sql, feeds },
      execution,
      discard,
    );
    return (await connection.lease.visit({ ...visit, rollsBack: 'always' })).plan;
  };
  return stage(reads.tree, { isFixed: false, isCursor, planWithSizes }, execution);
}

async function executeRead(planned: PlannedRead, fetched: Fetched, execution: Execution): Promise<Reply> {
  const { connection, call, scope } = execution;
  const { explain, preparedSql, fixedPlan } = planned;
  const query = explain ? explained(planned.query) : planned.query;
  const sql = preparedSql || query.text.sql;
  const plan = fetched.plan ?? fixedPlan;
  const staging = await stageRead(query, planned, plan, execution);
  const statement = { kind: 'feed', sql, feeds: scope.offers(), plan, staged: staging.tables } as const;
  const asCalled = explain ? { ...execution, call: withoutRowLimit(call) } : execution;
  const visit = (output: OutputSink): Visit =>
    afterSteps(staging.steps, statementVisit(query, statement, asCalled, output));
  if (!explain) return conclude(query, await visitWhileChecking(visit, execution), connection);
  return conclude(query, { ...(await connection.lease.visit(visit(discard))), output: new Uint8Array() }, connection);
}

/**
 * Runs a statement in Postgres while its reads' deferred checks are under way. The client gets no row before the checks
 * so far have passed, so that the statement can still start again, and no result before those of later pages have.
 */
async function visitWhileChecking(
  visit: (output: OutputSink) => Visit,
  { connection: { lease, send }, scope }: Execution,
): Promise<Result> {
  const checks = scope.deferredChecks;
  if (!checks) return lease.visit(visit(send));
  const checkAll = (): Promise<unknown> => Promise.all(Array.from(checks, (check) => check()));
  const checked = checkAll();
  const settled = checked.catch(scope.fail);
  const output = async (bytes: Uint8Array): Promise<void> => {
    await settled;
    if (!scope.signal.aborted) await send(bytes);
  };
  const result = await lease.visit(visit(output));
  // After `settled`, so that the result follows the output that waited for it.
  await settled;
  await checked;
  await checkAll();
  return result;
}
