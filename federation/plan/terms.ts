import type { Builtins } from './builtins.js';
import { argumentsOf, booleanConstant, typeIdOf } from './expressions.js';
import { type Item, makeNode, type Node, numberOf, replaceNodes, withFields } from './nodes.js';
import { typeIds } from './types.js';

/** The expressions that these rules build. Those over one node's rows name its columns as the outer input. */

const execution = 1;
const isNotTrue = 1;

/** The same expressions, with their columns taken from another input. */
export function from<T extends Item>(input: number, item: T): T {
  return replaceNodes(item, (node) => (node.tag === 'VAR' ? withFields(node, { varno: input }) : undefined));
}

export function parameter(paramid: number, paramtype: number): Node {
  return makeNode('PARAM', { paramkind: execution, paramid, paramtype, paramtypmod: -1, paramcollid: 0, location: -1 });
}

export function nullOf(consttype: number): Node {
  return makeNode('CONST', {
    consttype,
    consttypmod: -1,
    constcollid: 0,
    constlen: -1,
    constbyval: false,
    constisnull: true,
    location: -1,
    constvalue: null,
  });
}

export function not(arg: Node): Node {
  return makeNode('BOOLEXPR', { boolop: 'not', args: [arg], location: -1 });
}

export function logical(boolop: 'and' | 'or', args: readonly Node[]): Node {
  if (args.length === 0) return booleanConstant(boolop === 'and');
  return args.length === 1 ? (args[0] as Node) : makeNode('BOOLEXPR', { boolop, args, location: -1 });
}

export function notTrue(arg: Node): Node {
  return makeNode('BOOLEANTEST', { arg, booltesttype: isNotTrue, location: -1 });
}

export function nullTest(arg: Node, test: 'null' | 'not null'): Node {
  return makeNode('NULLTEST', { arg, nulltesttype: test === 'null' ? 0 : 1, argisrow: false, location: -1 });
}

export function choice(cases: readonly (readonly [when: Node, then: Node])[], otherwise: Node): Node {
  return makeNode('CASEEXPR', {
    casetype: typeIdOf(otherwise),
    casecollid: 0,
    arg: null,
    args: cases.map(([expr, result]) => makeNode('CASEWHEN', { expr, result, location: -1 })),
    defresult: otherwise,
    location: -1,
  });
}

export function comparison(opno: number, args: readonly Node[], inputcollid: number, { operators }: Builtins): Node {
  return makeNode('OPEXPR', {
    opno,
    opfuncid: operators[opno]?.functionId ?? 0,
    opresulttype: typeIds.boolean,
    opretset: false,
    opcollid: 0,
    inputcollid,
    args,
    location: -1,
  });
}

/** The same comparison with its operands swapped. */
export function commuted(clause: Node, builtins: Builtins): Node | undefined {
  const opno = builtins.operators[numberOf(clause, 'opno')]?.commutator;
  return opno
    ? comparison(opno, argumentsOf(clause).toReversed(), numberOf(clause, 'inputcollid'), builtins)
    : undefined;
}

export function windowFunction(winfnoid: number, wintype: number, fields: Record<string, Item | number> = {}): Node {
  const plain = makeNode('WINDOWFUNC', {
    winfnoid,
    wintype,
    wincollid: 0,
    inputcollid: 0,
    args: null,
    aggfilter: null,
    runCondition: null,
    winref: 1,
    winstar: false,
    winagg: true,
    ignore_nulls: 0,
    location: -1,
  });
  return withFields(plain, fields);
}

export const rowNumber = withFields(windowFunction(3100, typeIds.bigint), { winagg: false });
export const rowCount = withFields(windowFunction(2803, typeIds.bigint), { winstar: true });
