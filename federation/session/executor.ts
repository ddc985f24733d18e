import { serialize } from 'pg-protocol';
import { SqlState } from '../../catalog/errors.js';
import { grantedColumns } from '../../catalog/grants.js';
import type { FeedOffer, PlannedStatement } from '../engine/messages.js';
import type { Result } from '../engine/running-exchange.js';
import { commandComplete, parseRows, splitMessages, textRow } from '../engine/wire.js';
import { explainLines } from '../explain.js';
import { type Node, readNode } from '../plan/nodes.js';
import { buildPlanTree, type StoreTable } from '../plan/plan-tree.js';
import type { Feed } from '../run/feed.js';
import type { HourlyUse } from '../run/hourly-use.js';
import { prepareFeeds, previewFeeds, type TreeBuilder } from '../run/prepare-feeds.js';
import { Run } from '../run/run.js';
import { Tally } from '../run/tally.js';
import { type Explain, explained, type Query } from '../sql/statements.js';
import { withSourcePosition } from '../sql/text.js';
import { type Target, targetOf, unsupported, withoutRechecks } from '../write/target.js';
import type { Analyser } from './analyser.js';
import type { Backend, Visit } from './backend.js';
import { type Call, callMessages, plainCall, simpleMessages } from './call.js';
import type { Output, Shared } from './context.js';
import { StatementTables } from './statement-tables.js';
import type { Transaction } from './transaction.js';
import { untilUnopposed, Writing } from './writing.js';

/** What a cursor reads before its first FETCH says how much it wants. */
const firstCursorRows = 100;
const discard = async (): Promise<void> => {};

/** Takes one statement through Postgres: once to get its plan if it reads a store, and once more when the feeds are ready. */
export class Executor {
  /** What was read during the running or last statement, by its own run or by that of a cursor. */
  progress = new Tally();
  private readonly writing: Writing;

  constructor(
    private readonly shared: Shared,
    private readonly backend: Backend,
    private readonly transaction: Transaction,
    private readonly analyser: Analyser,
    private readonly output: Output,
  ) {
    this.writing = new Writing(backend, transaction, shared.committer);
  }

  /** Resolves to whether the portal is suspended, or to messages that are yet to be sent. `isLast`: only Sync follows. */
  execute(query: Query, call: Call | undefined, signal: AbortSignal, isLast = false): Promise<boolean | Buffer[]> {
    if (query.copiesIn) return this.withRun(signal, (run, tables) => this.copyIn(query, isLast, run, tables, signal));
    const once = (): Promise<boolean | Buffer[]> =>
      this.withRun(signal, (run, tables) => this.executeOnce(query, call, isLast, run, tables, signal));
    return query.leavesState && isLast ? untilUnopposed(once, signal) : once();
  }

  /** Returns the rows to send, or undefined if the statement reads no store and Postgres has answered for itself. */
  async explain(statement: Explain, call: Call | undefined, signal: AbortSignal): Promise<Buffer[] | undefined> {
    const whole = call && { ...call, portal: '', maxRows: 0 };
    // Tools that ask for XML or YAML draw the plan, and understand only Postgres's.
    const showsReads = statement.format === 'text' || statement.format === 'json';
    if (!showsReads && statement.analyze) {
      await this.execute(statement.whole, whole, signal);
      return undefined;
    }
    return this.withRun(signal, async (run, tables) => {
      const started = performance.now();
      const { query, result } = await this.attempt(statement.whole, whole, run, signal, showsReads);
      if (result.plan === undefined) {
        await this.conclude(query, result);
        return undefined;
      }
      const [tree, buildTree] = [readNode(result.plan), this.treeBuilder(tables)];
      if (statement.analyze && this.targetOf(tree))
        throw unsupported('EXPLAIN ANALYZE cannot change a store table', 'Leave out ANALYZE.');
      if (!call) await this.output.write((await this.analyser.describe(query, [], signal)).rows);
      const { plan, reports } = await (statement.analyze
        ? prepareFeeds(tree, buildTree, run)
        : previewFeeds(tree, buildTree, run));
      if (statement.analyze) {
        const inner = explained(query);
        const ended = await this.backend.visit({ ...this.fedVisit(inner, whole, run, signal, plan), output: discard });
        await this.conclude(inner, { ...ended, output: new Uint8Array() });
      }
      const totals = statement.analyze ? { tally: run.total, milliseconds: performance.now() - started } : undefined;
      // Requests hold keys, which a grant of some columns may not include.
      const verbose =
        statement.verbose &&
        reports.every(({ option }) => grantedColumns(run.host.role, option.reference.table.source.table) === 'all');
      const lines = explainLines(buildTree(tree, new Set()), reports, totals, { ...statement, verbose });
      return [...lines.map(textRow), commandComplete('EXPLAIN')];
    });
  }

