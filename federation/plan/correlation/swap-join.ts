import { innerInput, outerInput, typeIdOf } from '../expressions.js';
import { JoinType } from '../joins.js';
import { type Item, type Node, nodesOf, numberOf, replaceNodes, withFields } from '../nodes.js';
import { canRunAlone } from '../origins.js';
import { isSelfContained, outputsOf, type PlanTree, type Step } from '../plan-tree.js';
import { clauseFields, commuted, hashOf } from './hash-nodes.js';

/** The joins in which a hashed row without a match plays no part, by the join that has their sides the other way. */
const swappedTypes = new Map<number, number>([
  [JoinType.inner, JoinType.inner],
  [JoinType.right, JoinType.left],
  [JoinType.rightSemi, JoinType.semi],
  [JoinType.rightAnti, JoinType.anti],
]);

function withSidesSwapped<T extends Item>(item: T): T {
  return replaceNodes(item, (part) => {
    if (part.tag !== 'VAR') return undefined;
    return withFields(part, { varno: numberOf(part, 'varno') === innerInput ? outerInput : innerInput });
  });
}

/** Where a join hashes the side that changes with the outer row and rereads the other, has it do the reverse. */
export function swapJoin({ node, inputs: [fixed, hash] }: Step, tree: PlanTree): Node | undefined {
  const [varying] = hash?.inputs ?? [];
  const jointype = swappedTypes.get(numberOf(node, 'jointype'));
  if (node.tag !== 'HASHJOIN' || jointype === undefined) return undefined;
  if (!fixed || !hash || !varying || isSelfContained(varying) || hash.node.fields.initPlan) return undefined;
  const typeIds = outputsOf(fixed).map(typeIdOf);
  const clauses = nodesOf(node, 'hashclauses').map((clause) => commuted(clause, tree.builtins));
  if (!canRunAlone(fixed, tree) || typeIds.some(Number.isNaN) || !clauses.every((clause) => clause !== undefined)) {
    return undefined;
  }
  return withFields(node, {
    targetlist: withSidesSwapped(nodesOf(node, 'targetlist')),
    qual: withSidesSwapped(nodesOf(node, 'qual')),
    lefttree: varying.node,
    righttree: hashOf(fixed.node, typeIds, nodesOf(node, 'hashkeys')),
    jointype,
    inner_unique: false,
    joinqual: withSidesSwapped(nodesOf(node, 'joinqual')),
    ...clauseFields(withSidesSwapped(clauses)),
    hashkeys: nodesOf(hash.node, 'hashkeys'),
  });
}
