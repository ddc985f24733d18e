import { resultTypes } from './enums.js';
import { type Fields, makeNode, type Node } from './nodes.js';

/** The nodes that both expressions and plans are built from. Fields are in Postgres's order. */

export const noParameters = { initPlan: null, extParam: ['b'], allParam: ['b'] } as const;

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

/** Evaluates its target list for each row of the input, or once if there is none. */
export function resultNode(input: Node | undefined, fields: Fields): Node {
  return makeNode('RESULT', {
    disabled_nodes: 0,
    startup_cost: 0,
    total_cost: 0,
    plan_rows: 1,
    plan_width: 0,
    parallel_aware: false,
    parallel_safe: false,
    async_capable: false,
    plan_node_id: 0,
    targetlist: null,
    qual: null,
    lefttree: input ?? null,
    righttree: null,
    ...noParameters,
    result_type: input ? resultTypes.gating : resultTypes.upper,
    resconstantqual: null,
    relids: ['b'],
    ...fields,
  });
}