  /** Sends messages about a portal or cursor that lives in the kept worker. */
  async forward(messages: Buffer, signal: AbortSignal): Promise<boolean> {
    return this.withRun(signal, async (run) => {
      const result = await this.backend.visit({
        body: Buffer.concat([messages, serialize.sync()]),
        signal,
        run,
        output: this.write,
      });
      await this.write(result.output);
      if (result.error) throw result.error;
      return result.suspended;
    });
  }

  private readonly write = async (bytes: Uint8Array): Promise<void> =>
    bytes.length > 0 ? this.output.write(bytes) : undefined;

  private async withRun<T>(signal: AbortSignal, work: (run: Run, tables: StatementTables) => Promise<T>): Promise<T> {
    const { backend } = this;
    const tables = new StatementTables(backend.snapshot, this.transaction.writes, this.shared.committer);
    const { role } = backend.identity.user;
    const runPlan = async (
      plan: string,
      feeds: readonly FeedOffer[],
      maxRows: number,
      output?: Visit['output'],
    ): Promise<Uint8Array> => {
      const sql = 'SELECT /* part of a plan */';
      const body = callMessages(sql, { ...plainCall, maxRows });
      const result = await backend.visit({
        body,
        signal,
        run,
        tentative: true,
        statement: { kind: 'feed', sql, feeds, plan },
        ...(output && { output }),
      });
      if (result.error) throw result.error;
      return result.output;
    };
    const run: Run = new Run({
      settings: this.transaction.settings,
      role,
      hour: this.shared.hours.get(role.name) as HourlyUse,
      scratch: this.shared.scratch,
      report: (usage) => this.progress.add(usage),
      table: (device) => tables.byDevice(device),
      select: async (plan, mostRows, feeds) => parseRows(await runPlan(plan, feeds, mostRows)),
      count: async (plan, feeds) => parseRows(await runPlan(plan, feeds, 0)).length,
      notice: (message, { message: detail }) =>
        this.output.notice({ code: SqlState.success, message, fields: { severity: 'NOTICE', detail } }),
    });
    const stop = (): void => run.fail(signal.reason);
    signal.addEventListener('abort', stop);
    try {
      return await work(run, tables);
    } catch (error) {
      run.fail(error);
      throw run.signal.reason;
    } finally {
      signal.removeEventListener('abort', stop);
      await backend.finish(run);
    }
  }

  private async executeOnce(
    written: Query,
    call: Call | undefined,
    isLast: boolean,
    run: Run,
    tables: StatementTables,
    signal: AbortSignal,
  ): Promise<boolean | Buffer[]> {
    const { query, result } = await this.attempt(written, call, run, signal, true);
    if (result.plan === undefined) return this.conclude(query, result);
    const statement = readNode(result.plan);
    const target = this.targetOf(statement);
    if (!target) {
      const fetchSize = query.cursor ? firstCursorRows : call?.maxRows || undefined;
      const { plan } = await prepareFeeds(statement, this.treeBuilder(tables), run, { fetchSize });
      // The arguments of EXECUTE are worked out anew for the second attempt, but the reads suit those of the first.
      const fixedPlan = plan ?? (query.executes ? result.plan : undefined);
      return this.conclude(query, await this.backend.visit(this.fedVisit(query, call, run, signal, fixedPlan)));
    }

    if (query.executes)
      throw unsupported(
        'EXECUTE cannot change a store table',
        'Send the statement itself, or have the driver prepare it.',
      );
    this.writing.requireReadCommitted(result.settings.transaction_isolation);
    const feed = this.targetFeed(target, run, tables);
    await prepareFeeds(withoutRechecks(statement), this.treeBuilder(tables), run, { target: feed.table });
    const whole = call && { ...call, portal: '', maxRows: 0 };
    const visit = (): Visit =>
      this.visitFor(query, whole, run, signal, {
        kind: 'feed',
        sql: query.text.sql,
        feeds: run.offers(),
        plan: undefined,
        writes: target.table.oid,
      });
    const answer = await this.writing.apply({ target, text: query.text, feed, visit }, isLast, run, signal);
    if (call?.maxRows) return [...answer].flatMap(splitMessages);
    return this.send(answer);
  }

