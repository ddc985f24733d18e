import type { Connection } from '../connection/connection.js';
import { refuseDottedKeys } from '../fetch/dotted-keys.js';
import { checkExtra, type ExtraReading } from '../fetch/extra-members.js';
import type { FetchScope } from '../fetch/scope.js';
import { usesJson } from '../plan/json-accesses.js';
import type { Node } from '../plan/nodes.js';
import { buildPlanTree, type StoreTable } from '../plan/plan-tree.js';

/**
 * Rejects if the plan looks for a member of a JSON column that no row can have. Undefined for a plan without JSON, unless
 * `always` is set. While Postgres is planning, there is no `scope` to work out an expression.
 */
export async function checkJsonUse(
  statement: Node,
  { shared: { builtins }, lease }: Connection,
  scope: FetchScope | undefined,
  always = false,
): Promise<ExtraReading | undefined> {
  if (!always && !usesJson(statement, builtins)) return undefined;
  const tableByOid = (oid: number): StoreTable | undefined => lease.snapshot.tableByOid(oid);
  // With no table known, the tree keeps the scans of parent tables, which is where a write's rows are staged.
  const tree = buildPlanTree(statement, () => undefined, builtins);
  await refuseDottedKeys(tree, tableByOid, scope?.host.select);
  return checkExtra(tree, tableByOid, scope?.host.select);
}
