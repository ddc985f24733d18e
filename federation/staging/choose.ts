import { nodesUnder, type PlanTree } from '../plan/plan-tree.js';
import { isKind, type PlanNode } from '../postgres/plan/nodes.js';
import { relationUses } from '../postgres/plan/statement.js';
import { findIndexes, type Index, type IndexContext } from './indexes.js';
import { leavesBehind } from './trace.js';
import { type FedRelation, Work } from './work.js';

/**
 * The rule "stage tables". A feed has neither indexes nor statistics, so a plan that scans one again and again, or that
 * joins in a bad order, is quadratic. Where that would cost more than a copy, the rows are copied into a table with both.
 */

export interface StagedFeed {
  readonly relation: FedRelation;
  readonly indexes: readonly Index[];
  /** Whether Postgres plans the statement on the copy. Otherwise only the feed's scans are planned anew. */
  readonly isPlannedOn: boolean;
}

/** What it costs to copy, index and analyze, in the units of `Work`. */
const stagingCost = { row: 8, table: 15_000 };
/** What it costs to start a statement again, and to read each record of a table. */
const readingCost = { start: 500_000, row: 20 };

/** Whether the plan has any node that could make staging worth while. */
export function mayRepeatWork({ nodes }: PlanTree): boolean {
  return nodes.some((node) => isKind(node, 'join', 'recursive union') || node.subqueries.length > 0);
}

export class StagingChoice {
  private readonly work: Work;
  private readonly threshold: number;

  constructor(private readonly context: IndexContext) {
    this.work = new Work(context.tree, context.relationOf);
    const scans = [...this.work.runs.keys()];
    this.threshold = scans.reduce((sum, scan) => sum + this.work.rows(scan) * stagingCost.row + stagingCost.table, 0);
  }

  get isWorthIt(): boolean {
    return this.work.total > this.threshold;
  }

  /**
   * Whether the plan that Postgres makes once it knows the feeds' sizes could be far worse than this one: it could join
   * two tables first on a key that many rows share, or call a subquery that this plan hashes.
   */
  get isInDoubt(): boolean {
    const { work, threshold } = this;
    const { nodes } = this.context.tree;
    const joins = nodes.filter((node) => isKind(node, 'join'));
    const crowded = (joins.length > 1 ? joins : [])
      .flatMap((node) =>
        node.keyConditions.flatMap(({ args }) => args).flatMap((expression) => leavesBehind({ node, expression })),
      )
      .filter(({ node, expression }) => work.ofJoinOn(node, expression) > threshold);
    const hashesMuch = (node: PlanNode): boolean =>
      node.subqueries.some(
        ({ call, root }) => call.runs === 'into a hash' && work.rows(node) * work.rows(root) > 10 * threshold,
      );
    return new Set(crowded.map(({ node }) => node)).size > 1 || nodes.some(hashesMuch);
  }

  /**
   * For a plan that stays as it is: whether what an index on its scans cannot spare, which is the work of joins and wide
   * ranges, far outweighs starting again and reading so many records.
   */
  outweighsReading(records: number): boolean {
    const { total, ofJoins } = this.work;
    const reading = readingCost.start + records * readingCost.row;
    if (total < reading) return false;
    return ofJoins > reading || findIndexes(this.context).some(({ servesRange }) => servesRange);
  }

  /** The feeds that are looked up, scanned again, or joined. One that is still being read is left if its end may not be needed. */
  feeds(): StagedFeed[] {
    const { tree, relationOf, isFixed, isCursor } = this.context;
    const indexes = findIndexes(this.context);
    const joined = new Set(
      isFixed ? [] : tree.nodes.filter((node) => isKind(node, 'join')).flatMap((join) => [...nodesUnder(join)]),
    );
    const readToTheEnd = new Set(consumed(tree.root, isCursor));
    const relations = new Set<FedRelation>();
    for (const [scan, runs] of this.work.runs) {
      const relation = relationOf(scan) as FedRelation;
      const gains = runs > 1 || joined.has(scan) || indexes.some((index) => index.relation === relation);
      if (gains && (relation.isComplete || readToTheEnd.has(scan))) relations.add(relation);
    }
    return Array.from(relations, (relation) => ({
      relation,
      indexes: indexes.filter((index) => index.relation === relation),
      // The marks of misfits need a column that a whole row must not have.
      isPlannedOn:
        !isFixed &&
        relation.parentOid !== undefined &&
        !(relation.misfitColumns.length > 0 && readsWholeRows(tree, relation)),
    }));
  }
}

/** The nodes of which every row is taken. */
function consumed(node: PlanNode, mayStop: boolean): PlanNode[] {
  const stops = node.kind === 'limit' || (mayStop && !isKind(node, 'sort', 'hash', 'aggregate'));
  return [...(mayStop ? [] : [node]), ...node.inputs.flatMap((input) => consumed(input, stops))];
}

function readsWholeRows({ plan }: PlanTree, { parentOid }: FedRelation): boolean {
  return relationUses(plan).some(({ oid, readsWholeRow }) => oid === parentOid && readsWholeRow);
}
