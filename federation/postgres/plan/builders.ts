import type { ScalarType } from '../../../catalog/table.js';
import { builtins } from '../builtins.js';
import { encodeScalar } from '../raw/datums.js';
import { decodeExpression } from '../raw/decode-expression.js';
import { coercionForms, isNotNullTest, isNullTest, outerInput } from '../raw/enums.js';
import { type Fields, makeNode, type Node, raw, replaceNodes, withFields } from '../raw/nodes.js';
import { collationIds, functions, sumOfNumericsId, textEqualsOperatorId, typeIds } from '../raw/oids.js';
import type { CaseBranch, Expression, ExpressionOf } from './expressions.js';
import { type SqlType, types } from './types.js';

/** The expressions that pgspan builds. Fields are in Postgres's order. */

function build(tag: string, fields: Fields): Expression {
  return decodeExpression(makeNode(tag, fields));
}

function changed(expression: Expression, fields: Fields): Expression {
  return decodeExpression(withFields(expression[raw], fields));
}

export function nodesBehind(expressions: readonly Expression[]): Node[] {
  return expressions.map((expression) => expression[raw]);
}

/** A target list's entry at this place, which counts from zero. */
export function targetEntry(expr: Node, place: number): Node {
  return makeNode('TARGETENTRY', {
    expr,
    resno: place + 1,
    resname: null,
    ressortgroupref: 0,
    resorigtbl: 0,
    resorigcol: 0,
    resjunk: false,
  });
}

function collationOf(type: SqlType): number {
  return type === types.text ? collationIds.default : collationIds.none;
}

/** A column of the relation that a node scans, counted from one. */
export function relationColumn(relation: number, number: number, type: SqlType): Expression {
  return build('VAR', {
    varno: relation,
    varattno: number,
    vartype: type[raw],
    vartypmod: -1,
    varcollid: collationOf(type),
    varnullingrels: ['b'],
    varlevelsup: 0,
    varreturningtype: 0,
    varnosyn: 0,
    varattnosyn: 0,
    location: -1,
  });
}

/** An output of a node's first input, counted from one. */
export function inputColumn(number: number, type: SqlType): Expression {
  return relationColumn(outerInput, number, type);
}

/** Another column of the same row, which in RETURNING may be the old or the new one. */
export function columnBeside(column: ExpressionOf<'column'>, number: number, type: SqlType): Expression {
  return changed(column, { varattno: number, vartype: type[raw], vartypmod: -1, varcollid: collationOf(type) });
}

/** The column with its exact type and collation, but taken from this output of a node's first input. */
export function asInputColumn(column: ExpressionOf<'column'>, number = column.number): Expression {
  return changed(column, { varno: outerInput, varattno: number });
}

function constantNode(type: SqlType, length: number, image: Buffer | undefined): Expression {
  return build('CONST', {
    consttype: type[raw],
    consttypmod: -1,
    constcollid: collationOf(type),
    constlen: length,
    constbyval: length > 0 && length <= 8,
    constisnull: !image,
    location: -1,
    constvalue: image ? `${length > 0 ? length : image.length} [ ${image.join(' ')} ]` : null,
  });
}

/** Undefined unless the text is the plainest spelling of a text, a UUID or a whole number of that type. */
export function constantOf(type: ScalarType, text: string): Expression | undefined {
  const datum = encodeScalar(type, text);
  return datum && constantNode(types[type as keyof typeof types], datum.length, datum.image);
}

export function textConstant(text: string): Expression {
  return constantOf('text', text) as Expression;
}

export function integerConstant(value: number, type: 'integer' | 'bigint' = 'integer'): Expression {
  return constantOf(type, String(value)) as Expression;
}

export function nullOf(type: SqlType): Expression {
  return constantNode(type, -1, undefined);
}

function functionCall(funcid: number, type: SqlType, args: readonly Expression[]): Expression {
  return build('FUNCEXPR', {
    funcid,
    funcresulttype: type[raw],
    funcretset: false,
    funcvariadic: false,
    funcformat: coercionForms.call,
    funccollid: collationOf(type),
    inputcollid: collationIds.default,
    args: nodesBehind(args),
    location: -1,
  });
}

type FunctionName = keyof typeof functions;

export function call(name: FunctionName, ...args: readonly Expression[]): Expression {
  const { id, result } = functions[name];
  return functionCall(id, types[result], args);
}

