import type { Measure } from '../../../catalog/read.js';
import type { Column } from '../../../catalog/table.js';
import {
  aggregating,
  call,
  caseOf,
  coalesce,
  integerConstant,
  sumInPlaceOf,
  textCast,
} from '../../postgres/plan/builders.js';
import type { CaseBranch, Expression, ExpressionOf } from '../../postgres/plan/expressions.js';
import { isInteger, types } from '../../postgres/plan/types.js';

/** Restates an aggregate over rows as one over a store's groups. */

export interface Groups {
  /** The column whose values an expression over the aggregate's input has, if any. */
  columnOf(expression: Expression): Column | undefined;
  /** Asks the store for a measure, and gives its text in each group. */
  measure(wanted: Measure): Expression;
  /** Asks the store for groups so fine that the expression has one value in each. */
  keep(expression: Expression): void;
}

type Aggregate = ExpressionOf<'aggregate'>;

function asNumeric(expression: Expression): Expression {
  return textCast(expression, types.numeric);
}

/** What one group adds to the count or the sum of the expression. */
function shareOf(kind: 'count' | 'sum', expression: Expression, groups: Groups): Expression | undefined {
  if (expression.kind === 'case') return shareOfCase(kind, expression, groups);
  if (expression.kind === 'constant') {
    if (expression.isNull) return asNumeric(expression);
    const rows = asNumeric(groups.measure({ kind: 'rows' }));
    return kind === 'count' ? rows : call('numericMultiply', rows, asNumeric(expression));
  }
  const column = groups.columnOf(expression);
  return column && asNumeric(groups.measure({ kind, column: column.name }));
}

/** All rows of a group take the same branch, so the group's share is that of the branch. */
function shareOfCase(kind: 'count' | 'sum', choice: ExpressionOf<'case'>, groups: Groups): Expression | undefined {
  if (choice.subject) groups.keep(choice.subject);
  const branches: CaseBranch[] = [];
  for (const { condition, result } of choice.branches) {
    const share = shareOf(kind, result, groups);
    if (!share) return undefined;
    groups.keep(condition);
    branches.push({ condition, result: share });
  }
  const otherwise = shareOf(kind, choice.otherwise, groups);
  return otherwise && caseOf(branches, otherwise, choice.subject);
}

/** The count or the sum over all groups, in the type of the aggregate and with its FILTER. */
function total(
  kind: 'count' | 'sum',
  argument: Expression,
  aggregate: Aggregate,
  groups: Groups,
): Expression | undefined {
  const share = shareOf(kind, argument, groups);
  return share && textCast(sumInPlaceOf(aggregate, share), aggregate.type);
}

function count(argument: Expression, aggregate: Aggregate, groups: Groups): Expression | undefined {
  const counted = total('count', argument, aggregate, groups);
  return counted && coalesce([counted, integerConstant(0, 'bigint')]);
}

function sum(argument: Expression, aggregate: Aggregate, groups: Groups): Expression | undefined {
  const column = groups.columnOf(argument);
  const type = column?.type ?? argument.type.value?.type;
  // Multiplying a float is not the same as adding it up.
  const addsUp = type && (isInteger(type) || (type === 'double precision' && column));
  return addsUp ? total('sum', argument, aggregate, groups) : undefined;
}

function average(argument: Expression, aggregate: Aggregate, groups: Groups): Expression | undefined {
  const added = sum(argument, aggregate, groups);
  const counted = added && total('count', argument, aggregate, groups);
  return added && counted && call(aggregate.type === types.numeric ? 'numericDivide' : 'floatDivide', added, counted);
}

function extreme(
  kind: 'min' | 'max',
  argument: Expression,
  aggregate: Aggregate,
  groups: Groups,
): Expression | undefined {
  const column = groups.columnOf(argument);
  if (!column || column.array || aggregate.collation !== 'binary') return undefined;
  const inGroup = textCast(groups.measure({ kind, column: column.name }), aggregate.type);
  return aggregating(aggregate, inGroup);
}

/** Undefined if the aggregate needs the rows themselves. */
export function overGroups(aggregate: Aggregate, groups: Groups): Expression | undefined {
  const { args, filter } = aggregate;
  if (filter) groups.keep(filter);
  if (aggregate.isDistinct) {
    for (const argument of args) groups.keep(argument);
    return aggregate;
  }
  if (aggregate.isOrdered) return undefined;
  const [argument = integerConstant(1)] = args;
  const name = aggregate.functionName;
  if (name === 'count') return count(argument, aggregate, groups);
  if (name === 'sum') return sum(argument, aggregate, groups);
  if (name === 'avg') return average(argument, aggregate, groups);
  return name === 'min' || name === 'max' ? extreme(name, argument, aggregate, groups) : undefined;
}
