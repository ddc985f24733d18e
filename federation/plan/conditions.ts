import type { Comparison, Field, Predicate } from '../../catalog/predicate.js';
import type { Value } from '../../catalog/table.js';
import type { Builtins } from './builtins.js';
import { constantValues, type Values } from './constants.js';
import { describeExpression } from './describe.js';
import { argumentsOf, call, functionName, operatorSymbol, standsAlone, typeIdOf } from './expressions.js';
import { fieldOf } from './fields.js';
import { findTagged, flagOf, type Node, numberOf } from './nodes.js';
import type { Scan } from './plan-tree.js';
import { firstUserObjectId, ordersByBytes, spelledAlike, timestampTypeId, typeIds, valueType } from './types.js';

/** Turns a scan's conditions into predicates. It is an allow-list: whatever it does not know stays opaque. */

export interface ConditionContext {
  readonly scan: Scan;
  readonly builtins: Builtins;
  /** The value of an expression that is the same for all rows but not a constant, such as `now() - interval '1 day'`. */
  evaluate(expression: Node): Values | undefined;
}

export const never: Predicate = { kind: 'or', operands: [] };

const mirrored = new Map<string, string>(
  Object.entries({ '=': '=', '<>': '<>', '<': '>', '<=': '>=', '>': '<', '>=': '<=', '&&': '&&', '<@': '@>' }),
);
/** The casts that an operator between timestamptz and these types applies. */
const castsToTimestamptz = new Map<number, number>([
  [typeIds.date, 1174],
  [timestampTypeId, 2028],
]);
/** By BoolTestType: IS TRUE, IS NOT TRUE, IS FALSE, IS NOT FALSE, IS UNKNOWN, IS NOT UNKNOWN. */
const booleanTests: readonly Values[] = [
  ['true'],
  ['false', null],
  ['false'],
  ['true', null],
  [null],
  ['true', 'false'],
];

export function isNever(predicate: Predicate): boolean {
  return predicate.kind === 'or' && predicate.operands.length === 0;
}

export function anyOf(predicates: readonly Predicate[]): Predicate {
  const operands = predicates.filter((predicate) => !isNever(predicate));
  return operands.length === 1 ? (operands[0] as Predicate) : { kind: 'or', operands };
}

export function allOf(operands: readonly Predicate[]): Predicate {
  if (operands.some(isNever)) return never;
  return operands.length === 1 ? (operands[0] as Predicate) : { kind: 'and', operands };
}

function present(values: Values): Value[] {
  return [...new Set(values)].filter((value) => value !== null);
}

function equalsAny(field: Field, candidates: Values): Predicate {
  const values = present(candidates);
  return values.length === 0 ? never : { kind: 'in', field, values, negated: false };
}

function compareWith(field: Field, symbol: string, value: Value | null, collation: number): Predicate | undefined {
  if (value === null) return never;
  if (symbol === '=' || symbol === '<>') return { kind: 'in', field, values: [value], negated: symbol === '<>' };
  if (!ordersByBytes(collation)) return undefined;
  if (['<', '<=', '>', '>='].includes(symbol)) return { kind: 'compare', field, operator: symbol as Comparison, value };
  if (field.type !== 'text') return undefined;
  if (symbol === '^@') return { kind: 'like', field, pattern: `${value.replace(/[\\%_]/g, '\\$&')}%`, negated: false };
  return symbol === '~~' || symbol === '!~~'
    ? { kind: 'like', field, pattern: value, negated: symbol === '!~~' }
    : undefined;
}

function valuesFor(field: Field, operand: Node, { builtins, evaluate }: ConditionContext): Values | undefined {
  const cast = field.type === 'timestamptz' ? castsToTimestamptz.get(typeIdOf(operand)) : undefined;
  const expression = cast ? call(cast, typeIds.timestamptz, [operand]) : operand;
  const kind = valueType(typeIdOf(expression));
  if (!kind || !spelledAlike(kind.type, field.type)) return undefined;
  if (expression.tag === 'CONST') return constantValues(expression);
  return findTagged(expression, 'VAR').length === 0 && standsAlone(expression, builtins)
    ? evaluate(expression)
    : undefined;
}

