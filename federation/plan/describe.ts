import type { Builtins } from './builtins.js';
import { constantValues } from './constants.js';
import { argumentsOf, functionName, operatorSymbol, typeIdOf } from './expressions.js';
import { columnOf } from './fields.js';
import { type Node, nodesOf, numbersOf } from './nodes.js';
import type { Scan } from './plan-tree.js';
import { spelledAlike, valueType } from './types.js';

const shownValues = 3;
const shownCharacters = 60;

function describeConstant(constant: Node): string {
  const kind = valueType(typeIdOf(constant));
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

function describeRowComparison(comparison: Node, scan: Scan, builtins: Builtins): string {
  const [left, right] = ['largs', 'rargs'].map((side) =>
    nodesOf(comparison, side)
      .map((member) => describeExpression(member, scan, builtins))
      .join(', '),
  );
  const [operator = 0] = numbersOf(comparison, 'opnos');
  return `(${left}) ${builtins.operators[operator]?.symbol} (${right})`;
}

/** A condition in a few words of SQL, for people to recognise it by. It is never parsed. */
export function describeExpression(expression: Node, scan: Scan, builtins: Builtins): string {
  const operands = argumentsOf(expression).map((argument) => {
    const text = describeExpression(argument, scan, builtins);
    return argument.tag === 'BOOLEXPR' ? `(${text})` : text;
  });
  const [first = '', second] = operands;
  const symbol = operatorSymbol(expression, builtins)?.replace(
    /^(!?)~~(\*?)$/,
    (_, not, fold) => `${not && 'NOT '}${fold && 'I'}LIKE`,
  );
  const { tag, fields } = expression;
  if (tag === 'VAR') return columnOf(expression, scan)?.name ?? '*';
  if (tag === 'CONST') return describeConstant(expression);
  if (tag === 'PARAM') return '(value from another query)';
  if (tag === 'SUBPLAN') return '(subquery)';
  if (tag === 'RELABELTYPE') return first;
  if (tag === 'COERCEVIAIO') return `(${first})::${valueType(typeIdOf(expression))?.type ?? '…'}`;
  if (tag === 'NULLTEST') return `${first} IS ${fields.nulltesttype === '0' ? '' : 'NOT '}NULL`;
  if (tag === 'BOOLEXPR') return second ? operands.join(` ${fields.boolop} `.toUpperCase()) : `NOT ${first}`;
  if (tag === 'OPEXPR') return second ? `${first} ${symbol} ${second}` : `${symbol}${first}`;
  if (tag === 'ROWCOMPAREEXPR') return describeRowComparison(expression, scan, builtins);
  if (tag === 'DISTINCTEXPR') return `${first} IS DISTINCT FROM ${second}`;
  if (tag === 'SCALARARRAYOPEXPR') return `${first} ${symbol} ${fields.useOr === 'true' ? 'ANY' : 'ALL'} (${second})`;
  return `${functionName(expression, builtins) ?? tag.toLowerCase().replace(/expr$/, '')}(${operands.join(', ')})`;
}
