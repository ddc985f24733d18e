import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Output } from '../client.js';
import type { Result } from '../engine/running-exchange.js';
import { commandComplete, findMessage, queries } from '../engine/wire.js';
import { readSettings, reportedSettings, type Settings, type SettingValues } from '../settings.js';
import type { Control, Setting, Statement } from '../sql/statements.js';
import { type SqlText, withSourcePosition } from '../sql/text.js';
import type { Committer } from '../write/committer.js';
import { PendingWrites, requireSameTables } from '../write/pending.js';
import { uncancelled } from './deadline.js';
import type { Lease } from './lease.js';
import { Prober } from './prober.js';
import type { SessionState } from './session-state.js';

type Ending = 'COMMIT' | 'ROLLBACK';

/** Past this, replaying a transaction for each statement costs more than keeping its worker. */
const longestJournal = 50;

/**
 * The transaction as the client sees it. In the worker every statement runs inside a BEGIN, so an implicit transaction
 * is a real one that is committed at Sync, and only if it changed something.
 */
export class Transaction {
  status: 'I' | 'T' | 'E' = 'I';
  settings: Settings;
  /** Changes whenever names may have come to mean something else. */
  version = 0;
  /** The suspended portals, which live in the worker. */
  readonly portals = new Set<string>();
  readonly prober: Prober;
  readonly writes = new PendingWrites();
  /** Told whenever a transaction ends. */
  onEnd = (): void => {};
  private readonly startUpState: SessionState;
  private committedValues: SettingValues;
  private values: SettingValues = {};
  /** What the transaction has done that a commit makes last: nothing, replayable settings, or anything at all. */
  private changes: 'none' | 'settings' | 'any' = 'none';
  /** Once the stores have committed, a cancellation must not make it look as if they had not. */
  private storesHaveCommitted = false;

  constructor(
    private readonly lease: Lease,
    private readonly committer: Committer,
    private readonly output: Output,
    private readonly startUpValues: SettingValues,
  ) {
    this.committedValues = startUpValues;
    this.startUpState = lease.state;
    this.prober = new Prober(lease);
    this.settings = readSettings(startUpValues, lease.identity.user.role);
    this.show(startUpValues);
  }

  /** Equal for connections to which any text means the same, and undefined where that cannot be known. */
  get namespaceKey(): string | undefined {
    return this.changes === 'none' && !this.lease.irreplaceable ? this.lease.state.key : undefined;
  }

  get application(): string {
    return this.values.application_name ?? '';
  }

  /** To be called as each statement starts. */
  admit({ kind }: Statement): void {
    if (kind !== 'commit' && kind !== 'rollback' && kind !== 'rollback to') this.requireHealthy();
    this.lease.startClock();
  }

  requireHealthy(): void {
    if (this.status !== 'E') return;
    throw new SqlError(
      SqlState.inFailedTransaction,
      'current transaction is aborted, commands ignored until end of transaction block',
    );
  }

  requireIntactCursors(): void {
    if (!this.lease.hasBrokenCursor) return;
    const message = 'cannot roll back past a fetch in which a cursor scanned a store table anew';
    const hint = 'Roll back the whole transaction. Put the table in a MATERIALIZED WITH query to have it scanned once.';
    throw new SqlError(SqlState.featureNotSupported, message, { hint });
  }

  requireBlock(command: string): void {
    if (this.status === 'I')
      throw new SqlError(SqlState.noActiveTransaction, `${command} can only be used in transaction blocks`);
  }

  /** To be called after a statement that may have left something in the worker, which has been kept. */
  noteChange({ settings }: Result): void {
    this.changes = 'any';
    this.lease.irreplaceable = true;
    this.version++;
    this.show(settings);
  }

  noteStoreCommit(): void {
    this.storesHaveCommitted = true;
  }

  /** Lets the worker go if the last portal was all that it was kept for. */
  dropPortal(name: string): void {
    this.portals.delete(name);
    if (this.portals.size === 0 && !this.lease.irreplaceable) this.lease.letGo(false);
  }

  /** Returns the CommandComplete. */
  async set({ text, name, resets, local }: Setting, signal: AbortSignal): Promise<Buffer> {
    if (name !== undefined) this.prober.watchSetting(name);
    const completion = await this.replayable(text, signal, resets ? this.lease.state.afterReset(name, local) : []);
    if (this.changes === 'none') this.changes = 'settings';
    return completion;
  }

  /** Returns the CommandComplete. */
  async control({ kind, text, chain, savepoint }: Control, signal: AbortSignal): Promise<Buffer> {
    if (kind === 'commit' || kind === 'rollback') {
      const command = kind === 'commit' && this.status !== 'E' ? 'COMMIT' : 'ROLLBACK';
      if (chain) await this.chain(command, signal);
      else {
        if (this.status === 'I') this.warn(SqlState.noActiveTransaction, 'there is no transaction in progress');
        await this.end(command, signal);
      }
      return commandComplete(command);
    }
    if (kind !== 'begin') this.requireBlock(kind === 'savepoint' ? 'SAVEPOINT' : `${kind.toUpperCase()} SAVEPOINT`);
    else if (this.status === 'T') this.warn(SqlState.activeTransaction, 'there is already a transaction in progress');
    const completion = await this.replayable(text, signal);
    if (kind === 'savepoint') this.writes.savepoint(savepoint);
    if (kind === 'release') this.writes.release(savepoint);
    if (kind === 'rollback to') this.writes.rollBackTo(savepoint);
    this.status = 'T';
    return completion;
  }

