import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Identity, Login, Output } from '../client.js';
import { Connection } from '../connection/connection.js';
import { cancelled, startDeadline } from '../connection/deadline.js';
import type { Shared } from '../connection/shared.js';
import { emptyQueryResponse } from '../engine/wire.js';
import type { Tally } from '../fetch/tally.js';
import { checkSyntax } from '../pipeline/analyser.js';
import { classify } from '../pipeline/classify.js';
import { runStatement } from '../pipeline/pipeline.js';
import { withRestarts } from '../pipeline/restart.js';
import { type Binding, ExtendedQueries } from './extended-queries.js';
import { Recorder } from './recorder.js';

/** Answers one client's messages. Its statements go down the pipeline. */
export class Session {
  private readonly extended: ExtendedQueries;
  private readonly recorder: Recorder;
  private deadline: NodeJS.Timeout | undefined;
  private cancelling = new AbortController();
  private running: Promise<unknown> | undefined;
  private ended = false;

  private constructor(private readonly connection: Connection) {
    this.recorder = new Recorder(connection);
    this.extended = new ExtendedQueries(connection, this.recorder);
  }

  static async open(shared: Shared, identity: Identity, settings: Login['settings'], output: Output): Promise<Session> {
    return new Session(await Connection.open(shared, identity, settings, output));
  }

  get status(): 'I' | 'T' | 'E' {
    return this.connection.transaction.status;
  }

  progress(): Pick<Tally, 'requests' | 'records' | 'readUnits'> {
    return this.connection.progress;
  }

  query(sql: string): Promise<void> {
    const { connection } = this;
    return this.guarded(async (signal) => {
      connection.preparedStatements.delete('');
      const statements = classify(sql, connection.lease.snapshot);
      if (statements.length === 0) await connection.send(emptyQueryResponse);
      // Postgres runs none of a text that has a syntax error.
      for (const statement of statements.length > 1 ? statements : []) {
        if (statement.kind === 'query' && !statement.parsed) await checkSyntax(statement, connection, signal);
      }
      for (const statement of statements) {
        connection.lease.enter();
        this.restartDeadline();
        const request = {
          classify: () => statement,
          call: undefined,
          isLast: () => statement === statements.at(-1),
          signal,
        };
        const reply = await this.recorder.record(statement, () => runStatement(request, connection));
        if (reply.kind === 'unsent') await connection.send(Buffer.concat(reply.messages));
      }
      await this.endImplicitTransaction(signal);
    });
  }

  parse(name: string, sql: string, types: readonly number[]): Promise<void> {
    return this.guarded((signal) => this.extended.parse(name, sql, types, signal));
  }

  bind(binding: Binding): Promise<void> {
    return this.guarded((signal) => this.extended.bind(binding, signal));
  }

  describe(kind: 'statement' | 'portal', name: string, executeFollows = false): Promise<void> {
    return this.guarded((signal) => this.extended.describe(kind, name, executeFollows, signal));
  }

  async execute(portal: string, maxRows: number, syncFollows: () => Promise<boolean>): Promise<void> {
    // How a write commits depends on the next message, and the wait for that is no part of the statement's time.
    if (this.status === 'I' && this.extended.mayWrite(portal)) await syncFollows();
    return this.guarded((signal) => this.extended.execute(portal, maxRows, syncFollows, signal));
  }

  close(kind: 'statement' | 'portal', name: string): Promise<void> {
    return this.guarded((signal) => this.extended.close(kind, name, signal));
  }

  sync(): Promise<void> {
    return this.guarded((signal) => this.endImplicitTransaction(signal));
  }

  fail(): Promise<void> {
    this.connection.heldDescription = undefined;
    return this.guarded(() => this.connection.transaction.fail());
  }

  cancel(): void {
    this.stop(cancelled('user request'));
  }

  async end(): Promise<void> {
    if (this.ended) return;
    const { lease, transaction } = this.connection;
    this.ended = true;
    this.recorder.close();
    this.cancel();
    await this.running?.catch(() => {});
    lease.enter();
    await transaction.discard();
    lease.leave();
  }

  private readonly stop = (reason: SqlError): void => {
    if (this.running) this.cancelling.abort(reason);
  };

  private restartDeadline(): void {
    clearTimeout(this.deadline);
    this.deadline = startDeadline(this.connection.transaction.settings, this.connection.role, this.stop);
  }

  /** A commit cannot start again, but it may find that the catalog needs a refresh. */
  private endImplicitTransaction(signal: AbortSignal): Promise<void> {
    return withRestarts(this.connection, signal, () => this.connection.transaction.sync(signal));
  }

  /** Answers one message. Any failure fails the transaction. */
  private guarded(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { lease, transaction, role } = this.connection;
    const attempt = async (): Promise<void> => {
      lease.enter();
      this.restartDeadline();
      try {
        await work(this.cancelling.signal);
      } catch (error) {
        await transaction.fail();
        throw lease.loss ?? lease.snapshot.clarify(error, role);
      } finally {
        clearTimeout(this.deadline);
        lease.leave();
      }
    };
    if (this.ended) return Promise.reject(new SqlError(SqlState.connectionFailure, 'the connection has ended'));
    const running = attempt().finally(() => {
      this.running = undefined;
      if (this.cancelling.signal.aborted) this.cancelling = new AbortController();
    });
    this.running = running;
    return running;
  }
}
