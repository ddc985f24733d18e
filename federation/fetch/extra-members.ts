import { SqlError, SqlState } from '../../catalog/errors.js';
import { printedName } from '../../catalog/quoting.js';
import { type Column, extraColumn, type Table } from '../../catalog/table.js';
import { memberGuard, memberHint } from '../functions/member-guard.js';
import { constantValues } from '../plan/constants.js';
import { call, castThroughText, standsAlone, textConstant, typeIdOf } from '../plan/expressions.js';
import { extraUses, type MemberUse, type WholeUse } from '../plan/extra-uses.js';
import type { Naming } from '../plan/json-accesses.js';
import { contains, type Node, replaceNodes, withFields, writeNode } from '../plan/nodes.js';
import { projection, selectOf } from '../plan/plan-nodes.js';
import type { PlanTree, StoreTable } from '../plan/plan-tree.js';
import { defaultCollation, typeIds } from '../plan/types.js';
import type { FetchHost } from './scope.js';

/**
 * Which attributes have columns depends on a sample, so it can change under a statement that stays the same. One that
 * looks in `_extra` for an attribute with a column would find it in no row, and so it fails instead.
 */

const toJsonb = 3787;

function columnFor(member: string, { columns, dottedNames }: Table): Column | undefined {
  const object = dottedNames ? member.split('.', 1)[0] : undefined;
  return columns.find(
    ({ path, type }) => path?.length === 1 && (path[0] === member || (type === 'jsonb' && path[0] === object)),
  );
}

function isMissed(column: Column, { table, alternatives }: MemberUse): boolean {
  return !alternatives.includes(0) && !alternatives.includes(table.source.table.columns.indexOf(column) + 1);
}

function messageFor(member: string, column: Column, { schema, name }: Table): string {
  return `${JSON.stringify(member)} is not in ${extraColumn}: ${schema}.${name} shows it in the column ${printedName(column.name)}`;
}

/** As Postgres prints a jsonpath, every key is quoted. `@` is the whole object only in a filter on `$`. */
function namesInJsonpath(path: string): string[] {
  const start = /\$(?:\[[^\]]*\]|\.\*\*(?:\{[^}]*\})?)?\?/.test(path) ? '[$@]' : '\\$';
  const keys = new RegExp(`${start}(?:\\[[^\\]]*\\]|\\.\\*\\*(?:\\{[^}]*\\})?)?\\.("(?:[^"\\\\]|\\\\.)*")`, 'g');
  return Array.from(path.matchAll(keys), ([, key]) => JSON.parse(key as string));
}

function namesIn(operand: unknown, naming: Naming): string[] {
  if (typeof operand === 'string') return naming === 'jsonpath' ? namesInJsonpath(operand) : [operand];
  if (!Array.isArray(operand)) return Object.keys(operand ?? {});
  return operand.slice(0, naming === 'path' ? 1 : undefined).flatMap((element) => namesIn(element, naming));
}

/** Whether the jsonpath looks at more of the object than members that it names. */
function isOpenPath(path: unknown): boolean {
  return /\$(?![."])|\$\.(?!")/.test(String(path));
}

type Select = FetchHost['select'];

/** The operand as JSON. Undefined if it can differ from row to row, or fails. */
export async function evaluate(operand: Node, tree: PlanTree, select: Select | undefined): Promise<unknown> {
  const texts = constantValues(operand);
  if (texts) return texts;
  if (contains(operand, 'VAR', 'CASETESTEXPR') || !standsAlone(operand, tree.builtins)) return undefined;
  const plan = selectOf(projection([call(toJsonb, typeIds.jsonb, [operand])], undefined), tree);
  const rows = await select?.(writeNode(withFields(plan, { subplans: null })), 1, []).catch(() => undefined);
  return rows && JSON.parse(rows[0]?.[0] ?? 'null');
}

interface NamedUse extends MemberUse {
  /** Undefined unless they are known before the statement runs. */
  readonly names: readonly string[] | undefined;
  /** Whether no other member has a part in the result. */
  readonly isNarrow: boolean;
}

async function named(use: MemberUse, tree: PlanTree, select: Select | undefined): Promise<NamedUse> {
  const rowPath = use.rowPath && (await evaluate(use.rowPath, tree, select));
  if (typeof rowPath === 'string' && !isOpenPath(rowPath)) return { ...use, names: [], isNarrow: true };
  const value = await evaluate(use.operand, tree, select);
  const names = value === undefined ? undefined : namesIn(value, use.naming);
  const isOpen = use.naming === 'jsonpath' && isOpenPath(value);
  return { ...use, names, isNarrow: use.kind === 'narrow' && !!names?.length && !isOpen };
}

/** What a statement does with `_extra`. */
export interface ExtraReading {
  readonly members: readonly NamedUse[];
  readonly wholes: readonly WholeUse[];
  /** The plan with the names that vary checked as it runs, if it has any. */
  readonly guarded: Node | undefined;
}

/** Rejects if the statement takes a member that has a column. Without `select`, only plain constants are known early. */
export async function checkExtra(
  tree: PlanTree,
  tableByOid: (oid: number) => StoreTable | undefined,
  select: Select | undefined,
): Promise<ExtraReading> {
  const { members: uses, wholes } = extraUses(tree, tableByOid);
  const members = await Promise.all(uses.map((use) => named(use, tree, select)));
  for (const use of members) {
    const { table } = use.table.source;
    for (const name of use.names ?? []) {
      const column = columnFor(name, table);
      if (column && isMissed(column, use))
        throw new SqlError(SqlState.notInPrerequisiteState, messageFor(name, column, table), { hint: memberHint });
    }
  }
  const computed = members.filter(({ names, kind }) => !names && kind !== 'comparison');
  // Its paths must be constants, so they can take no guard.
  if (computed.some(({ rowPath }) => rowPath)) {
    const message = `JSON_TABLE cannot read ${extraColumn} within a function`;
    throw new SqlError(SqlState.featureNotSupported, message, { hint: 'Use jsonb_path_query or ->.' });
  }
  return { members, wholes, guarded: computed.length > 0 ? withGuards(tree, computed) : undefined };
}

function withGuards({ statement, builtins }: PlanTree, uses: readonly MemberUse[]): Node {
  const guardId = Number(Object.entries(builtins.functions).find(([, { name }]) => name === memberGuard.name)?.[0]);
  const guarded = (operand: Node): Node | undefined => {
    const own = uses.filter((use) => use.operand === operand);
    if (own.length === 0 || Number.isNaN(typeIdOf(operand))) return undefined;
    const errors = own.flatMap((use) => {
      const { table } = use.table.source;
      return table.columns
        .filter((column) => column.path?.length === 1 && isMissed(column, use))
        .map((column) => [column.path?.[0], messageFor(String(column.path?.[0]), column, table)]);
    });
    const inner = replaceNodes({ ...operand }, guarded);
    const json = castThroughText(textConstant(JSON.stringify(Object.fromEntries(errors))), typeIds.jsonb);
    return call(guardId, typeIdOf(operand), [inner, textConstant(String(own[0]?.naming)), json], defaultCollation);
  };
  return replaceNodes(statement, guarded);
}