  async sync(signal: AbortSignal): Promise<void> {
    if (this.status === 'I') await this.end('COMMIT', signal);
  }

  async fail(): Promise<void> {
    if (this.status === 'I') await this.end('ROLLBACK', uncancelled);
    else this.status = 'E';
  }

  /** Ends the transaction and all else that the connection has in a worker. */
  async discard(): Promise<void> {
    await this.end('ROLLBACK', uncancelled);
    this.lease.letGo(true);
  }

  /** Goes back to the state of a new connection. */
  async discardAll(): Promise<void> {
    // The client has been told of any writes, and has asked for no rollback.
    if (this.status !== 'I' || this.writes.size > 0)
      throw new SqlError(SqlState.activeTransaction, 'DISCARD ALL cannot run inside a transaction block');
    await this.discard();
    this.lease.state = this.startUpState;
    this.committedValues = this.startUpValues;
    this.version++;
    this.show(this.startUpValues);
  }

  private async replayable(text: SqlText, signal: AbortSignal, sequel: readonly string[] = []): Promise<Buffer> {
    const { lease } = this;
    const statements = [text.sql, ...sequel];
    const isLong = lease.journal.length >= longestJournal;
    const result = await lease.visit({
      steps: [{ body: queries(statements) }],
      signal,
      readsSettings: true,
      ...(isLong && { keeps: () => true }),
    });
    if (result.error) throw withSourcePosition(result.error, text);
    this.requireIntactCursors();
    if (isLong) this.noteChange(result);
    else {
      this.show(result.settings);
      this.version++;
      lease.journal.push(...statements);
    }
    return findMessage(result.output, 'C') as Buffer;
  }

  private async chain(command: Ending, cancelling: AbortSignal): Promise<void> {
    this.requireBlock(`${command} AND CHAIN`);
    const signal = await this.settleWrites(command, cancelling);
    const result = await this.lease.visit({
      steps: [{ body: queries([`${command} AND CHAIN`]) }],
      signal,
      readsSettings: true,
      keeps: () => true,
    });
    if (result.error) throw result.error;
    this.lease.hasBrokenCursor = false;
    this.portals.clear();
    this.onEnd();
    this.status = 'T';
    this.noteChange(result);
  }

  /** The stores commit first, as they may refuse. Then all else is rolled back too. Resolves to the signal for the rest. */
  private async settleWrites(command: Ending, signal: AbortSignal): Promise<AbortSignal> {
    const changes = command === 'COMMIT' ? this.writes.changes() : [];
    const isFinal = this.storesHaveCommitted || changes.length > 0;
    this.storesHaveCommitted = false;
    this.writes.clear();
    try {
      requireSameTables(changes, this.lease.snapshot.tables);
      await this.committer.commit(changes, this.settings.atomicWrites, signal, this.lease.identity.user.role);
    } catch (error) {
      await this.end('ROLLBACK', uncancelled);
      throw error;
    }
    return isFinal ? uncancelled : signal;
  }

  private async end(command: Ending, cancelling: AbortSignal): Promise<void> {
    const signal = await this.settleWrites(command, cancelling);
    const { lease, changes } = this;
    await lease.idle();
    const commitsSettings = changes === 'settings' && command === 'COMMIT';
    const mayHaveChanged = lease.irreplaceable ? lease.inTransaction : commitsSettings;
    this.status = 'I';
    this.changes = 'none';
    this.portals.clear();
    this.onEnd();
    try {
      if (mayHaveChanged || (lease.keptEngine && lease.inTransaction)) {
        const visit = lease.visit({ steps: [{ body: queries([command]) }], signal, keeps: () => true });
        const { error } = await visit.catch((cause: unknown) => ({ error: cause }));
        lease.forgetTransaction();
        if (mayHaveChanged && lease.keptEngine) this.committedValues = await this.prober.probe();
        else lease.letGo(false);
        if (error) throw error;
      }
    } finally {
      lease.forgetTransaction();
      if (changes !== 'none') this.version++;
      this.show(this.committedValues);
    }
  }

  private show(values: SettingValues): void {
    if (values === this.values) return;
    const settings = readSettings(values, this.lease.identity.user.role);
    if (settings.encoding && !this.output.useEncoding)
      throw new SqlError(
        SqlState.featureNotSupported,
        'client_encoding can be changed only over the Postgres protocol',
      );
    this.output.useEncoding?.(settings.encoding);
    this.settings = settings;
    for (const name of reportedSettings) {
      if (values[name] !== this.values[name]) this.output.parameterStatus(name, values[name] ?? '');
    }
    this.values = values;
  }

  private warn(code: string, message: string): void {
    this.output.notice({ code, message, fields: { severity: 'WARNING' } });
  }
}
