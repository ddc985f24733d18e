import { type Expression, labelOf } from '../../postgres/plan/expressions.js';
import { spelledAlike } from '../../postgres/plan/types.js';
import { constantValues } from '../../postgres/plan/values.js';
import type { Scan } from '../plan-tree.js';
import { columnOf } from './fields.js';

const shownValues = 3;
const shownCharacters = 60;

function describeConstant(constant: Expression): string {
  const kind = constant.type.value;
  const values = constantValues(constant);
  if (!kind || !values) return '…';
  const bare = spelledAlike(kind.type, 'numeric') || spelledAlike(kind.type, 'real') || kind.type === 'boolean';
  const shown = values.slice(0, shownValues).map((value) => {
    if (value === null || bare) return value ?? 'NULL';
    const short = value.length > shownCharacters ? `${value.slice(0, shownCharacters).toWellFormed()}…` : value;
    return `'${short.replaceAll("'", "''")}'`;
  });
  return [...shown, ...(values.length > shownValues ? [`… ${values.length} in all`] : [])].join(', ');
}

/** A condition in a few words of SQL, for people to recognise it by. It is never parsed. */
export function describeExpression(expression: Expression, scan: Scan): string {
  const describe = (part: Expression): string => describeExpression(part, scan);
  const operands = expression.args.map((part) =>
    /^(and|or|not)$/.test(part.kind) ? `(${describe(part)})` : describe(part),
  );
  const [first = '', second] = operands;
  const symbol = expression.operator?.replace(/^(!?)~~(\*?)$/, (_, not, fold) => `${not && 'NOT '}${fold && 'I'}LIKE`);
  switch (expression.kind) {
    case 'column':
      return columnOf(expression, scan)?.name ?? '*';
    case 'constant':
      return describeConstant(expression);
    case 'parameter':
      return '(value from another query)';
    case 'subquery':
      return '(subquery)';
    case 'relabel':
      return first;
    case 'text cast':
      return `(${first})::${expression.type.value?.type ?? '…'}`;
    case 'null test':
      return `${first} IS ${expression.negated ? 'NOT ' : ''}NULL`;
    case 'and':
    case 'or':
      return operands.join(` ${expression.kind.toUpperCase()} `);
    case 'not':
      return `NOT ${first}`;
    case 'row comparison': {
      const row = (side: 'left' | 'right'): string => expression.pairs.map((pair) => describe(pair[side])).join(', ');
      return `(${row('left')}) ${expression.pairs[0]?.operator} (${row('right')})`;
    }
    case 'distinct test':
      return `${first} IS DISTINCT FROM ${second}`;
    case 'list test':
      return `${first} ${symbol} ${expression.any ? 'ANY' : 'ALL'} (${second})`;
    default:
      if (expression.kind === 'call' && symbol) return second ? `${first} ${symbol} ${second}` : `${symbol}${first}`;
      return `${expression.functionName ?? labelOf(expression)}(${operands.join(', ')})`;
  }
}
