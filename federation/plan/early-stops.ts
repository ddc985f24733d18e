import type { SortKey } from '../../catalog/read.js';
import { constantValues } from './constants.js';
import { isRowwise, outerInput, variable } from './expressions.js';
import { fieldOf } from './fields.js';
import { isJoin, JoinType, roleOf, type Side, sideOf } from './joins.js';
import { nearestFirst } from './nearness.js';
import { contains, listOf, type Node, nodeOf, numberOf, numbersOf } from './nodes.js';
import {
  isScan,
  outputsOf,
  type PlanTree,
  qualsOf,
  type Scan,
  type Step,
  SubLink,
  throughOutputs,
} from './plan-tree.js';
import { isFunctionTable } from './table-functions.js';
import { ordersByBytes } from './types.js';

/** A scan of which a LIMIT needs only a beginning, because more of its rows could only add to the end of the result. */
export interface EarlyStop {
  readonly limit: Step;
  /** LIMIT, and LIMIT plus OFFSET. */
  readonly count: number;
  readonly rows: number;
  readonly scan: Scan;
  /** The order that the beginning must have. */
  readonly order: readonly SortKey[];
  /** Rows that tie in `order` with the last one may be needed too, as they are told apart later or not at all. */
  readonly withTies: boolean;
  /** Each row that passes the scan's conditions gives the LIMIT at least one. */
  readonly lossless: boolean;
  /** It is in one branch of a UNION ALL, and the others give rows to the same LIMIT. */
  readonly inBranch: boolean;
}

interface Path {
  /** Over the outputs of the step that the path has reached. */
  readonly keys: readonly Node[];
  readonly directions: readonly Omit<SortKey, 'column'>[];
  readonly withTies: boolean;
  readonly lossless: boolean;
  readonly inBranch: boolean;
}

type Driver = Pick<EarlyStop, 'scan' | 'order' | 'withTies' | 'lossless' | 'inBranch'>;

const withoutTies = 0;

function boundOf(limit: Step, name: string, absent: number): number {
  const bound = nodeOf(limit.node, name);
  const [value] = bound ? (constantValues(bound) ?? []) : [null];
  return value === null ? absent : Number(value);
}

function sortedBy({ node }: Step, path: Path, tree: PlanTree): Path | undefined {
  const symbols = numbersOf(node, 'sortOperators').map((id) => tree.builtins.operators[id]?.symbol);
  const plain =
    symbols.every((symbol) => symbol === '<' || symbol === '>') && numbersOf(node, 'collations').every(ordersByBytes);
  if (!plain || path.keys.length > 0) return undefined;
  const nullsFirst = listOf(node, 'nullsFirst');
  return {
    ...path,
    keys: numbersOf(node, 'sortColIdx').map((column) => variable(outerInput, column, 0)),
    directions: symbols.map((symbol, index) => ({
      descending: symbol === '>',
      nullsFirst: nullsFirst[index] === 'true',
    })),
  };
}

/** The path with only its leading keys that pass the test. Undefined if it has an order and none of it is left. */
function leading(path: Path, test: (key: Node) => boolean): Path | undefined {
  const length = path.keys.findIndex((key) => !test(key));
  if (length <= 0) return length < 0 ? path : undefined;
  return { ...path, keys: path.keys.slice(0, length), directions: path.directions.slice(0, length), withTies: true };
}

function joinDrivers(join: Step, path: Path, tree: PlanTree): Driver[] {
  const { tag } = join.node;
  // A merge join, and a nested loop's outer side, may be what gives the result its order.
  const sides: Side[] = tag === 'HASHJOIN' ? [0, 1] : tag === 'NESTLOOP' ? [0] : [];
  const keepsAll = [JoinType.left, JoinType.right].some((type) => type === numberOf(join.node, 'jointype'));
  return sides.flatMap((side) => {
    const own = leading({ ...path, lossless: path.lossless && keepsAll }, (key) => sideOf(key) === side);
    return own && roleOf(join, side).monotone ? driversOf(join.inputs[side] as Step, own, tree) : [];
  });
}

function scanDriver(scan: Scan, above: Path, tree: PlanTree): Driver[] {
  const [first, direction] = [above.keys[0], above.directions[0]];
  const nearest = first && direction && nearestFirst(first, direction, scan, tree);
  // An approximate search has no ties to honour.
  if (nearest) return [{ scan, order: [nearest], withTies: false, lossless: above.lossless, inBranch: above.inBranch }];
  const sortColumn = (key: Node): string | undefined => {
    const field = fieldOf(key, scan, tree.builtins);
    return field && field.path.length === 0 && !field.array && field.type !== 'jsonb' && field.type !== 'vector'
      ? field.column
      : undefined;
  };
  const path = leading(above, (key) => sortColumn(key) !== undefined);
  if (!path) return [];
  const { keys, directions, withTies, lossless, inBranch } = path;
  const order = directions.map((direction, index) => ({
    column: sortColumn(keys[index] as Node) as string,
    ...direction,
  }));
  // A store that can give only the first key's order still serves, with the ties read to their end.
  const byFirst = order.length > 1 ? [{ scan, order: order.slice(0, 1), withTies: true, lossless, inBranch }] : [];
  return [{ scan, order, withTies, lossless, inBranch }, ...byFirst];
}

