import { isKind, type PlanNode } from '../../postgres/plan/nodes.js';
import { isScan, type PlanTree, type Scan } from '../plan-tree.js';
import { isFunctionTable } from '../table-functions.js';

function streamedUnder(node: PlanNode): Scan[] {
  if (isScan(node)) return [node];
  if (node.kind === 'join') return node.method === 'nested loop' ? streamedUnder(node.inputs[0] as PlanNode) : [];
  const passesRows =
    node.kind === 'append'
      ? !node.isSorted
      : isKind(node, 'result', 'subquery scan', 'project set', 'limit', 'material');
  return passesRows ? node.inputs.flatMap(streamedUnder) : [];
}

/** The scans whose rows go straight to the client or to an EXISTS, so that they can be read as they are asked for. */
export function streamedScans({ root, nodes, scans }: PlanTree): Set<Scan> {
  const tests = nodes
    .flatMap(({ subqueries }) => subqueries)
    .filter(({ call }) => call.form === 'exists' && call.argumentIds.length === 0);
  // The calls of a table function are read apart, into one feed, and a feed can wait for one read only.
  const hasFeedToItself = (scan: Scan): boolean =>
    !isFunctionTable(scan.table) || scans.every((other) => other === scan || other.table !== scan.table);
  return new Set([root, ...tests.map((test) => test.root)].flatMap(streamedUnder).filter(hasFeedToItself));
}
