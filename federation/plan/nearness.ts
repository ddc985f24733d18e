import type { Distance, Nearness, ScanRequest, SortKey } from '../../catalog/read.js';
import type { Source } from '../../catalog/source.js';
import { predicateOf } from './conditions/index.js';
import { isNever } from './conditions/predicates.js';
import { constantValues, vectorConstant } from './constants.js';
import { argumentsOf, functionName, isStrict, operatorSymbol } from './expressions.js';
import { columnOf, columnsIn } from './fields.js';
import { type Node, nodeOf } from './nodes.js';
import { originsWithin } from './origins.js';
import { type PlanTree, qualsOf, type Scan, type Step, stepsUnder, subplanBehind } from './plan-tree.js';

/** Recognises an ORDER BY that asks for the rows nearest to a vector. */

const distances: Readonly<Record<string, Distance>> = {
  cosine_distance: 'cosine',
  l2_distance: 'l2',
  vector_negative_inner_product: 'inner product',
};

/** The read that gives the vector of `(SELECT embedding FROM items WHERE id = 1)`. */
export interface Anchor {
  readonly source: Source;
  readonly request: ScanRequest;
}

/** With an anchor, `vector` only stands in for one of the column's length, to plan with. */
export type NearTo = NonNullable<SortKey['nearTo']> & { readonly anchor?: Anchor };

/** `offset + factor * distance`, which covers similarities such as `1 - (a <=> b)` and `(a <#> b) * -1`. */
interface Measure {
  readonly nearness: Nearness & Pick<NearTo, 'anchor'>;
  readonly factor: number;
  readonly offset: number;
}

function numberIn(expression: Node | undefined): number {
  return Number((expression && constantValues(expression)?.[0]) ?? Number.NaN);
}

/** Whether the step gives its input's row, if that has just one. */
function passesOn({ node }: Step): boolean {
  if (node.tag === 'LIMIT') return !node.fields.limitOffset && numberIn(nodeOf(node, 'limitCount')) > 0;
  return node.tag === 'FOREIGNSCAN' || node.tag === 'APPEND';
}

function anchorIn(operand: Node, scan: Scan, tree: PlanTree): Anchor | undefined {
  if (operand.tag !== 'PARAM') return undefined;
  const subquery = subplanBehind(operand, tree);
  if (!subquery || ![...stepsUnder(subquery.root)].every(passesOn)) return undefined;
  const [origin, ...others] = originsWithin(scan, [operand], tree)[0] ?? [];
  if (origin?.kind !== 'scan' || others.length > 0) return undefined;
  const column = columnOf(origin.expressions[0] as Node, origin.scan);
  const context = { scan: origin.scan, builtins: tree.builtins, evaluate: () => undefined };
  const filter = qualsOf(origin.scan).map((qual) => predicateOf(qual, context));
  if (column?.type !== 'vector' || filter.length === 0 || filter.some(isNever)) return undefined;
  const request = { columns: [column.name], filter, identify: false, order: [], expectedRows: 2 };
  return { source: origin.scan.table.source, request };
}

function distanceIn(expression: Node, scan: Scan, tree: PlanTree): Measure | undefined {
  const distance = distances[functionName(expression, tree.builtins) ?? ''];
  const operands = argumentsOf(expression);
  const column = operands.map((operand) => columnOf(operand, scan)).find((found) => found?.type === 'vector');
  if (!distance || !column) return undefined;
  const anchor = operands.map((operand) => anchorIn(operand, scan, tree)).find((found) => found);
  const vector = anchor
    ? Array.from({ length: column.dimensions ?? 1 }, () => 1)
    : operands.map(vectorConstant).find((found) => found);
  return (
    vector && { nearness: { column: column.name, vector, distance, ...(anchor && { anchor }) }, factor: 1, offset: 0 }
  );
}

function isSameNearness(left: Measure['nearness'], right: Measure['nearness']): boolean {
  const spelled = ({ anchor, ...rest }: Measure['nearness']): string => JSON.stringify([rest, anchor?.request]);
  return left.anchor?.source === right.anchor?.source && spelled(left) === spelled(right);
}

function measureIn(expression: Node, scan: Scan, tree: PlanTree): Measure | undefined {
  const name = functionName(expression, tree.builtins);
  const [left, right] = argumentsOf(expression);
  if (!left || (name !== 'float8mi' && name !== 'float8mul' && name !== 'float8um'))
    return distanceIn(expression, scan, tree);
  const constantFirst = left.tag === 'CONST';
  const inner = measureIn(constantFirst ? (right ?? left) : left, scan, tree);
  const constant = name === 'float8um' ? -1 : numberIn(constantFirst ? left : right);
  if (!inner || Number.isNaN(constant)) return undefined;
  const [factor, offset] = name !== 'float8mi' ? [constant, 0] : constantFirst ? [-1, constant] : [1, -constant];
  return { ...inner, factor: factor * inner.factor, offset: offset + factor * inner.offset };
}

/** The greatest distance that a condition such as `embedding <=> $1 < 0.3` allows. */
function boundIn(qual: Node, nearness: Measure['nearness'], scan: Scan, tree: PlanTree): number {
  const [left, right] = argumentsOf(qual);
  const [symbol] = /^[<>](?==?$)/.exec(operatorSymbol(qual, tree.builtins) ?? '') ?? [];
  const measure = symbol && left && measureIn(left, scan, tree);
  if (!measure || !isSameNearness(measure.nearness, nearness)) return Infinity;
  const bound = (numberIn(right) - measure.offset) / measure.factor;
  return measure.factor > 0 === (symbol === '<') && Number.isFinite(bound) ? bound : Infinity;
}

export function nearestFirst(
  key: Node,
  { descending, nullsFirst }: Omit<SortKey, 'column'>,
  scan: Scan,
  tree: PlanTree,
): SortKey | undefined {
  const measure = measureIn(key, scan, tree);
  if (!measure || !(descending ? measure.factor < 0 : measure.factor > 0)) return undefined;
  const { column, ...nearTo } = measure.nearness;
  // No index holds the rows without a vector, and under DESC they come first.
  const rulesOutNull = (qual: Node): boolean => {
    const tested = qual.fields.nulltesttype === '1' ? (argumentsOf(qual)[0] as Node) : qual;
    return isStrict(tested, tree.builtins) && columnsIn(tested, scan).some(({ name }) => name === column);
  };
  if (nullsFirst && !qualsOf(scan).some(rulesOutNull)) return undefined;
  const within = Math.min(...qualsOf(scan).map((qual) => boundIn(qual, measure.nearness, scan, tree)));
  return { column, descending: false, nullsFirst: false, nearTo: { ...nearTo, within } };
}
