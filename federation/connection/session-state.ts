import { quoteText } from '../../catalog/quoting.js';
import type { Row } from '../../catalog/table.js';
import { nextTransactionSql } from '../engine/engine.js';

export interface Probed {
  readonly state: SessionState;
  /** Puts back the start-up settings that a RESET in dynamic SQL has taken out of the worker. */
  readonly restore: string[];
  /** The worker has temporary objects or held cursors, which cannot move. */
  readonly pinned: boolean;
  /** Something was written, so the worker is no longer a true copy of its image. */
  readonly written: boolean;
}

function settingSql(settings: Iterable<readonly [string, string]>, local = false): string[] {
  const calls = Array.from(
    settings,
    ([name, value]) => `pg_catalog.set_config(${quoteText(name)}, ${quoteText(value)}, ${local})`,
  );
  return calls.length > 0 ? [`SELECT ${calls.join(', ')}`] : [];
}

/** Custom settings such as `app.tenant` are not listed anywhere, so the session names the ones that it may have set. */
export function probeSql(customNames: Iterable<string>): string {
  const names = `ARRAY[${Array.from(customNames, quoteText).join(', ')}]::pg_catalog.text[]`;
  return `
    SELECT 'setting', name, setting FROM pg_catalog.pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction\\_%'
    UNION ALL SELECT 'setting', name, pg_catalog.current_setting(name, true) FROM pg_catalog.unnest(${names}) name
    UNION ALL SELECT 'prepared', name, statement FROM pg_catalog.pg_prepared_statements WHERE from_sql
    UNION ALL SELECT 'pinned', '', '' WHERE EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE is_holdable)
      OR pg_catalog.pg_my_temp_schema() <> 0 AND EXISTS (
        SELECT FROM pg_catalog.pg_depend
        WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass AND refobjid = pg_catalog.pg_my_temp_schema())
    UNION ALL SELECT 'next transaction', '', ${nextTransactionSql}`;
}

/** What a connection has outside any transaction that can be put into any worker: settings and PREPAREd statements. */
export class SessionState {
  /** Makes a worker's state this one. Equal states have equal keys. */
  readonly statements: readonly string[];
  readonly key: string;

  constructor(
    private readonly user: string,
    private readonly startUp: ReadonlyMap<string, string>,
    readonly settings: ReadonlyMap<string, string> = startUp,
    readonly prepared: ReadonlyMap<string, string> = new Map(),
  ) {
    this.statements = [...settingSql(settings), ...prepared.values()];
    this.key = [user, ...this.statements].join('\0');
  }

  /** What must follow a RESET of this setting, or of all: the worker cannot know that start-up values are the defaults. */
  afterReset(name: string | undefined, local: boolean): string[] {
    const reset = [...this.startUp].filter(([other]) => name === undefined || other === name.toLowerCase());
    return settingSql(reset, local);
  }

  /** `firstTransaction` is the id that the worker's first write gets. */
  afterProbe(rows: readonly Row[], firstTransaction: string): Probed {
    const entries = (kind: string): [string, string][] =>
      rows.flatMap(([rowKind, name, value]) =>
        rowKind === kind && value !== null ? [[name, value] as [string, string]] : [],
      );
    const settings = new Map(entries('setting').map(([name, value]) => [name.toLowerCase(), value]));
    // A custom setting that was reset is still there, and empty.
    const isReset = (name: string): boolean => (name.includes('.') ? !settings.get(name) : !settings.has(name));
    const lost = [...this.startUp].filter(([name]) => isReset(name));
    return {
      state: new SessionState(this.user, this.startUp, new Map([...settings, ...lost]), new Map(entries('prepared'))),
      restore: settingSql(lost),
      pinned: entries('pinned').length > 0,
      written: entries('next transaction')[0]?.[1] !== firstTransaction,
    };
  }
}