function arrayCondition(field: Field, symbol: string, values: Values): Predicate | undefined {
  const overlaps = (some: Values): Predicate =>
    present(some).length === 0 ? never : { kind: 'overlaps', field, values: present(some) };
  if (symbol === '&&') return overlaps(values);
  // Every array contains the empty one, so that says only that the column is not NULL.
  return symbol === '@>' && values.length > 0 ? allOf(values.map((value) => overlaps([value]))) : undefined;
}

function listCondition(
  field: Field,
  symbol: string,
  values: Values,
  any: boolean,
  collation: number,
): Predicate | undefined {
  if (any && symbol === '=') return equalsAny(field, values);
  // ALL over no elements holds even for NULL.
  if (!any && values.length === 0) return undefined;
  if (!any && symbol === '<>')
    return values.includes(null) ? never : { kind: 'in', field, values: present(values), negated: true };
  const parts = values.map((value) => compareWith(field, symbol, value, collation));
  return parts.includes(undefined) ? undefined : (any ? anyOf : allOf)(parts as Predicate[]);
}

function binaryCondition(qual: Node, context: ConditionContext): Predicate | undefined {
  const { scan, builtins } = context;
  const [left, right] = argumentsOf(qual);
  const collation = numberOf(qual, 'inputcollid');
  const written = functionName(qual, builtins) === 'starts_with' ? '^@' : operatorSymbol(qual, builtins);
  if (!left || !right || !written || collation >= firstUserObjectId) return undefined;
  const onLeft = fieldOf(left, scan, builtins);
  const found = onLeft ?? fieldOf(right, scan, builtins);
  const symbol = onLeft ? written : mirrored.get(written);
  if (!found || !symbol) return undefined;
  const { array, ...field } = found;
  const values = valuesFor(field, onLeft ? right : left, context);
  if (!values) return undefined;

  if (qual.tag === 'SCALARARRAYOPEXPR') {
    const any = flagOf(qual, 'useOr');
    if (!onLeft) return array && any && symbol === '=' ? arrayCondition(field, '&&', values) : undefined;
    return listCondition(field, symbol, values, any, collation);
  }
  if (array) return qual.tag === 'OPEXPR' ? arrayCondition(field, symbol, values) : undefined;
  const [value = null] = values;
  if (qual.tag !== 'DISTINCTEXPR') return compareWith(field, symbol, value, collation);
  if (value === null) return { kind: 'null', field, negated: true };
  return anyOf([
    { kind: 'null', field, negated: false },
    { kind: 'in', field, values: [value], negated: true },
  ]);
}

function knownCondition(qual: Node, context: ConditionContext): Predicate | undefined {
  const operands = argumentsOf(qual);
  const fieldIn = (expression: Node | undefined): Field | undefined => {
    const found = expression && fieldOf(expression, context.scan, context.builtins);
    return found && { column: found.column, path: found.path, type: found.type };
  };
  const isAmong = (expression: Node | undefined, values: Values): Predicate | undefined => {
    const field = fieldIn(expression);
    return (
      field &&
      anyOf([equalsAny(field, values), values.includes(null) ? { kind: 'null', field, negated: false } : never])
    );
  };

  if (qual.tag === 'BOOLEXPR') {
    if (qual.fields.boolop === 'not') return isAmong(operands[0], ['false']);
    return (qual.fields.boolop === 'and' ? allOf : anyOf)(operands.map((operand) => predicateOf(operand, context)));
  }
  if (qual.tag === 'BOOLEANTEST') return isAmong(operands[0], booleanTests[numberOf(qual, 'booltesttype')] ?? []);
  if (qual.tag === 'NULLTEST') {
    const field = fieldIn(operands[0]);
    return field && { kind: 'null', field, negated: qual.fields.nulltesttype !== '0' };
  }
  if (['OPEXPR', 'FUNCEXPR', 'SCALARARRAYOPEXPR', 'DISTINCTEXPR'].includes(qual.tag))
    return binaryCondition(qual, context);
  return isAmong(qual, ['true']);
}

export function predicateOf(qual: Node, context: ConditionContext): Predicate {
  return (
    knownCondition(qual, context) ?? { kind: 'opaque', text: describeExpression(qual, context.scan, context.builtins) }
  );
}
