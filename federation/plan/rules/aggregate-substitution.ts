import { call, inputColumn, integerConstant, textCast, textConstant } from '../../postgres/plan/builders.js';
import { edited, withNewAggregates, withNodes } from '../../postgres/plan/edits.js';
import type { Expression } from '../../postgres/plan/expressions.js';
import type { DraftNode, PlanNode } from '../../postgres/plan/nodes.js';
import { types } from '../../postgres/plan/types.js';
import { fillerOf } from '../analysis/fields.js';
import { type Scan, type TableByOid, withPlan } from '../plan-tree.js';
import type { AnsweredAggregate, Rule } from '../rule.js';

/**
 * Replaces each aggregate that a store has answered with one that adds up the store's groups. It opens the second round
 * of planning, in which the other rules take those feeds as given and choose the reads of the remaining scans.
 */
export const aggregateSubstitution: Rule = {
  name: 'aggregate substitution',
  apply({ tree, answered }) {
    if (!answered?.length) return undefined;
    const edits = answered.map((answer) => [answer.choice.aggregate.node, overGroupRows(answer)] as const);
    const unfilled: TableByOid = (oid) => {
      const table = tree.tableByOid(oid);
      return answered.some(({ choice }) => choice.reference.table === table) ? undefined : table;
    };
    return { tree: withPlan(tree, withNodes(tree.plan, edits), unfilled), isEdited: true };
  },
};

/** A group's row has its measures, and then its tag, as a JSON list in the filler column. */
function measuresOf(scan: Scan): Expression {
  return textCast(fillerOf(scan), types.jsonb);
}

/** The scan takes the rows with the tag, and no parent table. Each node hands the measures on as one more output. */
function overGroupRows({ choice: { aggregate }, tag, rows }: AnsweredAggregate): DraftNode {
  const { node, chain, scan, outputs, conditions } = aggregate;
  const withMeasures = (link: PlanNode, list: Expression): readonly Expression[] =>
    aggregate.measures.length > 0 ? [...link.outputs, list] : link.outputs;
  const list = measuresOf(scan);
  const hasTag = call('textEquals', call('jsonElementText', list, integerConstant(-1)), textConstant(tag));
  let input = edited(scan, { outputs: withMeasures(scan, list), conditions: [hasTag], rows });
  for (const link of chain.slice(0, -1).toReversed()) {
    if (link.kind === 'append') continue;
    const below = inputColumn((link.inputs[0] as PlanNode).outputs.length + 1, types.jsonb);
    input = edited(link, { outputs: withMeasures(link, below), inputs: [input], rows });
  }
  return withNewAggregates(node, { outputs, conditions, inputs: [input], rows });
}
