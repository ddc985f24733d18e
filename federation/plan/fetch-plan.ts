import type { ReadChoice } from './choices.js';
import { streamedScans } from './early-stops.js';
import { standsAlone, targetList } from './expressions.js';
import { fieldOf } from './fields.js';
import { type Node, withFields, writeNode } from './nodes.js';
import { dependsOnRowOrder, type Origin, scansBehind } from './origins.js';
import { noParameters, projection, selectOf } from './plan-nodes.js';
import { type PlanTree, qualsOf, type Scan, scansUnder } from './plan-tree.js';
import type { ChosenReads } from './planner.js';
import { keepingApart, markOf } from './rows-apart.js';

/** The chosen choices, spelled out to the point where running them takes no knowledge of plans. */

export interface ScheduledRead {
  readonly choice: ReadChoice;
  /** Nothing waits for its end, so it is read as Postgres asks for rows. */
  readonly streamed: boolean;
  /** What tells its rows from the others in the feed, if they must be kept apart. */
  readonly mark: string | undefined;
  /** For a lookup: where its keys come from. */
  readonly suppliers: readonly Supplier[];
  /** For a beginning that may be too short: a plan that gives the LIMIT's rows, and the other reads that it takes. */
  readonly trial: { readonly plan: string; readonly reads: readonly ReadChoice[] } | undefined;
}

export type Supplier = { readonly reads: readonly ReadChoice[] } & (
  | /** These columns of each row of one read. */ { readonly kind: 'columns'; readonly columns: readonly number[] }
  | /** A plan to run over each batch of one read's rows. */ { readonly kind: 'rows'; readonly plan: string }
  | /** A plan to run once the reads are in their feeds. */ { readonly kind: 'feeds'; readonly plan: string }
);

export interface FetchPlan {
  readonly reads: readonly ScheduledRead[];
  /** The plan that Postgres must run, unless it is free to plan again with the feeds' sizes. */
  readonly plan: string | undefined;
  /** Whether a LIMIT or a subquery may leave rows of a streamed read unread. */
  readonly mayStopEarly: boolean;
}

/** The key's columns, if each row that the read delivers is one that Postgres would take a key from. */
function keyColumns(
  scan: Scan,
  expressions: readonly Node[],
  supplier: ReadChoice,
  tree: PlanTree,
): number[] | undefined {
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
export function fetchPlan({ choices, tree, isEdited: edited }: ChosenReads): FetchPlan {
  const apart = keepingApart(choices, tree);
  const write = (statement: Node): string => writeNode(apart?.(statement) ?? statement);
  const readsOf = (scans: readonly Scan[]): ReadChoice[] =>
    choices.filter(({ reference }) => reference.scans.some((scan) => scans.includes(scan)));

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

  const origins = choices.flatMap((choice) => (choice.kind === 'lookup' ? choice.join.supply : []));
  const trialLimits = choices.flatMap((choice) =>
    choice.kind === 'limit' && !choice.certain ? [choice.limit.limit] : [],
  );
  const awaited = new Set([...origins.flatMap(scansBehind), ...trialLimits.flatMap(scansUnder)]);
  const streamed = streamedScans(tree);
  const reads = choices.map((choice) => ({
    choice,
    mark: markOf(choice),
    streamed:
      choice.kind === 'all' &&
      !choice.reference.shared &&
      choice.reference.scans.every((scan) => streamed.has(scan) && !awaited.has(scan)),
    suppliers: choice.kind === 'lookup' ? choice.join.supply.flatMap(supplierOf) : [],
    trial:
      choice.kind === 'limit' && !choice.certain
        ? {
            plan: write(selectOf(projection([], choice.limit.limit.node), tree)),
            reads: readsOf(scansUnder(choice.limit.limit)).filter((other) => other !== choice),
          }
        : undefined,
  }));
  // Another plan could break ties another way, and then need keys that were not looked up.
  const isFixed = edited || apart !== undefined || origins.some(dependsOnRowOrder);
  const mayStopEarly = tree.steps.some(({ node, subplans }) => node.tag === 'LIMIT' || subplans.length > 0);
  return { reads, mayStopEarly, plan: isFixed ? write(tree.statement) : undefined };
}
