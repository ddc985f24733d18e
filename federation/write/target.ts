import { SqlError, SqlState } from '../../catalog/errors.js';
import type { FetchScope } from '../fetch/scope.js';
import type { StoreTable, TableByOid } from '../plan/plan-tree.js';
import { decodePlan } from '../postgres/plan/decode.js';
import { isKind } from '../postgres/plan/nodes.js';
import { isSelect, type Plan, type RelationUse, relationsOf, relationUses } from '../postgres/plan/statement.js';
import { howToRaise } from '../settings.js';
import { tokensOf } from '../sql/text.js';

/** What a statement's plan says about the store table that it changes. */
export interface Target {
  readonly table: StoreTable;
  readonly command: 'insert' | 'upsert' | 'update' | 'delete';
  /** Set for ON CONFLICT DO NOTHING, which asks of a row only that it exists. */
  readonly ignoresConflicts?: boolean;
  /** The table's columns that the statement reads or sets. */
  readonly dependsOn: readonly string[];
  readonly sets: readonly string[];
  /** Set if it uses the row as one value. */
  readonly readsWholeRow?: boolean;
  /** The members of `_extra` that it reads by name. */
  readonly members?: readonly string[];
  /** Set if any new member of `_extra` could keep a row from being matched. */
  readonly filtersOnExtra?: boolean;
}

export function unsupported(message: string, hint: string): SqlError {
  return new SqlError(SqlState.featureNotSupported, message, { hint });
}

function noMerge(): SqlError {
  return unsupported('pgspan does not support MERGE into a store table', 'Use INSERT … ON CONFLICT.');
}

export function requireBudget(rows: number, { settings, role }: FetchScope, qualifier = ''): void {
  const { writes } = settings.limits;
  if (rows <= writes) return;
  const message = `${qualifier}${rows} rows would be changed, and the limit is ${writes}`;
  throw new SqlError(SqlState.budgetExceeded, message, { hint: howToRaise('writes', role) });
}

function columnsUsed(
  { oid, source }: StoreTable,
  uses: readonly RelationUse[],
): Pick<Target, 'dependsOn' | 'sets' | 'readsWholeRow'> {
  const own = uses.filter((use) => use.oid === oid);
  const [selected, updated] = [own.flatMap((use) => use.readColumns), own.flatMap((use) => use.updatedColumns)];
  const names = source.table.columns.map(({ name }) => name);
  const namesIn = (...sets: number[][]): string[] =>
    names.filter((_, index) => sets.some((set) => set.includes(index + 1)));
  const readsWholeRow = own.some((use) => use.readsWholeRow);
  return { dependsOn: readsWholeRow ? names : namesIn(selected, updated), sets: namesIn(updated), readsWholeRow };
}

/** Undefined if the statement only reads the stores. */
export function targetOf(statement: Plan, tableByOid: TableByOid): Target | undefined {
  const uses = relationUses(statement);
  const written = uses.flatMap(({ oid, writes }) => (writes && tableByOid(oid)) || []);
  const [table] = written;
  if (!table) return undefined;

  const [modify, ...others] = decodePlan(statement).filter((node) => isKind(node, 'modify'));
  if (!modify || (others.length === 0 && (written.length > 1 || modify.oid !== table.oid))) {
    const hint =
      'Compute the new value in the UPDATE, as in SET n = n + 1, or repeat the values that you read in its WHERE and check the row count.';
    throw unsupported('the rows of a store cannot be locked', hint);
  }
  if (others.length > 0) {
    throw unsupported(
      'a statement that changes a store table can change no other table',
      'Use one statement for each, in a transaction.',
    );
  }
  const { command, onConflict } = modify;
  if (command !== 'insert' && command !== 'update' && command !== 'delete') throw noMerge();
  return {
    table,
    command: onConflict ? 'upsert' : command,
    ignoresConflicts: onConflict === 'do nothing',
    ...columnsUsed(table, uses),
  };
}

/** An INSERT may look up its keys besides. */
export function isScannedOnce(statement: Plan, { command, table }: Target): boolean {
  const feeds = relationsOf(statement).filter((oid) => oid === table.feedOid);
  return (command === 'update' || command === 'delete') && feeds.length === 1;
}

/** The table that CREATE TABLE AS or SELECT INTO makes is in no plan, and would be taken back with the staged rows. */
export function requireNoNewTable(statement: Plan, sql: string): void {
  if (!isSelect(statement)) return;
  const words = tokensOf(sql).map(({ text }) => text.toLowerCase());
  if (!words.some((word, at) => word === 'create' || (word === 'into' && words[at - 1] !== 'insert'))) return;
  throw unsupported(
    'a statement that changes a store table cannot create a table',
    'Use one statement for each, in a transaction.',
  );
}
