import { type Node, nodesOf, numberOf, numbersOf, replaceNodes } from '../nodes.js';
import type { PlanTree } from '../plan-tree.js';
import { hashScan } from './hash-scan.js';
import { swapJoin } from './swap-join.js';

/**
 * A correlated subquery runs once for each outer row, and would read all its rows each time. Postgres keeps a hash
 * table between runs while nothing in it depends on the outer row, so these rules put such rows into one.
 */

function correlationParameters({ steps }: PlanTree): Set<number> {
  return new Set(
    steps.flatMap((step) => [
      ...step.subplans.flatMap(({ call }) => numbersOf(call, 'parParam')),
      ...nodesOf(step.node, 'nestParams').map((parameter) => numberOf(parameter, 'paramno')),
    ]),
  );
}

/** A function that applies the rules to any plan made of the tree's nodes, or undefined if none applies. */
export function correlationRewrite(tree: PlanTree): ((plan: Node) => Node) | undefined {
  const parameters = correlationParameters(tree);
  const replacements = new Map<Node, Node>();
  for (const step of tree.steps) {
    const reruns = numbersOf(step.node, 'extParam').some((id) => parameters.has(id));
    const replacement = reruns && (hashScan(step, tree) ?? swapJoin(step, tree));
    if (replacement) replacements.set(step.node, replacement);
  }
  const rewrite = (plan: Node): Node =>
    replaceNodes(plan, (node) => {
      const replacement = replacements.get(node);
      return replacement && rewrite(replacement);
    });
  return replacements.size > 0 ? rewrite : undefined;
}
