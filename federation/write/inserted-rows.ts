import { defaultLimits } from '../../catalog/access.js';
import type { Source } from '../../catalog/source.js';
import type { Column } from '../../catalog/table.js';
import type { FeedOffer } from '../engine/messages.js';
import type { FetchScope } from '../fetch/scope.js';
import type { Builtins } from '../plan/builtins.js';
import { call, functionName, isRepeatable, textConstant, typeIdOf } from '../plan/expressions.js';
import { type Node, nodeOf, replaceNodes, withFields } from '../plan/nodes.js';
import { projection, selectOf } from '../plan/plan-nodes.js';
import { isScan, outputVariable, type PlanTree, type Step } from '../plan/plan-tree.js';
import type { Settings } from '../settings.js';
import type { Target } from './target.js';

/** The input of an INSERT's plan gives whole rows, with defaults and casts applied. Run alone, it stores nothing. */

/** Not repeatable, yet they read no table and leave nothing behind. */
const harmless = /^(?:gen_random_uuid|uuidv[47]|random|random_normal|clock_timestamp|statement_timestamp|slice)$/;
/** Plan nodes that give no more rows than they take. */
const narrowing = ['APPEND', 'RESULT', 'SUBQUERYSCAN', 'LIMIT', 'MATERIAL'];
/** DynamoDB's count of a table's items can be hours old. */
const estimateError = 2;
const atTimeZone = 1159;
const timestampType = 1114;

function isPure(node: Node, builtins: Builtins): boolean {
  const disarm = (inner: Node): Node | undefined =>
    inner.tag === 'FUNCEXPR' && harmless.test(functionName(inner, builtins) ?? '')
      ? { tag: 'ARGUMENTS', fields: { args: replaceNodes(inner.fields.args ?? null, disarm) } }
      : undefined;
  return isRepeatable(replaceNodes(node, disarm), builtins);
}

/** In the connection's zone, a time can print with seconds in its offset, or in a year that no store has. */
function printable(value: Node, { type, array }: Column, timeZone: string): Node | undefined {
  if (Number.isNaN(typeIdOf(value))) return undefined;
  if (type !== 'timestamptz' || timeZone === 'UTC') return value;
  return array ? undefined : call(atTimeZone, timestampType, [textConstant('UTC'), value]);
}

/** A SELECT of the rows that the statement inserts, if inserting them is all that it does. */
export function insertedRows(tree: PlanTree, { command, table }: Target, settings: Settings): Node | undefined {
  const modify = tree.root.node;
  const [input] = tree.root.inputs;
  const isPlain = modify.tag === 'MODIFYTABLE' && !modify.fields.returningLists && !modify.fields.withCheckOptionLists;
  if (command !== 'insert' || !isPlain || !input || !settings.printsCanonically) return undefined;
  const values = table.source.table.columns.map((column, at) =>
    printable(outputVariable(input, at + 1), column, settings.timeZone),
  );
  if (!values.every((value) => value !== undefined)) return undefined;
  const root = withFields(projection(values, nodeOf(modify, 'lefttree')), { initPlan: modify.fields.initPlan ?? null });
  const select = selectOf(root, tree);
  return isPure(select, tree.builtins) ? select : undefined;
}

/** Going by the sizes of the tables, which are estimates until they have been read. */
function mostRows(step: Step, feeds: readonly FeedOffer[]): number {
  if (isScan(step)) return feeds.find(({ device }) => device === step.table.device)?.rows ?? Infinity;
  if (!narrowing.includes(step.node.tag)) return Infinity;
  return step.inputs.reduce((sum, input) => sum + mostRows(input, feeds), step.inputs.length === 0 ? 1 : 0);
}

/** Aliases, entities and a second schema all give records another name, so any table of the same kind of store may. */
function mayShowWritesTo(target: Source, { writer, table }: Source): boolean {
  return !writer || writer.constructor === target.writer?.constructor || table.storeName === target.table.storeName;
}

/**
 * Whether writing may start while the rows still come: the reads cannot see it, and the budget is not expected to end it
 * halfway. One that was lowered is meant as a guard, which no estimate may undo.
 */
export function mayWriteEarly({ root, scans }: PlanTree, target: Target, scope: FetchScope): boolean {
  const { writes } = scope.settings.limits;
  if (writes < defaultLimits.writes || mostRows(root, scope.offers()) * estimateError > writes) return false;
  return !scans.some(({ table }) => mayShowWritesTo(target.table.source, table.source));
}
