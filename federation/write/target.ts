import { SqlError, SqlState } from '../../catalog/errors.js';
import type { FetchScope } from '../fetch/scope.js';
import {
  findTagged,
  type Node,
  nodeOf,
  nodesOf,
  numberOf,
  numbersOf,
  replaceNodes,
  withFields,
} from '../plan/nodes.js';
import { wholeRowMember, writePermissions } from '../plan/permissions.js';
import type { StoreTable } from '../plan/plan-tree.js';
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

const commands: Readonly<Record<number, Target['command']>> = { 2: 'update', 3: 'insert', 4: 'delete' };
const doNothing = 1;

export function unsupported(message: string, hint: string): SqlError {
  return new SqlError(SqlState.featureNotSupported, message, { hint });
}

export function noMerge(): SqlError {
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
  permissions: readonly Node[],
): Pick<Target, 'dependsOn' | 'sets' | 'readsWholeRow'> {
  const own = permissions.filter((entry) => numberOf(entry, 'relid') === oid);
  const membersOf = (set: string): Set<number> => new Set(own.flatMap((entry) => numbersOf(entry, set)));
  const [selected, updated] = [membersOf('selectedCols'), membersOf('updatedCols')];
  const names = source.table.columns.map(({ name }) => name);
  const namesIn = (...sets: Set<number>[]): string[] =>
    names.filter((_, index) => sets.some((set) => set.has(wholeRowMember + index + 1)));
  const readsWholeRow = selected.has(wholeRowMember);
  return { dependsOn: readsWholeRow ? names : namesIn(selected, updated), sets: namesIn(updated), readsWholeRow };
}

/** Undefined if the statement only reads the stores. */
export function targetOf(statement: Node, tableByOid: (oid: number) => StoreTable | undefined): Target | undefined {
  const permissions = nodesOf(statement, 'permInfos');
  const written = permissions
    .filter((entry) => numberOf(entry, 'requiredPerms') & writePermissions)
    .flatMap((entry) => tableByOid(numberOf(entry, 'relid')) ?? []);
  const [table] = written;
  if (!table) return undefined;

  const [modify, ...others] = findTagged(statement, 'MODIFYTABLE');
  const relation = modify && nodesOf(statement, 'rtable')[numberOf(modify, 'nominalRelation') - 1];
  if (
    !modify ||
    (others.length === 0 && (written.length > 1 || !relation || numberOf(relation, 'relid') !== table.oid))
  ) {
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
  const command = commands[numberOf(modify, 'operation')];
  if (!command) throw noMerge();
  return {
    table,
    command: numberOf(modify, 'onConflictAction') > 0 ? 'upsert' : command,
    ignoresConflicts: numberOf(modify, 'onConflictAction') === doNothing,
    ...columnsUsed(table, permissions),
  };
}

/** An INSERT may look up its keys besides. */
export function isScannedOnce(statement: Node, { command, table }: Target): boolean {
  const feeds = nodesOf(statement, 'rtable').filter((relation) => numberOf(relation, 'relid') === table.feedOid);
  return (command === 'update' || command === 'delete') && feeds.length === 1;
}

/** The table that CREATE TABLE AS or SELECT INTO makes is in no plan, and would be taken back with the staged rows. */
export function requireNoNewTable(statement: Node, sql: string): void {
  if (numberOf(statement, 'commandType') in commands) return;
  const words = tokensOf(sql).map(({ text }) => text.toLowerCase());
  if (!words.some((word, at) => word === 'create' || (word === 'into' && words[at - 1] !== 'insert'))) return;
  throw unsupported(
    'a statement that changes a store table cannot create a table',
    'Use one statement for each, in a transaction.',
  );
}

/** The statement without DO UPDATE, nor with a RETURNING of its own. On an empty table it inserts each of its keys once. */
export function ignoringConflicts(statement: Node): Node {
  const root = nodeOf(statement, 'planTree');
  const edited = replaceNodes(statement, (node) =>
    node.tag === 'MODIFYTABLE'
      ? withFields(node, {
          onConflictAction: doNothing,
          ...(node === root && { returningLists: null, targetlist: null }),
        })
      : undefined,
  );
  return withFields(edited, { hasReturning: false });
}

/**
 * Every scan of a write depends on a parameter that would make it start over for a row changed concurrently. No row ever
 * is here, and with the parameter no part of the plan could run alone to give keys.
 */
export function withoutRechecks(statement: Node): Node {
  const rechecks = findTagged(statement, 'MODIFYTABLE').map((modify) => numberOf(modify, 'epqParam'));
  const strip = (node: Node): Node | undefined => {
    if (!('extParam' in node.fields)) return undefined;
    const fields = Object.entries(node.fields).map(([name, item]) => [name, replaceNodes(item, strip)]);
    const extParam = [
      'b',
      ...numbersOf(node, 'extParam')
        .filter((id) => !rechecks.includes(id))
        .map(String),
    ];
    return withFields({ tag: node.tag, fields: Object.fromEntries(fields) }, { extParam });
  };
  return replaceNodes(statement, strip);
}
