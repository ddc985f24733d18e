import type { Measure } from '../../catalog/read.js';
import type { Column } from '../../catalog/table.js';
import type { Builtins } from './builtins.js';
import { call, castThroughText, functionName, integerConstant, targetList, typeIdOf } from './expressions.js';
import { flagOf, makeNode, type Node, nodeOf, nodesOf, numberOf, withFields } from './nodes.js';
import { isInteger, ordersByBytes, typeIds, valueType } from './types.js';

/** Restates an aggregate over rows as one over a store's groups. */

export interface Groups {
  readonly builtins: Builtins;
  /** The column whose values an expression over the aggregate's input has, if any. */
  columnOf(expression: Node): Column | undefined;
  /** Asks the store for a measure, and gives its text in each group. */
  measure(wanted: Measure): Node;
  /** Asks the store for groups so fine that the expression has one value in each. */
  keep(expression: Node): void;
}

const functionIds = { sumOfNumerics: 2114, numericMultiply: 1726, numericDivide: 1727, floatDivide: 217 } as const;
const internalTypeId = 2281;

function asNumeric(expression: Node): Node {
  return castThroughText(expression, typeIds.numeric);
}

/** What one group adds to the count or the sum of the expression. */
function shareOf(kind: 'count' | 'sum', expression: Node, groups: Groups): Node | undefined {
  if (expression.tag === 'CASEEXPR') return shareOfCase(kind, expression, groups);
  if (expression.tag === 'CONST') {
    if (flagOf(expression, 'constisnull')) return asNumeric(expression);
    const rows = asNumeric(groups.measure({ kind: 'rows' }));
    return kind === 'count' ? rows : call(functionIds.numericMultiply, typeIds.numeric, [rows, asNumeric(expression)]);
  }
  const column = groups.columnOf(expression);
  return column && asNumeric(groups.measure({ kind, column: column.name }));
}

/** All rows of a group take the same branch, so the group's share is that of the branch. */
function shareOfCase(kind: 'count' | 'sum', expression: Node, groups: Groups): Node | undefined {
  const shareIn = (node: Node, name: string): Node | undefined => shareOf(kind, nodeOf(node, name) as Node, groups);
  const subject = nodeOf(expression, 'arg');
  if (subject) groups.keep(subject);
  const args: Node[] = [];
  for (const branch of nodesOf(expression, 'args')) {
    const result = shareIn(branch, 'result');
    if (!result) return undefined;
    groups.keep(nodeOf(branch, 'expr') as Node);
    args.push(withFields(branch, { result }));
  }
  const defresult = shareIn(expression, 'defresult');
  return defresult && withFields(expression, { casetype: typeIds.numeric, casecollid: 0, args, defresult });
}

/** The count or the sum over all groups, in the type of the aggregate and with its FILTER. */
function total(kind: 'count' | 'sum', argument: Node, aggregate: Node, groups: Groups): Node | undefined {
  const share = shareOf(kind, argument, groups);
  if (!share) return undefined;
  const sum = withFields(aggregate, {
    aggfnoid: functionIds.sumOfNumerics,
    aggtype: typeIds.numeric,
    aggcollid: 0,
    inputcollid: 0,
    aggtranstype: internalTypeId,
    aggargtypes: ['o', String(typeIds.numeric)],
    args: targetList([share]),
    aggstar: false,
  });
  return castThroughText(sum, typeIdOf(aggregate));
}

function count(argument: Node, aggregate: Node, groups: Groups): Node | undefined {
  const counted = total('count', argument, aggregate, groups);
  if (!counted) return undefined;
  const args = [counted, integerConstant('bigint', 0)];
  return makeNode('COALESCEEXPR', { coalescetype: typeIds.bigint, coalescecollid: 0, args, location: -1 });
}

function sum(argument: Node, aggregate: Node, groups: Groups): Node | undefined {
  const column = groups.columnOf(argument);
  const type = column?.type ?? valueType(typeIdOf(argument))?.type;
  // Multiplying a float is not the same as adding it up.
  const addsUp = type && (isInteger(type) || (type === 'double precision' && column));
  return addsUp ? total('sum', argument, aggregate, groups) : undefined;
}

function average(argument: Node, aggregate: Node, groups: Groups): Node | undefined {
  const added = sum(argument, aggregate, groups);
  const counted = added && total('count', argument, aggregate, groups);
  const resultType = typeIdOf(aggregate);
  const divide = resultType === typeIds.numeric ? functionIds.numericDivide : functionIds.floatDivide;
  return added && counted && call(divide, resultType, [added, counted]);
}

function extreme(kind: 'min' | 'max', argument: Node, aggregate: Node, groups: Groups): Node | undefined {
  const column = groups.columnOf(argument);
  if (!column || column.array || !ordersByBytes(numberOf(aggregate, 'inputcollid'))) return undefined;
  const inGroup = castThroughText(groups.measure({ kind, column: column.name }), typeIdOf(aggregate));
  return withFields(aggregate, { args: targetList([inGroup]) });
}

/** Undefined if the aggregate needs the rows themselves. */
export function overGroups(aggregate: Node, groups: Groups): Node | undefined {
  const args = nodesOf(aggregate, 'args').map((entry) => nodeOf(entry, 'expr') as Node);
  const filter = nodeOf(aggregate, 'aggfilter');
  if (filter) groups.keep(filter);
  if (aggregate.fields.aggdistinct) {
    for (const argument of args) groups.keep(argument);
    return aggregate;
  }
  if (aggregate.fields.aggorder) return undefined;
  const [argument = integerConstant('integer', 1)] = args;
  const name = functionName(aggregate, groups.builtins);
  if (name === 'count') return count(argument, aggregate, groups);
  if (name === 'sum') return sum(argument, aggregate, groups);
  if (name === 'avg') return average(argument, aggregate, groups);
  return name === 'min' || name === 'max' ? extreme(name, argument, aggregate, groups) : undefined;
}