/** Whether the step only removes rows that equal an earlier one. DISTINCT ON and GROUP BY with aggregates do more. */
function isPlainDistinct(step: Step): boolean {
  const { tag, fields } = step.node;
  if (tag === 'UNIQUE') return numberOf(step.node, 'numCols') === outputsOf(step).length;
  return (
    (tag === 'AGG' || tag === 'GROUP') &&
    !fields.groupingSets &&
    numberOf(step.node, 'numCols') > 0 &&
    !contains(step.expressions, 'AGGREF')
  );
}

function driversOf(step: Step, above: Path, tree: PlanTree): Driver[] {
  const keys = throughOutputs(step, above.keys);
  if (!keys) return [];
  if (isScan(step)) return scanDriver(step, { ...above, keys }, tree);
  const filters = qualsOf(step).length > 0 || Boolean(step.node.fields.resconstantqual);
  const path = leading(
    { ...above, keys, lossless: above.lossless && !filters },
    (key) => contains(key, 'VAR') && isRowwise(key),
  );
  if (!path) return [];
  if (isJoin(step)) return joinDrivers(step, path, tree);

  const [input, ...others] = step.inputs;
  const { tag } = step.node;
  if (tag.endsWith('APPEND')) {
    const inBranch = path.inBranch || others.length > 0;
    return step.inputs.flatMap((branch) => driversOf(branch, { ...path, inBranch }, tree));
  }
  if (!input || others.length > 0) return [];
  if (tag === 'SORT') {
    const sorted = sortedBy(step, path, tree);
    return sorted ? driversOf(input, sorted, tree) : [];
  }
  if (tag === 'PROJECTSET' || isPlainDistinct(step)) return driversOf(input, { ...path, lossless: false }, tree);
  const passesRows = ['RESULT', 'SUBQUERYSCAN', 'HASH', 'MATERIAL'].includes(tag);
  return passesRows ? driversOf(input, path, tree) : [];
}

export function earlyStops(tree: PlanTree): EarlyStop[] {
  return tree.steps.flatMap((limit) => {
    if (limit.node.tag !== 'LIMIT') return [];
    const withTies = numberOf(limit.node, 'limitOption') !== withoutTies;
    const count = boundOf(limit, 'limitCount', Number.NaN);
    const rows = count + boundOf(limit, 'limitOffset', 0);
    if (!(count > 0 && rows >= count)) return [];
    const start = { keys: [], directions: [], withTies, lossless: true, inBranch: false };
    const drivers = driversOf(limit.inputs[0] as Step, start, tree);
    // Where the planner has found ORDER BY to be constant, all rows tie.
    return drivers
      .filter(({ order: [first] }) => !withTies || (first && !first.nearTo))
      .map((driver) => ({ limit, count, rows, ...driver }));
  });
}

/** The scans that nothing ever asks for a row, under a LIMIT 0. */
export function unreadScans(tree: PlanTree): Set<Scan> {
  const beneath = (step: Step): Scan[] =>
    isScan(step) ? [step] : step.node.tag === 'CTESCAN' ? [] : step.inputs.flatMap(beneath);
  return new Set(
    tree.steps.filter((step) => step.node.tag === 'LIMIT' && boundOf(step, 'limitCount', 1) === 0).flatMap(beneath),
  );
}

/** The scans whose rows go straight to the client or to an EXISTS, so that they can be read as they are asked for. */
export function streamedScans(tree: PlanTree): Set<Scan> {
  const passing = ['APPEND', 'RESULT', 'SUBQUERYSCAN', 'PROJECTSET', 'LIMIT', 'MATERIAL'];
  const beneath = (step: Step): Scan[] => {
    if (isScan(step)) return [step];
    if (step.node.tag === 'NESTLOOP') return beneath(step.inputs[0] as Step);
    return passing.includes(step.node.tag) ? step.inputs.flatMap(beneath) : [];
  };
  const tests = tree.steps
    .flatMap((step) => step.subplans)
    .filter(({ call }) => numberOf(call, 'subLinkType') === SubLink.exists && numbersOf(call, 'parParam').length === 0);
  // The calls of a table function are read apart, into one feed, and a feed can wait for one read only.
  const hasFeedToItself = (scan: Scan): boolean =>
    !isFunctionTable(scan.table) || tree.scans.every((other) => other === scan || other.table !== scan.table);
  return new Set([tree.root, ...tests.map(({ root }) => root)].flatMap(beneath).filter(hasFeedToItself));
}
