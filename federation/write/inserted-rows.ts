import { defaultLimits } from '../../catalog/access.js';
import type { Source } from '../../catalog/source.js';
import type { FeedOffer } from '../engine/messages.js';
import type { FetchScope } from '../fetch/scope.js';
import { isScan, type PlanTree } from '../plan/plan-tree.js';
import { isKind, type PlanNode } from '../postgres/plan/nodes.js';
import type { Target } from './target.js';

/** When a bulk INSERT may start to write. */

/** DynamoDB's count of a table's items can be hours old. */
const estimateError = 2;

/** The most rows that a node can give, going by the tables' sizes, which are estimates until they have been read. */
function mostRows(node: PlanNode, feeds: readonly FeedOffer[]): number {
  if (isScan(node)) return feeds.find(({ device }) => device === node.table.device)?.rows ?? Infinity;
  // Only these nodes give no more rows than they take.
  if (!isKind(node, 'append', 'result', 'subquery scan', 'limit', 'material')) return Infinity;
  return node.inputs.reduce((sum, input) => sum + mostRows(input, feeds), node.inputs.length === 0 ? 1 : 0);
}

/** Any table of the same kind of store may show the target's records: as an alias, an entity or in a second schema. */
function mayShowWritesTo(target: Source, { writer, table }: Source): boolean {
  return !writer || writer.constructor === target.writer?.constructor || table.storeName === target.table.storeName;
}

/**
 * Whether writing may start while the rows still come: the reads cannot see it, and the budget is not expected to end it
 * halfway. A `max_writes` below the default is meant as a guard, so it is checked before anything is written.
 */
export function mayWriteEarly({ root, scans }: PlanTree, target: Target, scope: FetchScope): boolean {
  const { writes } = scope.settings.limits;
  if (writes < defaultLimits.writes || mostRows(root, scope.offers()) * estimateError > writes) return false;
  return !scans.some(({ table }) => mayShowWritesTo(target.table.source, table.source));
}
