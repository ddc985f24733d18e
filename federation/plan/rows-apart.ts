import type { ReadChoice } from './choices.js';
import { call, textConstant, variable } from './expressions.js';
import { beforeMarks } from './misfit-checks.js';
import { type Node, nodesOf, numberOf, replaceNodes, withFields } from './nodes.js';
import type { PlanTree, Scan } from './plan-tree.js';
import { defaultCollation, typeIds } from './types.js';

/**
 * A read that stops early must not see the rows that the table's other references put into the feed, since nothing is
 * looked up for those. So its rows bear a mark in the filler column, and each scan takes only those with its own.
 */

const textEqualsId = 67;

export function fillerOf({ node, table }: Scan): Node {
  return variable(numberOf(node, 'scanrelid'), table.source.table.columns.length + 1, typeIds.text);
}

export function isText(value: Node, text: string): Node {
  return call(textEqualsId, typeIds.boolean, [value, textConstant(text)], defaultCollation);
}

export function markOf(choice: ReadChoice): string | undefined {
  const stopsEarly = choice.kind === 'limit' || (choice.kind === 'lookup' && choice.request.rowsPerKey !== undefined);
  return stopsEarly && choice.reference.shared ? String(choice.reference.scans[0]?.node.fields.scanrelid) : undefined;
}

/** Has the scans of a plan keep to their marks. Undefined if no read has one. */
export function keepingApart(choices: readonly ReadChoice[], { scans }: PlanTree): ((plan: Node) => Node) | undefined {
  const marked = choices.filter(markOf);
  if (marked.length === 0) return undefined;
  const marks = marked.map(markOf);
  const concerned = scans.filter(({ table }) => marked.some(({ reference }) => reference.table === table));
  return (plan) =>
    replaceNodes(plan, (node) => {
      const id = node.fields.scanrelid as string;
      const scan = node.tag === 'FOREIGNSCAN' && concerned.find((other) => other.node.fields.scanrelid === id);
      if (!scan) return undefined;
      const qual = [isText(beforeMarks(fillerOf(scan)), marks.includes(id) ? id : ''), ...nodesOf(node, 'qual')];
      // file_fdw would parse only the columns that the statement names.
      return withFields(node, { qual, fdw_private: null });
    });
}