/** A call of one of the functions that pgspan adds to the template. */
export function callOwn(name: string, type: SqlType, args: readonly Expression[]): Expression {
  const [id] = Object.entries(builtins().functions).find(([, known]) => known.name === name) ?? [];
  return functionCall(Number(id), type, args);
}

export function textCast(arg: Expression, type: SqlType): Expression {
  return build('COERCEVIAIO', {
    arg: arg[raw],
    resulttype: type[raw],
    resultcollid: collationOf(type),
    coerceformat: coercionForms.explicit,
    location: -1,
  });
}

/** A value of the column's type, with the column's type modifier and collation too. */
export function typedLike({ [raw]: { fields }, type }: ExpressionOf<'column'>, value: Expression): Expression {
  return build('RELABELTYPE', {
    arg: value[raw],
    resulttype: type[raw],
    resulttypmod: Number(fields.vartypmod),
    resultcollid: Number(fields.varcollid),
    relabelformat: coercionForms.implicit,
    location: -1,
  });
}

/** It takes one argument at least. */
export function and(args: readonly Expression[]): Expression {
  if (args.length === 1) return args[0] as Expression;
  return build('BOOLEXPR', { boolop: 'and', args: nodesBehind(args), location: -1 });
}

export function or(...args: readonly Expression[]): Expression {
  return build('BOOLEXPR', { boolop: 'or', args: nodesBehind(args), location: -1 });
}

export function isNull(arg: Expression): Expression {
  return build('NULLTEST', { arg: arg[raw], nulltesttype: isNullTest, argisrow: false, location: -1 });
}

export function isNotNull(arg: Expression): Expression {
  return changed(isNull(arg), { nulltesttype: isNotNullTest });
}

export function caseOf(branches: readonly CaseBranch[], otherwise: Expression, subject?: Expression): Expression {
  return build('CASEEXPR', {
    casetype: otherwise.type[raw],
    casecollid: collationIds.none,
    arg: subject?.[raw] ?? null,
    args: branches.map(({ condition, result }) =>
      makeNode('CASEWHEN', { expr: condition[raw], result: result[raw], location: -1 }),
    ),
    defresult: otherwise[raw],
    location: -1,
  });
}

/** It takes one argument at least. */
export function coalesce(args: readonly Expression[]): Expression {
  const [first] = args as [Expression];
  if (args.length === 1) return first;
  return build('COALESCEEXPR', {
    coalescetype: first.type[raw],
    coalescecollid: collationIds.none,
    args: nodesBehind(args),
    location: -1,
  });
}

export function nullIfEmpty(text: Expression): Expression {
  return build('NULLIFEXPR', {
    opno: textEqualsOperatorId,
    opfuncid: functions.textEquals.id,
    opresulttype: typeIds.text,
    opretset: false,
    opcollid: collationIds.default,
    inputcollid: collationIds.default,
    args: nodesBehind([text, textConstant('')]),
    location: -1,
  });
}

/** The same aggregate over another argument, and perhaps under another FILTER. */
export function aggregating(
  aggregate: ExpressionOf<'aggregate'>,
  argument: Expression,
  filter = aggregate.filter,
): Expression {
  return changed(aggregate, { args: [targetEntry(argument[raw], 0)], aggfilter: filter?.[raw] ?? null });
}

/** The sum of a numeric, over the rows that the aggregate takes. */
export function sumInPlaceOf(aggregate: ExpressionOf<'aggregate'>, numeric: Expression): Expression {
  return changed(aggregating(aggregate, numeric), {
    aggfnoid: sumOfNumericsId,
    aggtype: typeIds.numeric,
    aggcollid: collationIds.none,
    inputcollid: collationIds.none,
    aggtranstype: typeIds.internal,
    aggargtypes: ['o', String(typeIds.numeric)],
    aggstar: false,
  });
}

/** Replaces each part that `replace` answers for. Replacements are not searched. */
export function substitute(expression: Expression, replace: (part: Expression) => Expression | undefined): Expression {
  const replaced = (node: Node): Node | undefined =>
    node.tag === 'TARGETENTRY' ? undefined : replace(decodeExpression(node))?.[raw];
  return decodeExpression(replaceNodes(expression[raw], replaced));
}
