import type { Column, Table } from '../../../catalog/table.js';
import type { Expression, ExpressionOf } from '../../postgres/plan/expressions.js';
import { isFromInput, type PlanNode } from '../../postgres/plan/nodes.js';
import { tableAt } from '../../postgres/plan/statement.js';
import { types } from '../../postgres/plan/types.js';
import type { PlanTree, StoreTable } from '../plan-tree.js';
import { listsKeys } from './accesses.js';

/** Follows a JSON value down the plan, to the columns whose members it may have. */

/** These give an object with the members of an argument, more or less. */
const carryingKinds = ['coalesce', 'nullif', 'text cast', 'relabel', 'window function'];
const carryingFunctions = /^(jsonb?_(concat|delete|set|insert|strip_nulls)|to_jsonb?$)/;
const jsonTypes = [types.jsonb, types.json, types.text];

/** The columns, parameters, subqueries and lists of keys whose members an expression passes on. */
export function carried(expression: Expression | undefined): Expression[] {
  if (!expression || !jsonTypes.includes(expression.type)) return [];
  const { kind, functionName = '', args } = expression;
  if (kind === 'column' || kind === 'parameter' || kind === 'subquery' || listsKeys(expression)) return [expression];
  if (kind === 'case')
    return [...expression.branches.map(({ result }) => result), expression.otherwise].flatMap(carried);
  if (kind === 'subscript') return expression.assigns ? carried(expression.container) : [];
  return carryingKinds.includes(kind) || carryingFunctions.test(functionName) ? args.flatMap(carried) : [];
}

/** Gives the tables of which an expression of the node may be a traced column, or a key of one. */
type Trace = (expression: Expression | undefined, node: PlanNode) => StoreTable[];

export function tracer(
  { plan, nodes, tableByOid }: PlanTree,
  isTraced: (column: Column, table: Table) => boolean,
): Trace {
  const trace: Trace = (expression, node) =>
    carried(expression).flatMap((leaf) => {
      if (leaf.kind === 'column') return traceColumn(leaf, node);
      if (leaf.kind === 'parameter') return traceParameter(leaf.id);
      if (leaf.kind !== 'subquery') return trace(leaf.args[0], node);
      const subquery = node.subqueries.find(({ call }) => call === leaf);
      return subquery && leaf.form === 'scalar' ? traceOutput(subquery.root, 0) : [];
    });
  const traceOutput = (node: PlanNode, place: number): StoreTable[] => trace(node.outputs[place], node);

  const traceColumn = (column: ExpressionOf<'column'>, node: PlanNode): StoreTable[] => {
    const place = column.number - 1;
    const oid = tableAt(plan, column.relation);
    if (oid !== undefined) {
      const table = tableByOid(oid);
      const stored = table?.source.table.columns[place];
      return table && stored && isTraced(stored, table.source.table) ? [table] : [];
    }
    if (node.kind === 'function scan')
      return place === 0 && node.call && listsKeys(node.call) ? trace(node.call.args[0], node) : [];
    return node.inputs.flatMap((input, at) => (isFromInput(column, node, at) ? traceOutput(input, place) : []));
  };

  const traceParameter = (id: number): StoreTable[] =>
    nodes.flatMap((node) => [
      ...trace(node.kind === 'join' ? node.parameters.find((set) => set.id === id)?.value : undefined, node),
      ...node.subqueries.flatMap(({ call, root }) => [
        ...trace(call.args[call.argumentIds.indexOf(id)], node),
        ...[call.resultIds, call.testIds].flatMap((ids) => traceOutput(root, ids.indexOf(id))),
      ]),
    ]);
  return trace;
}