  /** The data is taken whole before Postgres sees it, so that a slow client holds no worker. */
  private async copyIn(
    written: Query,
    isLast: boolean,
    run: Run,
    tables: StatementTables,
    signal: AbortSignal,
  ): Promise<boolean> {
    const visitFor = (query: Query, hasData: boolean): Visit =>
      this.visitFor(query, undefined, run, signal, { kind: 'copy', hasData });
    const { text, result } = await this.analyser.spelled(written.text, [], signal, (candidate) =>
      this.backend.visit({ ...visitFor({ ...written, text: candidate }, false), tentative: true }),
    );
    const query = { ...written, text };
    if (!result.copyResponse) return this.conclude(query, result);
    const table = result.copyTarget === undefined ? undefined : this.backend.snapshot.tableByOid(result.copyTarget);
    if (table) this.writing.requireReadCommitted(result.settings.transaction_isolation);

    const data = run.newSpool();
    for await (const bytes of this.output.copyIn(result.copyResponse)) {
      signal.throwIfAborted();
      data.append(Buffer.from(bytes));
    }
    const visit = (): Visit => ({ ...visitFor(query, true), data });
    if (!table) return this.conclude(query, await this.backend.visit(visit()));
    const target: Target = { table, command: 'insert', dependsOn: [] };
    return this.send(
      await this.writing.apply(
        { target, text, feed: this.targetFeed(target, run, tables), visit },
        isLast,
        run,
        signal,
      ),
    );
  }

  private targetOf(statement: Node): Target | undefined {
    return targetOf(statement, (oid) => this.backend.snapshot.tableByOid(oid));
  }

  private targetFeed({ table }: Target, run: Run, tables: StatementTables): Feed {
    return run.plannedFeed(
      tables.toChange(table.device),
      table.source.table.columns.map(({ name }) => name),
    );
  }

  private async send(answer: Iterable<Uint8Array>): Promise<boolean> {
    for (const messages of answer) await this.write(messages);
    return false;
  }

  private treeBuilder(tables: StatementTables): TreeBuilder {
    return (statement, filled) => {
      const tableByOid = (oid: number): StoreTable | undefined => {
        const table = tables.byOid(oid);
        return table && filled.has(table.device) ? undefined : table;
      };
      return buildPlanTree(statement, tableByOid, this.shared.builtins);
    };
  }

  /** The text by which the planner knows the statement. */
  private plannedSql({ executes, text }: Query): string {
    return (executes && this.backend.state.prepared.get(executes)) || text.sql;
  }

  private fedVisit(
    query: Query,
    call: Call | undefined,
    run: Run,
    signal: AbortSignal,
    plan: string | undefined,
  ): Visit {
    const statement = { kind: 'feed', sql: this.plannedSql(query), feeds: run.offers(), plan } as const;
    return this.visitFor(query, call, run, signal, statement);
  }

  private visitFor(
    query: Query,
    call: Call | undefined,
    run: Run,
    signal: AbortSignal,
    statement: PlannedStatement | undefined,
  ): Visit {
    return {
      body: call ? callMessages(query.text.sql, call) : simpleMessages(query.text.sql, query.parsed),
      // A prepared statement without parameters keeps its last plan, which may have been edited to suit other feeds.
      ...((query.leavesState || this.backend.irreplaceable) && { before: 'DISCARD PLANS' }),
      seeds: query.seeds,
      run,
      signal,
      statement,
      output: this.write,
      readsSettings: query.leavesState,
      ...((query.leavesState || call?.maxRows) && { keeps: ({ suspended }: Result) => query.leavesState || suspended }),
    };
  }

  /** Runs the statement, unless `capture` is set and it reads a store: then the result has its plan. */
  private async attempt(
    query: Query,
    call: Call | undefined,
    run: Run,
    signal: AbortSignal,
    capture: boolean,
  ): Promise<{ query: Query; result: Result }> {
    if (query.cursor === 'plain') this.transaction.requireBlock('DECLARE CURSOR');
    if (query.leavesState) {
      const parameters = call?.parameters.map((value) => Buffer.from(value?.subarray(0, 200) ?? [])) ?? [];
      this.transaction.prober.watchNamesIn([query.text.sql, ...parameters].join(' '));
    }
    const { text, result } = await this.analyser.spelled(query.text, call?.types ?? [], signal, (candidate) => {
      const tried = { ...query, text: candidate };
      const statement = capture ? ({ kind: 'capture', sql: this.plannedSql(tried) } as const) : undefined;
      return this.backend.visit({ ...this.visitFor(tried, call, run, signal, statement), tentative: true });
    });
    return { query: { ...query, text }, result };
  }

  private async conclude(query: Query, result: Result): Promise<boolean> {
    if (!result.error) this.transaction.requireIntactCursors();
    await this.write(result.output);
    if (result.error) throw withSourcePosition(result.error, query.text);
    if (query.leavesState) this.transaction.noteChange(result);
    return result.suspended;
  }
}
