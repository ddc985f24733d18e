import { streamedScans } from './early-stops.js';
import { standsAlone, targetList } from './expressions.js';
import { fieldOf } from './fields.js';
import { type Node, withFields, writeNode } from './nodes.js';
import type { Option } from './options.js';
import { dependsOnRowOrder, type Origin, scansBehind } from './origins.js';
import { noParameters, projection, selectOf } from './plan-nodes.js';
import { type PlanTree, qualsOf, type Scan, scansUnder } from './plan-tree.js';
import { keepingApart, markOf } from './rows-apart.js';

/** The chosen options, spelled out to the point where running them takes no knowledge of plans. */

export interface Read {
  readonly option: Option;
  /** Nothing waits for its end, so it is read as Postgres asks for rows. */
  readonly streamed: boolean;
  /** What tells its rows from the others in the feed, if they must be kept apart. */
  readonly mark: string | undefined;
  /** For a lookup: where its keys come from. */
  readonly suppliers: readonly Supplier[];
  /** For a beginning that may be too short: a plan that gives the LIMIT's rows, and the other reads that it takes. */
  readonly trial: { readonly plan: string; readonly reads: readonly Option[] } | undefined;
}

export type Supplier = { readonly reads: readonly Option[] } & (
  | /** These columns of each row of one read. */ { readonly kind: 'columns'; readonly columns: readonly number[] }
  | /** A plan to run over each batch of one read's rows. */ { readonly kind: 'rows'; readonly plan: string }
  | /** A plan to run once the reads are in their feeds. */ { readonly kind: 'feeds'; readonly plan: string }
);

export interface ReadPlan {
  readonly reads: readonly Read[];
  /** The plan that Postgres must run, unless it is free to plan again with the feeds' sizes. */
  readonly plan: string | undefined;
}

/** The key's columns, if each row that the read delivers is one that Postgres would take a key from. */
function keyColumns(scan: Scan, expressions: readonly Node[], supplier: Option, tree: PlanTree): number[] | undefined {
  const { reference, access, request } = supplier;
  const isSettled = (qual: Node): boolean => {
    const predicate = reference.conditions.find((condition) => condition.qual === qual)?.predicate;
    return access.verdicts[predicate ? request.filter.indexOf(predicate) : -1]?.trust === 'exact';
  };
  const columns = expressions.map((expression) => {
    const field = fieldOf(expression, scan, tree.builtins);
    // A real's shortest spelling is not that of the double it is compared as.
    return field && field.path.length === 0 && !field.array && field.type !== 'real'
      ? reference.columns.indexOf(field.column)
      : -1;
  });
  return !columns.includes(-1) && keyQuals(scan, tree).every(isSettled) ? columns : undefined;
}

function keyQuals(scan: Scan, tree: PlanTree): Node[] {
  return qualsOf(scan).filter((qual) => standsAlone(qual, tree.builtins));
}

/** `edited` says that the tree is no longer the one that Postgres would make of the statement. */
export function spellOut(options: readonly Option[], tree: PlanTree, edited: boolean): ReadPlan {
  const apart = keepingApart(options, tree);
  const write = (statement: Node): string => writeNode(apart?.(statement) ?? statement);
  const readsOf = (scans: readonly Scan[]): Option[] =>
    options.filter(({ reference }) => reference.scans.some((scan) => scans.includes(scan)));

  const supplierOf = (origin: Origin): Supplier[] => {
    const reads = readsOf(scansBehind(origin));
    const { expressions } = origin;
    if (origin.kind === 'subplan')
      return [{ kind: 'feeds', reads, plan: write(selectOf(projection(expressions, origin.step?.node), tree)) }];
    const [read] = reads;
    if (!read) return [];
    const columns = keyColumns(origin.scan, expressions, read, tree);
    if (columns) return [{ kind: 'columns', reads, columns }];
    const keys = withFields(origin.scan.node, {
      targetlist: targetList(expressions),
      qual: keyQuals(origin.scan, tree),
      ...noParameters,
    });
    return [{ kind: 'rows', reads, plan: writeNode(withFields(selectOf(keys, tree), { subplans: null })) }];
  };

  const origins = options.flatMap((option) => (option.kind === 'lookup' ? option.route.supply : []));
  const trialLimits = options.flatMap((option) =>
    option.kind === 'beginning' && !option.certain ? [option.stop.limit] : [],
  );
  const awaited = new Set([...origins.flatMap(scansBehind), ...trialLimits.flatMap(scansUnder)]);
  const streamed = streamedScans(tree);
  const reads = options.map((option) => ({
    option,
    mark: markOf(option),
    streamed:
      option.kind === 'all' &&
      !option.reference.shared &&
      option.reference.scans.every((scan) => streamed.has(scan) && !awaited.has(scan)),
    suppliers: option.kind === 'lookup' ? option.route.supply.flatMap(supplierOf) : [],
    trial:
      option.kind === 'beginning' && !option.certain
        ? {
            plan: write(selectOf(projection([], option.stop.limit.node), tree)),
            reads: readsOf(scansUnder(option.stop.limit)).filter((other) => other !== option),
          }
        : undefined,
  }));
  // Another plan could break ties another way, and then need keys that were not looked up.
  const isFixed = edited || apart !== undefined || origins.some(dependsOnRowOrder);
  return { reads, plan: isFixed ? write(tree.statement) : undefined };
}
