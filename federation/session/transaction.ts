import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Result } from '../engine/running-exchange.js';
import { commandComplete, findMessage, parseRows, queries } from '../engine/wire.js';
import { readSettings, reportedSettings, type Settings } from '../settings.js';
import type { Control } from '../sql/statements.js';
import { type SqlText, withSourcePosition } from '../sql/text.js';
import type { Backend } from './backend.js';
import type { Output } from './context.js';
import { probeSql } from './session-state.js';

type Values = Readonly<Record<string, string>>;

/** Past this, replaying a transaction for each statement costs more than keeping its worker. */
const longestJournal = 50;
const mostCustomNames = 1000;
const customName = /[a-z_][\w$]*(?:\.[a-z_][\w$]*)+/gi;
const uncancelled = new AbortController().signal;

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
  private values: Values = {};
  /** What the transaction has done that a commit makes last: nothing, replayable settings, or anything at all. */
  private changes: 'none' | 'settings' | 'any' = 'none';
  private readonly customNames = new Set<string>();

  constructor(
    private readonly backend: Backend,
    private readonly output: Output,
    private committedValues: Values,
    /** Told whenever a transaction ends. */
    private readonly onEnd: () => void,
  ) {
    this.settings = readSettings(committedValues, backend.identity.user.role);
    this.show(committedValues);
  }

  /** Equal for connections to which any text means the same, and undefined where that cannot be known. */
  get namespaceKey(): string | undefined {
    return this.changes === 'none' && !this.backend.irreplaceable ? this.backend.state.key : undefined;
  }

  get application(): string {
    return this.values.application_name ?? '';
  }

  requireHealthy(): void {
    if (this.status !== 'E') return;
    throw new SqlError(
      SqlState.inFailedTransaction,
      'current transaction is aborted, commands ignored until end of transaction block',
    );
  }

  requireBlock(command: string): void {
    if (this.status === 'I')
      throw new SqlError(SqlState.noActiveTransaction, `${command} can only be used in transaction blocks`);
  }

  /** Notes the custom settings that a statement may be about to set. */
  watchNamesIn(text: string): void {
    for (const [name] of text.matchAll(customName)) {
      if (this.customNames.size < mostCustomNames) this.customNames.add(name.toLowerCase());
    }
  }

  /** To be called after a statement that may have left something in the worker, which has been kept. */
  noteChange({ settings }: Result): void {
    this.changes = 'any';
    this.backend.irreplaceable = true;
    this.version++;
    this.show(settings);
  }

  /** Lets the worker go if the last portal was all that it was kept for. */
  dropPortal(name: string): void {
    this.portals.delete(name);
    if (this.portals.size === 0 && !this.backend.irreplaceable) this.backend.letGo(false);
  }

  async set(text: SqlText, name: string, signal: AbortSignal): Promise<Uint8Array> {
    this.watchNamesIn(name);
    const { output } = await this.replayable(text, signal);
    if (this.changes === 'none') this.changes = 'settings';
    return output;
  }

  /** Returns the CommandComplete. */
  async control({ kind, text, chain }: Control, signal: AbortSignal): Promise<Uint8Array> {
    if (kind === 'commit' || kind === 'rollback') {
      const command = kind === 'commit' && this.status !== 'E' ? 'COMMIT' : 'ROLLBACK';
      if (chain) await this.chain(command, signal);
      else {
        if (this.status === 'I') this.warn(SqlState.noActiveTransaction, 'there is no transaction in progress');
        await this.end(command, signal);
      }
      return commandComplete(command);
    }
    if (kind !== 'begin') this.requireBlock(kind === 'savepoint' ? 'SAVEPOINT' : 'ROLLBACK TO SAVEPOINT');
    else if (this.status === 'T') this.warn(SqlState.activeTransaction, 'there is already a transaction in progress');
    const { output } = await this.replayable(text, signal);
    this.status = 'T';
    return findMessage(output, 'C') as Uint8Array;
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
    this.backend.letGo(true);
  }

  /** Goes back to the settings of a new connection. */
  restart(values: Values): void {
    this.customNames.clear();
    this.committedValues = values;
    this.version++;
    this.show(values);
  }

  private async replayable(text: SqlText, signal: AbortSignal): Promise<Result> {
    const { backend } = this;
    const isLong = backend.journal.length >= longestJournal;
    const result = await backend.visit({
      body: queries([text.sql]),
      signal,
      readsSettings: true,
      ...(isLong && { keeps: () => true }),
    });
    if (result.error) throw withSourcePosition(result.error, text);
    if (isLong) this.noteChange(result);
    else {
      this.show(result.settings);
      this.version++;
      backend.journal.push(text.sql);
    }
    return result;
  }

  private async chain(command: string, signal: AbortSignal): Promise<void> {
    this.requireBlock(`${command} AND CHAIN`);
    const result = await this.backend.visit({
      body: queries([`${command} AND CHAIN`]),
      signal,
      readsSettings: true,
      keeps: () => true,
    });
    if (result.error) throw result.error;
    this.portals.clear();
    this.onEnd();
    this.status = 'T';
    this.noteChange(result);
  }

  private async end(command: 'COMMIT' | 'ROLLBACK', signal: AbortSignal): Promise<void> {
    const { backend, changes } = this;
    await backend.idle();
    const mayHaveChanged = backend.irreplaceable
      ? backend.inTransaction
      : changes === 'settings' && command === 'COMMIT';
    this.status = 'I';
    this.changes = 'none';
    this.portals.clear();
    this.onEnd();
    try {
      if (mayHaveChanged || (backend.keptEngine && backend.inTransaction)) {
        const visit = backend.visit({ body: queries([command]), signal, keeps: () => true });
        const { error } = await visit.catch((cause: unknown) => ({ error: cause }));
        backend.forgetTransaction();
        if (mayHaveChanged && backend.keptEngine) await this.probe();
        else backend.letGo(false);
        if (error) throw error;
      }
    } finally {
      backend.forgetTransaction();
      if (changes !== 'none') this.version++;
      this.show(this.committedValues);
    }
  }

  /** Asks the worker what the connection now has, and keeps the worker only if that cannot be replayed. */
  private async probe(): Promise<void> {
    const { backend } = this;
    const ask = async (statements: readonly string[]): Promise<Result> => {
      const result = await backend.visit({
        body: queries(statements),
        signal: uncancelled,
        bare: true,
        readsSettings: true,
      });
      if (!result.error) return result;
      backend.letGo(true);
      throw new SqlError(SqlState.internalError, `the connection's state was lost: ${result.error.message}`, {
        severity: 'FATAL',
      });
    };
    // A COMMIT that was cancelled before it began has left the transaction open.
    const answer = await ask(['ROLLBACK', probeSql(this.customNames)]);
    const engine = backend.keptEngine;
    if (!engine) return;
    const { state, restore, pinned, written } = backend.state.afterProbe(
      parseRows(answer.output),
      engine.firstTransaction,
    );
    this.committedValues = (restore.length > 0 ? await ask(restore) : answer).settings;
    backend.state = state;
    engine.sessionState = state.key;
    backend.irreplaceable = pinned;
    if (!pinned) backend.letGo(written);
  }

  private show(values: Values): void {
    if (values === this.values) return;
    this.settings = readSettings(values, this.backend.identity.user.role);
    for (const name of reportedSettings) {
      if (values[name] !== this.values[name]) this.output.parameterStatus(name, values[name] ?? '');
    }
    this.values = values;
  }

  private warn(code: string, message: string): void {
    this.output.notice({ code, message, fields: { severity: 'WARNING' } });
  }
}
