import { SqlError, SqlState } from '../../catalog/errors.js';
import type { Result } from '../engine/running-exchange.js';
import { parseRows, queries } from '../engine/wire.js';
import { defaultSettings, type SettingValues } from '../settings.js';
import { asSent, edited, isWord, tokensOf } from '../sql/text.js';
import { callMessages, plainCall } from './call.js';
import { uncancelled } from './deadline.js';
import type { Lease } from './lease.js';
import { probeSql, type SessionState } from './session-state.js';

const mostGuessedNames = 1000;
/** Without the look behind, each letter of a long word would start a search to its end. */
const dottedName = /(?<![\w$])[a-z_][\w$]*(?:\.[a-z_][\w$]*)+/gi;
const trialName = '"pgspan trial"';

/** Finds out what a transaction has left in the connection's worker. */
export class Prober {
  /** Postgres lists no custom setting, so these are asked for by name. */
  private readonly names = new Set(Object.keys(defaultSettings));
  private readonly guessedNames = new Set<string>();
  private replayableKey: string | undefined;

  constructor(private readonly lease: Lease) {}

  watchSetting(name: string): void {
    if (name.includes('.')) this.names.add(name.toLowerCase());
  }

  /** Notes the custom settings that a statement may be about to set. The newest guesses are kept. */
  watchNamesIn(text: string): void {
    const { guessedNames } = this;
    for (const [name] of text.matchAll(dottedName)) {
      guessedNames.delete(name.toLowerCase());
      guessedNames.add(name.toLowerCase());
    }
    for (const oldest of guessedNames) {
      if (guessedNames.size <= mostGuessedNames) break;
      guessedNames.delete(oldest);
    }
  }

  /** Gives the lease its new state, and lets the worker go unless that cannot be replayed. Returns the settings. */
  async probe(): Promise<SettingValues> {
    const { lease } = this;
    // A COMMIT that was cancelled before it began has left the transaction open.
    const answer = await this.ask(['ROLLBACK', probeSql([...this.names, ...this.guessedNames])]);
    const engine = lease.keptEngine;
    if (!engine) return answer.settings;
    const found = lease.state.afterProbe(parseRows(answer.output), engine.firstTransaction);
    const { settings } = found.restore.length > 0 ? await this.ask(found.restore) : answer;
    for (const name of found.state.settings.keys()) this.watchSetting(name);
    lease.state = found.state;
    engine.sessionState = found.state.key;
    if (found.written) this.replayableKey = undefined;
    lease.irreplaceable = found.pinned || lease.seeded || !(await this.isReplayable(found.state));
    if (!lease.irreplaceable) lease.letGo(found.written);
    return settings;
  }

  /** PREPARE fails when it is replayed if its table has since been dropped, or has left the search path. */
  private async isReplayable({ key, prepared }: SessionState): Promise<boolean> {
    if (key === this.replayableKey) return true;
    for (const sql of prepared.values()) {
      const [command, name] = tokensOf(sql);
      if (!isWord(command, 'prepare') || !name) return false;
      const trial = edited(asSent(sql), [{ ...name, text: trialName }]);
      const body = Buffer.concat([callMessages(trial.sql, plainCall), queries([`DEALLOCATE ${trialName}`])]);
      if ((await this.visit(body)).error) return false;
    }
    this.replayableKey = key;
    return true;
  }

  private async ask(statements: readonly string[]): Promise<Result> {
    const result = await this.visit(queries(statements));
    if (!result.error) return result;
    this.lease.letGo(true);
    throw new SqlError(SqlState.internalError, `the connection's state was lost: ${result.error.message}`, {
      severity: 'FATAL',
    });
  }

  private visit(body: Uint8Array): Promise<Result> {
    return this.lease.visit({ steps: [{ body }], signal: uncancelled, bare: true, readsSettings: true });
  }
}
