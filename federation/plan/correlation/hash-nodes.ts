import type { Builtins } from '../builtins.js';
import { argumentsOf, outerInput, targetList, variable } from '../expressions.js';
import { type Item, type Node, numberOf, withFields } from '../nodes.js';
import { planNode } from '../plan-nodes.js';

/** The parts of a hash join. */

/** A table of the input's rows, whose columns have these types. The keys are over those columns. */
export function hashOf(input: Node, typeIds: readonly number[], hashkeys: Item): Node {
  const columns = typeIds.map((typeId, index) => variable(outerInput, index + 1, typeId));
  return planNode(
    'HASH',
    { targetlist: targetList(columns), lefttree: input },
    { hashkeys, skewTable: 0, skewColumn: 0, skewInherit: false, rows_total: 0 },
  );
}

/** The same equality with its operands swapped. */
export function commuted(clause: Node, { operators }: Builtins): Node | undefined {
  const opno = operators[numberOf(clause, 'opno')]?.commutator ?? 0;
  const operator = operators[opno];
  return (
    operator && withFields(clause, { opno, opfuncid: operator.functionId, args: argumentsOf(clause).toReversed() })
  );
}

/** A hash join's fields that follow from its equalities, each of which has the probing value on its left. */
export function clauseFields(clauses: readonly Node[]): Record<string, Item> {
  return {
    hashclauses: clauses,
    hashoperators: ['o', ...clauses.map((clause) => String(clause.fields.opno))],
    hashcollations: ['o', ...clauses.map((clause) => String(clause.fields.inputcollid))],
  };
}
